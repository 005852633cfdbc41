name: parabola
