claim: At equal parameters, a KAN reaches a lower error than an MLP.
shared: optim=precise data.n_train=2000 data.sampling=faces train.steps=160 seed=range(8)
# For each target of Liu et al. 2024: the paper's structure, where the budget sets the grid; a KAN that is told nothing,
# where it sets the width; and an MLP.
grids:
  - target=bessel model.params=50,200 model=kan model.width=[] model.spline_degree=3,7
  - target=bessel model.params=50,200 model=kan model.depth=1 model.grid=3
  - target=bessel model.params=50,200 model.activation=gelu model.depth=3
  - target=exp_sin model.params=75,300 model=kan model.width=[1] model.spline_degree=3,7
  - target=exp_sin model.params=75,300 model=kan model.depth=2 model.grid=3
  - target=exp_sin model.params=75,300 model.activation=gelu model.depth=3
  - target=product model.params=150,600 model=kan model.width=[2] model.spline_degree=3,7
  - target=product model.params=150,600 model=kan model.depth=2 model.grid=3
  - target=product model.params=150,600 model.activation=gelu model.depth=3
  - target=compositional model.params=260,650 model=kan model.width=[4,2] model.spline_degree=3,7
  - target=compositional model.params=260,650 model=kan model.depth=2 model.grid=3
  - target=compositional model.params=260,650 model.activation=gelu model.depth=3
  - target=sine_squares seed=range(3) model.params=1000 model=kan model.width=[1] model.spline_degree=3,7
  - target=sine_squares seed=range(3) model.params=1000 model=kan model.depth=1 model.grid=3
  - target=sine_squares seed=range(3) model.params=1000 model.activation=gelu model.depth=3
sizes:
  workstation: data.n_train=10000 train.steps=1000 seed=range(10)
findings:
  - say: The test error of the MLP over that of a cubic KAN with the target's structure
    where: &largest {model.params: [200, 300, 600, 650, 1000]}
    per: [target]
    ratio: [&mlp {model: mlp}, &cubic {model: kan, model.grid: null, model.spline_degree: 3}]
    expect: above
  - say: The same with splines of degree 7
    where: *largest
    per: [target]
    ratio: [*mlp, &degree_7 {model: kan, model.grid: null, model.spline_degree: 7}]
    expect: above
  - say: The same for a cubic KAN that is not given the structure
    where: *largest
    per: [target]
    ratio: [*mlp, &untold {model: kan, model.grid: 3}]
    expect: above
figures:
  - say: Both families under precise, on the same points. The stars were read off the paper's figure, to within about 30%.
    panels: [target]
    lines:
      GELU MLP, depth 3: *mlp
      KAN, structure given, cubic: *cubic
      KAN, structure given, degree 7: *degree_7
      KAN, structure not given, cubic: *untold
    marks:
      - {say: &paper the paper's KAN, where: {target: bessel}, x: 200, y: 4e-7}
      - {say: *paper, where: {target: exp_sin}, x: 300, y: 1.3e-6}
      - {say: *paper, where: {target: product}, x: 600, y: 2.5e-8}
      - {say: *paper, where: {target: compositional}, x: 260, y: 1e-5}
      - {say: *paper, where: {target: compositional}, x: 650, y: 7e-7}
      - {say: *paper, where: {target: sine_squares}, x: 5000, y: 1e-4}
