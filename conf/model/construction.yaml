name: construction
