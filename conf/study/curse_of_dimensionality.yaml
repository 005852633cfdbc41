claim: Grids and polynomials explode with the dimension; networks need not.
shared: target=friedman1 target.dim=5,6,8,10,14,20 data.n_train=4000 seed=range(5)
grids:
  - model=piecewise_linear model.knots=4 model.least_squares=false
  - model=polynomial model.degree=4 target.dim=5,6,8,10,14
  - model=mlp model.width=12 model.activation=gelu
findings:
  - {say: The slope of log parameters against log dimension, of: params, slope: target.dim, per: [model]}
  - {say: The test error with 10 inputs, where: {target.dim: 10}, per: [model]}
  - {say: The parameters with 10 inputs, of: params, where: {target.dim: 10}, per: [model]}
figures:
  - say: Friedman's problem depends on 5 of its inputs. Sizes that are refused are missing.
    x: target.dim
    y: params
    lines: [model]
  - {say: The test error of those models., x: target.dim, lines: [model]}
