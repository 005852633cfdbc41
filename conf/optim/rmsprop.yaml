name: rmsprop
beta2: 0.99 # torch calls it alpha
