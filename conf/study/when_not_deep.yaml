claim: Linear regression wins on linear data, and boosted trees are hard to beat on tables.
shared: >-
  model=linear,mlp,boosted_trees model.params=100,300,1000 model.weight_decay=1e-3,1e-2,1e-1
  model.shrinkage=0.1,0.3 model.leaves=4 seed=range(10)
grids:
  - target=formula target.expr=x0-2*x1+0.5*x2+x3-x4 data.noise=0.5 data.n_train=100 data.n_val=100
  - target=diabetes
  - target=breast_cancer train.loss=logistic
findings:
  - say: On linear data, the test error of the best MLP over that of linear regression
    where: {target: formula}
    ratio: [{model: mlp}, {model: linear}]
    expect: above
  - say: The test error of the best MLP over that of the best trees
    where: {target: [diabetes, breast_cancer]}
    per: [target]
    ratio: [{model: mlp}, {model: boosted_trees}]
    expect: above
  - say: The test error of the best linear model over that of the best trees
    where: {target: [diabetes, breast_cancer]}
    per: [target]
    ratio: [{model: linear}, {model: boosted_trees}]
    expect: above
figures:
  - {say: For breast_cancer the error is that of the probability., x: model.params, lines: [model], panels: [target]}
