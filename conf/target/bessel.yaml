name: bessel
