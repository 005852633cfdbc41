name: piecewise_linear
