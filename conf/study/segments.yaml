claim: Layers multiply the possible linear pieces, but trained nets use few of them.
grids:
  - target=formula target.expr=sin(12*x) model.width=4,8 model.depth=1,2,3,4,6 optim=precise train.steps=400 seed=range(5)
findings:
  - {say: The pieces that 6 layers use, of: pieces, where: {depth: 6}, per: [width]}
  - {say: The most pieces over those used, of: max_pieces, over: pieces, where: {depth: 6}, per: [width], expect: above}
  - {say: The slope of log pieces against log depth, of: pieces, slope: depth, per: [width]}
figures:
  - {say: Pieces of trained nets and the most that they could have., x: depth, y: pieces, beside: max_pieces, lines: [width]}
