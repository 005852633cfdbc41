import copy
import subprocess
import sys

import numpy as np
import pytest
import scipy.optimize
import torch
from helpers import ROOT
from torch import nn

import uat

X = torch.linspace(0, 1, 40, dtype=torch.float64)[:, None]


def net(dtype=torch.float64):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(1, 6), nn.Tanh(), nn.Linear(6, 1)).to(dtype)


@pytest.mark.slow
def test_the_poisson_example_gets_nine_digits():
    script = ROOT / "examples" / "poisson.py"
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout
    assert float(printed.rpartition(": ")[2]) < 1e-9


def test_the_poisson_example_is_short_and_in_the_manual():
    script = ROOT / "examples" / "poisson.py"
    assert len(script.read_text().splitlines()) < 25
    assert script.read_text() in (ROOT / "docs" / "own-script.md").read_text()


def with_autograd(module):
    x = X.clone().requires_grad_()
    u = module(x)
    return torch.autograd.grad(u.sum(), x, create_graph=True)[0] - u, u[0] - 1


def with_func(module):
    slopes = torch.vmap(torch.func.grad(lambda row: module(row)[0]))(X)
    return slopes - module(X), module(X[0]) - 1


@pytest.mark.parametrize("residuals", [with_autograd, with_func])
@pytest.mark.parametrize(("optim", "error"), [("precise", 1e-7), ("lm", 1e-7), ("lbfgs", 1e-2)])
def test_residuals_may_differentiate_the_module(residuals, optim, error):
    module = net()
    result = uat.minimize(module, residuals, optim=optim, steps=600 if optim == "lbfgs" else 60, progress=False)
    assert (module(X) - X.exp()).abs().max() < error
    assert result.rmse == pytest.approx(
        torch.cat([part.ravel() for part in residuals(module)]).square().mean().sqrt().item()
    )


@pytest.mark.parametrize("points", [2, 30])
def test_parameters_in_any_units_end_where_scipy_does(points):
    t = np.linspace(50, 800, points)
    y = 5000 * (1 - np.exp(-2e-3 * t)) + 20 * np.random.default_rng(0).standard_normal(points)
    module = nn.ParameterList([torch.tensor(500.0, dtype=torch.float64), torch.tensor(1e-4, dtype=torch.float64)])
    uat.minimize(module, lambda p: p[0] * (1 - torch.exp(-p[1] * torch.tensor(t))) - torch.tensor(y), progress=False)
    tight = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-15)
    theirs = scipy.optimize.least_squares(
        lambda p: p[0] * (1 - np.exp(-p[1] * t)) - y, [4000, 1e-3], x_scale="jac", **tight
    )
    np.testing.assert_allclose([each.item() for each in module], theirs.x, rtol=1e-6)


def test_a_backward_in_numpy_that_runs_only_once():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.x = x.detach().numpy()
            return x * x

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(context, gradient):
            return torch.tensor(gradient.numpy() * 2 * context.x)

    module = nn.ParameterList([torch.ones(1, dtype=torch.float64)])
    uat.minimize(module, lambda p: Square.apply(p[0] * X) - 4 * X**2, optim="lm", progress=False)
    assert module[0].item() == pytest.approx(2, abs=1e-12)


@pytest.mark.parametrize("optim", ["precise", "adam"])
def test_float32_frozen_parameters_and_a_closure_over_the_module(optim):
    module, x = net(torch.float32), X.float().requires_grad_()
    module[0].bias.requires_grad_(False)
    before = copy.deepcopy(module)
    result = uat.minimize(module, lambda _: module(x) - x.sin(), optim=optim, steps=100, progress=False)
    assert result.rmse < (1e-5 if optim == "precise" else 0.05) and x.grad is None and module.training
    for now, old in zip(module.parameters(), before.parameters(), strict=True):
        assert now.dtype == torch.float32 and now.grad is None and torch.equal(now, old) != now.requires_grad


def failing_after(calls, error):
    counter = iter(range(10**6))

    def residuals(module):
        if next(counter) == calls:
            raise error
        return module(X) - X

    return residuals


@pytest.mark.parametrize(
    ("residuals", "error", "message"),
    [
        (lambda module: module(X) / X, uat.UatError, "Residual 0 of 40 is -?inf"),
        (lambda module: (module(X) * X).abs().sqrt(), uat.UatError, "derivatives by 0.weight are not finite"),
        (lambda module: module(X).square().mean(), uat.UatError, "not their loss"),
        (lambda module: module(X).detach(), uat.UatError, "do not depend on the module's parameters"),
        (lambda module: module(X).detach().numpy(), uat.UatError, "not ndarray"),
        (lambda module: module(torch.rand_like(X)), uat.UatError, "other values when it was called again"),
        (lambda module: module(X.T), uat.UatError, "shapes cannot be multiplied"),
        (failing_after(50, ValueError("mine")), ValueError, "mine"),
    ],
)
def test_an_error_leaves_the_weights_untouched(residuals, error, message):
    module = net()
    with pytest.raises(error, match=message):
        uat.minimize(module, residuals, progress=False)
    torch.testing.assert_close(module.state_dict(), net().state_dict(), rtol=0, atol=0)


def test_ctrl_c_keeps_the_best_weights_so_far():
    module = net()
    with pytest.raises(KeyboardInterrupt):
        uat.minimize(module, failing_after(150, KeyboardInterrupt()), progress=False)
    assert (module(X) - X).abs().max() < 1e-2
