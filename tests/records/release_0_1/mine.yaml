claim: A line fits.
shared: model=linear
grids:
  - target=table target.y=y target.path=per_cent.csv,plain.csv,days.csv,porch.csv,delta.csv
  - target=diabetes
  - target=python target.fn=sim.f target.domain=[0,1] data.n_train=20 data.n_val=5 data.n_test=5
