name: spline
