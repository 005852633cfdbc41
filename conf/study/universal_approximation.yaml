claim: One hidden layer's error falls with its width, whatever the activation.
grids:
  - target=cos_ratio model.depth=1 model.width=2,4,8,16,32 model.activation=relu,gelu,sigmoid,tanh,swiglu
    optim=precise train.steps=400 data.n_train=512 seed=range(5)
findings:
  - {say: The slope of log test error against log width, per: [activation], slope: width, expect: below}
figures:
  - {say: One hidden layer on cos_ratio., x: width, lines: [activation]}
