claim: What a deep network can express, training does not find.
shared: seed=range(5) data.n_train=1024 train.steps=3000
grids:
  - target=sawtooth target.folds=5 model=construction,mlp model.width=2 model.depth=5 optim=adam,precise
  - target=square model=construction,mlp model.width=3 model.depth=1,2,3,4,6,8 optim=adam,precise
  - target=sawtooth target.folds=5 model.width=2 model.depth=5 model.init=construction optim=adam,precise
findings:
  - {say: The test error on a 5-fold sawtooth of nets of 2 x 5, where: {target: sawtooth}, per: [model, optim, model.init]}
  - say: On square at 3 x 8, the test error of the trained net over that of Yarotsky's
    where: {target: square, depth: 8}
    ratio: [{optim: precise}, {model: construction}]
    expect: above
  - say: On square at 3 x 2, the trained net's training error over the limit
    of: train_rmse
    over: limit_rmse
    where: {target: square, depth: 2, optim: precise}
figures:
  - say: Nets of width 3 on square. The dotted lines are the limit on the training rows.
    where: {target: square}
    x: depth
    y: train_rmse
    beside: limit_rmse
    lines: [model, optim]
