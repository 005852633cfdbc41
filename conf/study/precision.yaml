claim: Trained to its limit, a small MLP is far more precise than under Adam.
grids:
  - target=feynman_i_6_2,feynman_i_6_2b,feynman_i_26_2,feynman_iii_17_37,ellipkinc,ellipeinc,exp_sin
    model.activation=gelu model.depth=3 model.params=100,400 data.n_train=1000 optim=adam,precise seed=range(5)
findings:
  - {say: The test RMSE at about 400 parameters, where: {optim: precise, model.params: 400}, per: [target]}
  - {say: Adam over precise, where: {model.params: 400}, ratio: [{optim: adam}, {optim: precise}], per: [target], expect: above}
figures:
  - {say: GELU nets of depth 3., lines: [target], panels: [optim]}
