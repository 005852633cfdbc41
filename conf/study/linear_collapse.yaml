claim: Stacked linear layers fit no better than one line, and a single kink changes that.
shared: target=hinge data.beyond=0.1 optim=precise train.steps=100 seed=range(5)
grids:
  - model=linear
  - model=linear_stack model.depth=1,2,4,8 model.width=8
  - model=mlp model.depth=1 model.width=1
findings:
  - say: The test error of one line over that of a stack of 8 linear layers
    ratio: [{model: linear}, {model: linear_stack, depth: 8}]
    expect: same
  - {say: The test error of one line over that of one ReLU unit, ratio: [{model: linear}, {model: mlp}], expect: above}
figures:
  - {say: The stacks all lie on the one line., y: fit, lines: [model, depth]}
