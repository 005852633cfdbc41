claim: >-
  Gradients fade with depth under sigmoid and tanh, narrow deep ReLU nets die, and residual connections with
  normalisation make depth trainable.
shared: model.init=torch model.depth=2,4,10,24 data.n_train=256 train.steps=1000 seed=range(5)
grids:
  - target=exp_sin model.width=16 model.activation=sigmoid,tanh,relu
  - target=exp_sin model.width=16 model.activation=tanh model.residual=true model.norm=layer
  - target=abs model.width=2 model.activation=relu seed=range(20)
findings:
  - say: The first layer's share of the initial gradient at depth 10, over that at depth 2
    of: gradient_fade
    where: {target: exp_sin, activation: [sigmoid, tanh], model.residual: false}
    per: [activation]
    ratio: [{depth: 10}, {depth: 2}]
    expect: below
  - {say: Dead units among the 20 of a 2 x 10 ReLU net on abs, of: dead_units, where: {target: abs, depth: 10}}
  - {say: Its test error (a constant gives 0.29), where: {target: abs, depth: 10}}
  - say: At depth 24, the test error of a plain tanh net over that of a residual, normalised one
    where: {activation: tanh, depth: 24}
    ratio: [{model.residual: false}, {model.residual: true}]
    expect: above
figures:
  - say: The first layer's gradient norm over the last one's, at PyTorch's default initialisation.
    where: {target: exp_sin}
    x: depth
    y: gradient_fade
    lines: [activation, model.residual]
  - {say: Test error after training., x: depth, lines: [activation, model.residual], panels: [target]}
