claim: On a smooth target, smooth activations reach an error with fewer parameters than ReLU.
grids:
  - target=exp_sin model.activation=relu,gelu,sigmoid,tanh,swiglu model.depth=2 model.params=40,80,160,320
    optim=precise train.steps=400 seed=range(5)
findings:
  - {say: The scaling exponent, per: [activation], slope: params}
  - say: At about 320 parameters, the test error of ReLU over that of GELU
    where: {model.params: 320}
    ratio: [{activation: relu}, {activation: gelu}]
    expect: above
figures:
  - {say: Two hidden layers on exp_sin., lines: [activation]}
