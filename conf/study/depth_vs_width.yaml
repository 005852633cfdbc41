claim: At equal parameters, deeper is better.
shared: model.depth=1,2,4 seed=range(5)
grids:
  - target=compositional,radial model.activation=gelu model.params=100,200,400 optim=precise train.steps=400
  - target=compositional,radial model.activation=gelu model.params=100,200,400
  - target=sawtooth,cos_ratio model.activation=relu model.params=25,50,100 optim=adam,precise
sizes:
  workstation: model.depth=1,2,3,4,6 model.params=50,100,200,400,800,1600 seed=range(20)
findings:
  - say: At about 400 parameters, the test error of depth 1 over that of depth 4
    where: {model.params: 400}
    per: [target, optim]
    ratio: [{depth: 1}, {depth: 4}]
    expect: above
  - say: At about 100 parameters, the test error of depth 1 over that of depth 4
    where: {model.params: 100, activation: relu}
    per: [target, optim]
    ratio: [{depth: 1}, {depth: 4}]
    expect: above
figures:
  - {say: GELU nets on the targets of four inputs; ReLU nets on those of one., lines: [depth], panels: [optim, target]}
