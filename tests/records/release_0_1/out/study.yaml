claim: A line fits.
grids:
- target=table target.y=y target.path=per_cent.csv,plain.csv,days.csv,porch.csv,delta.csv
- target=diabetes
- target=python target.fn=sim.f target.domain=[0,1] data.n_train=20 data.n_val=5 data.n_test=5
shared: model=linear
name: mine
trials:
- per_cent-linear-s0-f6812d4414cf
- plain-linear-s0-cf38169d5e87
- days-linear-s0-946a838b761f
- porch-linear-s0-91bbb11b7cd7
- delta-linear-s0-82b5204e7800
- diabetes-linear-s0-7155b727145d
- sim.f-linear-s0-05628c25bcf6
