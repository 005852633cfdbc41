name: abs
