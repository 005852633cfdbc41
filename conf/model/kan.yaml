name: kan
width: 5
