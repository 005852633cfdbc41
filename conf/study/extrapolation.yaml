claim: Outside its data each method follows its own habit, not the target.
shared: target=sine data.beyond=0.5 data.n_train=200 data.noise=0.02 model.params=50 seed=range(5)
grids:
  - model=mlp model.activation=relu,tanh model.depth=1 optim=precise train.steps=200
  - model=spline,boosted_trees
  - model=polynomial model.params=10
findings:
  - say: The error beyond the domain over that within it
    of: test_beyond_rmse
    over: test_clean_rmse
    per: [model, activation]
    expect: above
figures:
  - {say: The first seed's fits., y: fit, lines: [model, activation]}
