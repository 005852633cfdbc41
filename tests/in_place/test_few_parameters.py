"""Fitting the constants of a formula, against NIST's certified values and SciPy."""

import io
import re

import numpy as np
import pytest
import scipy.optimize
import torch
from helpers import SHARED, needs_public_data
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import uat

NIST_MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "Eckerle4": lambda b, x: b[0] / b[1] * torch.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Lanczos3": lambda b, x: sum(b[term] * torch.exp(-b[term + 1] * x) for term in (0, 2, 4)),
    "MGH10": lambda b, x: b[0] * torch.exp(b[1] / (x + b[2])),
    "Misra1a": lambda b, x: b[0] * (1 - torch.exp(-b[1] * x)),
    "Thurber": lambda b, x: (b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3) / (1 + b[4] * x + b[5] * x**2 + b[6] * x**3),
}
X = torch.linspace(0, 4, 30, dtype=torch.float64)


class Constants(nn.Module):
    def __init__(self, values):
        super().__init__()
        self.b = nn.Parameter(torch.tensor(values, dtype=torch.float64))


def minimized(start, residuals, **options):
    module = Constants(start)
    result = uat.minimize(module, lambda module: residuals(module.b), progress=False, **options)
    return module.b.detach().numpy(), result


def nist_problem(name):
    """Its two starting points, its certified values and its residuals."""
    text = (SHARED / "nist_nonlinear" / f"{name}.dat").read_text()
    *starts, certified, _ = np.loadtxt(re.findall(r"^\s*b\d+ =(.*)", text, re.MULTILINE)).T
    y, x = torch.tensor(np.loadtxt(io.StringIO(text), skiprows=60)).T
    return starts, certified, lambda b: NIST_MODELS[name](b, x) - y


@needs_public_data
@pytest.mark.parametrize("name", NIST_MODELS)
def test_lbfgs_has_converged_only_at_the_certified_minimum(name):
    starts, certified, residuals = nist_problem(name)
    _, result = minimized(starts[1], residuals, optim="lbfgs", steps=1500)
    least = residuals(torch.tensor(certified)).square().mean().sqrt().item()
    assert result.ended != "converged" or result.rmse < 1.0001 * least


@needs_public_data
@pytest.mark.slow
def test_precise_is_no_worse_than_lm_on_many_constants():
    starts, _, residuals = nist_problem("Bennett5")

    def copies(b):
        return residuals(b.reshape(22, 3).T[:, :, None])[:, ::8]

    precise, lm = (minimized(np.tile(starts[0], 22), copies, optim=name)[1] for name in ("precise", "lm"))
    assert precise.rmse <= lm.rmse * (1 + 1e-9)


@needs_public_data
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", NIST_MODELS)
def test_the_defaults_reach_six_certified_digits(name, start):
    starts, certified, residuals = nist_problem(name)
    found, result = minimized(starts[start], residuals)
    np.testing.assert_allclose(found, certified, rtol=1e-6)
    assert result.ended == "converged"


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(-8, 8), st.integers(-8, 8))
def test_precise_is_no_worse_than_lm_or_scipy_whatever_the_units(seed, first_power, second_power):
    rng, units = np.random.default_rng(seed), torch.tensor([10.0**first_power, 10.0**second_power, 1.0]).double()
    y = 3 * torch.exp(-0.7 * X) + 1 + 0.05 * torch.tensor(rng.standard_normal(len(X)))

    def in_plain_units(b):
        return b[0] * torch.exp(-b[1] * X) + b[2] - y

    plain_start = rng.uniform(0.3, 3, 3)
    start = plain_start * units.numpy()
    precise, lm = (minimized(start, lambda b: in_plain_units(b / units), optim=name)[1] for name in ("precise", "lm"))
    by_scipy = scipy.optimize.least_squares(lambda b: in_plain_units(torch.tensor(b)).numpy(), plain_start).fun
    assert precise.rmse <= lm.rmse * (1 + 1e-12)
    assert precise.rmse <= np.sqrt(np.mean(by_scipy**2)) * (1 + 1e-12)


