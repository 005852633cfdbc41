claim: At equal parameters, a deeper network fits a compositional function better.
grids:
  - target=compositional model.activation=gelu model.depth=1,2,4 model.params=100,200,400,800 seed=range(5)
findings:
  - say: At about 400 parameters, the test error of depth 1 over that of depth 4
    where: {model.params: 400}
    ratio: [{depth: 1}, {depth: 4}]
    expect: above
figures:
  - {say: Test error against parameters under Adam., lines: [depth], panels: [target]}
