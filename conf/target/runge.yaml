name: runge
