claim: Trained hinges get more from fewer units than random features or fixed knots.
shared: target=runge,cos_ratio model.depth=1 model.width=4,8,16,32 optim=precise seed=range(5)
grids:
  - model=mlp
  - model=random_features
  - model=construction
findings:
  - say: With 16 units, the test error of random hinges over that of trained ones
    where: {width: 16}
    per: [target]
    ratio: [{model: random_features}, {model: mlp}]
    expect: above
  - say: With 16 units, the test error of interpolation on even knots over that of trained hinges
    where: {width: 16}
    per: [target]
    ratio: [{model: construction}, {model: mlp}]
    expect: above
figures:
  - {say: One layer of hinges. The construction interpolates on even knots., x: width, lines: [model], panels: [target]}
