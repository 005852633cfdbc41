name: sawtooth
