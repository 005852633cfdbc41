import numpy as np
import pytest
from scipy.optimize import linprog

import uat

GRID = np.linspace(-1, 1, 20_001)[:, None]


def largest(folder, true):
    return np.abs(uat.load(folder)(GRID).numpy() - true).max()


def test_a_polynomial_nears_chebyshevs_least_largest_error(run):
    """The best approximation of x^6 of degree 5 misses by exactly 2^-5."""
    common = "target=formula target.expr=x^6 model=polynomial model.degree=5 data.n_train=300"
    (plain,), (lowered,) = run(common).itertuples(), run(f"{common} train.goal_max=0.03").itertuples()
    assert largest(lowered.folder, GRID**6) < 1.06 / 32 < largest(plain.folder, GRID**6) / 2
    assert lowered.excess == pytest.approx(largest(lowered.folder, GRID**6) / 0.03, rel=1e-3)


def test_a_relative_goal_nears_the_linear_programs_optimum(run):
    (row,) = run(
        "target=formula target.expr=exp(2*x) model=polynomial model.degree=4 train.goal_relative=0.01"
    ).itertuples()
    true = np.exp(2 * GRID)
    basis, ones = (np.vander(GRID[:, 0], 5) / true)[::20], np.ones((1001, 1))
    best = linprog(
        [0] * 5 + [1], np.block([[basis, -ones], [-basis, -ones]]), np.r_[ones, -ones], bounds=(None, None)
    ).fun
    assert best <= np.abs(uat.load(row.folder)(GRID).numpy() / true - 1).max() < 1.06 * best


@pytest.mark.parametrize(
    "model", ["model.activation=tanh model.depth=1 model.width=3 optim=precise", "model=spline model.knots=9"]
)
def test_it_lowers_the_largest_error_and_stops_at_its_goal(run, model):
    common, true = f"target=formula target.expr=exp(sin(3*x)) data.n_train=200 {model}", np.exp(np.sin(3 * GRID))
    plain = largest(run(common).folder[0], true)
    for share, at_least in ((0.85, 0.55), (0.3, 0)):
        (row,) = run(f"{common} train.goal_max={share * plain}").itertuples()
        assert at_least * plain < largest(row.folder, true) < 0.855 * plain
        assert row.excess == pytest.approx(largest(row.folder, true) / (share * plain), rel=0.02)


def test_it_needs_a_solver_and_the_squared_loss(run):
    with pytest.raises(uat.UatError, match="It needs"):
        run("train.goal_max=0.1")
    with pytest.raises(uat.UatError, match="under the squared loss"):
        run("train.goal_max=0.1 optim=lm train.loss=huber")
