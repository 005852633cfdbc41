name: muon
momentum: 0.95