def test_one_equation_is_solved():
    found, result = minimized([1.0], lambda b: b**3 - 125)
    assert found[0] == pytest.approx(5, rel=1e-14)
    assert result.ended == "converged"


def stretched_exponential(b):
    """Once the power is below 1, its slope at 0 is not finite."""
    return b[0] * torch.exp(-((X / b[1]) ** b[2])) - 2 * torch.exp(-((X / 3) ** 0.6))


def test_a_slope_that_is_not_finite_at_one_row_does_not_stop_precise():
    found, _ = minimized([1.0, 2.0, 1.0], stretched_exponential)
    np.testing.assert_allclose(found, [2, 3, 0.6], rtol=1e-9)


@pytest.mark.parametrize("optim", ["lbfgs", "lm"])
def test_a_solver_that_such_a_slope_stops_has_not_converged(optim):
    _, result = minimized([1.0, 2.0, 1.0], stretched_exponential, optim=optim)
    assert result.ended == "stalled"
    assert "b is not finite" in result.reason


@pytest.mark.parametrize("optim", ["lbfgs", "lm", "precise"])
def test_a_loss_that_has_become_constant_has_not_converged(optim):
    _, result = minimized([1.0], lambda b: b.relu() + 2, optim=optim)
    assert result.ended == "stalled"
    assert "does not change" in result.reason


@pytest.mark.parametrize("optim", ["lbfgs", "lm", "precise"])
def test_a_minimum_at_a_kink_has_converged(optim):
    found, result = minimized([0.7], lambda b: (b - 2).abs() + 1, optim=optim)
    assert found[0] == pytest.approx(2, abs=1e-6)
    assert result.ended == "converged"


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from(["lbfgs", "lm"]))
def test_scipy_gains_nothing_near_a_point_that_has_converged(seed, optim):
    rng = np.random.default_rng(seed)
    y = torch.sin(X) + 0.1 * torch.tensor(rng.standard_normal(len(X)))

    def residuals(b):
        return b[0] * torch.sin(b[1] * X + b[2]) - y

    found, result = minimized(rng.uniform(0.5, 1.5, 3), residuals, optim=optim)
    by_scipy = scipy.optimize.least_squares(lambda b: residuals(torch.tensor(b)).numpy(), found).fun
    assert result.ended == "converged"
    assert result.rmse == pytest.approx(np.sqrt(np.mean(by_scipy**2)), rel=1e-6)


def test_a_parameter_that_the_function_reaches_by_its_own_name_is_trained():
    module = Constants([1.0])
    module.register_parameter("rate", rate := nn.Parameter(torch.tensor(1.0, dtype=torch.float64)))
    uat.minimize(module, lambda module: module.b * torch.exp(-rate * X) - 2 * torch.exp(-2.5 * X), progress=False)
    assert rate.item() == pytest.approx(2.5, rel=1e-10)


@pytest.mark.parametrize("cut", [torch.Tensor.detach, lambda value: value.item()])
def test_a_parameter_that_the_graph_misses_has_not_converged(cut):
    _, result = minimized([1.0, 1.0], lambda b: b[0] * torch.exp(-cut(b[1]) * X) - 1)
    assert result.ended == "stalled"
    assert "b still lowers the loss" in result.reason


def test_residuals_that_the_graph_mostly_misses_are_refused():
    with pytest.raises(uat.UatError, match="graph misses"):
        minimized([1.0], lambda b: 100 * b.detach() * X + b - 1)


@pytest.mark.parametrize("optim", ["lbfgs", "lm", "precise"])
def test_a_saddle_that_leaves_parameters_untrained_has_not_converged(optim):
    _, result = minimized([0.0, 0.0, 0.0], lambda b: b[0] * b[1] * X + b[2] - (1 + 2 * X), optim=optim)
    assert result.rmse < 1e-9 or (result.ended == "stalled" and "untrained" in result.reason)
