name: polynomial
