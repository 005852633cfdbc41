name: formula
