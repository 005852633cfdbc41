name: ball
