name: sine_squares
