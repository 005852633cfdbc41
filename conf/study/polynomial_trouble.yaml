claim: >-
  Polynomials through evenly spaced points oscillate and are ill-conditioned, and one moved point ripples across them
  but not across an interpolant.
shared: data.sampling=grid data.beyond=0 data.n_val=0 model=polynomial,piecewise_linear
grids:
  - target=runge data.n_train=7 model.degree=6 model.knots=7
  - target=runge data.n_train=15 model.degree=14 model.knots=15
  - target=runge data.n_train=31 model.degree=30 model.knots=31
  - target=line data.nudge=0.2 data.n_train=15 model.degree=14 model.knots=15
findings:
  - {say: The largest error on runge, of: test_max_error, where: {target: runge}, per: [model, params]}
  - {say: The condition number in the Chebyshev basis, of: condition_number, where: {target: runge, model: polynomial}, per: [degree]}
  - {say: The largest change in the fit when one point moves by 0.2, of: test_max_error, where: {target: line}, per: [model]}
figures:
  - {say: Both pass through every point. On the line one point is moved., y: fit, lines: [model], panels: [target, params]}
