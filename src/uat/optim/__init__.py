"""The optimisers: elementwise update rules, any class of `torch.optim`, and solvers that use curvature."""
