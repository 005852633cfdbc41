"""Solve -u'' = pi^2 sin(pi x) on [-1, 1] with u = 0 at both ends. The solution is sin(pi x)."""

import torch

import uat

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(1, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1)).double()
x = torch.linspace(-1, 1, 200, dtype=torch.float64)[:, None].requires_grad_()


def residuals(net: torch.nn.Module) -> list[torch.Tensor]:
    u = net(x)
    (slope,) = torch.autograd.grad(u.sum(), x, create_graph=True)
    (curvature,) = torch.autograd.grad(slope.sum(), x, create_graph=True)
    return [curvature + torch.pi**2 * torch.sin(torch.pi * x), u[[0, -1]]]


if __name__ == "__main__":
    print(uat.minimize(net, residuals, seconds=45))
    dense = torch.linspace(-1, 1, 10_001, dtype=torch.float64)[:, None]
    print(f"Largest error: {(net(dense) - torch.sin(torch.pi * dense)).abs().max():.1e}")
