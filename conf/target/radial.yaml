name: radial
