name: exp_sin
