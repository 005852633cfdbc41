claim: >-
  3 units underfit noisy data and 80 overfit it, weight decay or early stopping repairs that, and seeds land in
  different solutions.
shared: >-
  target=formula target.expr=sin(5*x) data.n_train=40 data.n_val=40 data.noise=0.3 data.beyond=0 model.depth=1
  optim=lbfgs optim.weight_decay=0 train.keep_best=false seed=range(10)
grids:
  - model.width=3,80
  - model.width=80 optim.weight_decay=1e-6,1e-5,1e-4,1e-3,1e-2
  - model.width=80 train.patience=200 train.log_every=5
  - model.width=3 optim.weight_decay=1e-9 data.seed=100
findings:
  - say: The test error of 3 units over that of 80 with the best decay
    of: test_clean_rmse
    ratio: [{width: 3, optim.weight_decay: 0}, {width: 80, train.patience: null}]
    expect: above
  - say: For 80 units with no decay, the test error over the training error
    over: train_rmse
    where: {width: 80, optim.weight_decay: 0, train.patience: null}
    expect: above
  - say: For 80 units, the test error with no decay over that with the best
    of: test_clean_rmse
    where: {width: 80, train.patience: null}
    ratio: [{optim.weight_decay: 0}, {}]
    expect: above
  - say: For 80 units, the test error without early stopping over that with it
    of: test_clean_rmse
    where: {width: 80, optim.weight_decay: 0}
    ratio: [{train.patience: null}, {train.patience: 200}]
    expect: above
  - {say: The training error of 3 units on one sample from different initial weights, of: train_rmse, where: {data.seed: 100}}
figures:
  - say: The first seed's fits.
    y: fit
    where: {optim.weight_decay: [0, 0.0001], data.seed: 0}
    panels: [width, optim.weight_decay, train.patience]
