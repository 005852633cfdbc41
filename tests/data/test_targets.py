import math

import mpmath
import numpy as np
import pytest
import scipy.integrate
import scipy.stats
from helpers import choices
from hypothesis import given
from hypothesis import strategies as st

import uat
from uat.data.catalogue import TARGETS, open_target
from uat.data.dataset import Dataset, Request
from uat.data.formula import Formula
from uat.data.sample import Scaling
from uat.errors import UatError
from uat.losses import LOSSES
from uat.settings import DataSettings, TargetSettings


def elliptic(power):
    return lambda phi, m: scipy.integrate.quad(lambda t: (1 - m * math.sin(t) ** 2) ** power, 0, phi)[0]


def normal(t, s):
    return math.exp(-(t**2) / (2 * s**2)) / (s * math.sqrt(math.tau))


BY_HAND = {
    "line": lambda x: 2 * x + 1,
    "hinge": lambda x: max(x, 0),
    "parabola": lambda x: x * x,
    "square": lambda x: x * x,
    "sine": lambda x: math.sin(math.pi * x),
    "abs": abs,
    "step": lambda x: float(x > 0),
    "runge": lambda x: 1 / (1 + 25 * x * x),
    "cos_ratio": lambda x: 2 / (3 + math.cos(math.tau * x)),
    "sawtooth": lambda x: math.acos(math.cos(16 * math.pi * x)) / math.pi,
    "exp_sin": lambda x, y: math.exp(math.sin(math.pi * x)) * math.exp(y * y),
    "compositional": lambda a, b, c, d: (
        math.exp(math.sin(math.pi * (a * a + b * b)) + math.sin(math.pi * (c * c + d * d))) ** 0.5
    ),
    "radial": lambda a, b, c, d: math.cos(math.tau * math.hypot(a, b, c, d)),
    "product": lambda x, y: x * y,
    "ball": lambda x, y: float(math.hypot(x, y) <= (2 / 3) ** 0.5),
    "friedman1": lambda a, b, c, d, e, *_: 10 * math.sin(math.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e,
    "feynman_i_6_2": normal,
    "feynman_i_6_2b": lambda t, u, s: normal(t - u, s),
    "feynman_i_26_2": lambda n, t: math.asin(n * math.sin(t)),
    "feynman_iii_17_37": lambda b, a, t: b + a * b * math.cos(t),
    "bessel": lambda x: float(mpmath.besselj(0, 20 * x)),
    "sine_squares": lambda *x: math.exp(sum(1 - math.cos(math.pi * each) for each in x) / 200),
    "ellipkinc": elliptic(-0.5),
    "ellipeinc": elliptic(0.5),
}


def draw(name="exp_sin", target=None, **data):
    return open_target(Request(TargetSettings(name=name, **(target or {})))).draw(DataSettings(**{"seed": 0} | data))


def test_every_target_has_a_config_file():
    assert choices("target") == sorted(TARGETS)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in choices("target")
        if name not in ("formula", "teacher", "table", "python", "diabetes", "breast_cancer", "digits")
    ],
)
def test_catalogue_values(name):
    data = draw(name, n_train=20, n_val=0, n_test=0)
    np.testing.assert_allclose(data.y[:, 0], [BY_HAND[name](*row) for row in data.x], atol=1e-9)


def test_a_teacher_depends_on_its_own_seed_only():
    x = np.linspace(-1, 1, 9)[:, None]
    first, again, other = (open_target(Request(TargetSettings("teacher", seed=seed))).evaluate(x) for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.allclose(first, other)


def test_splits_are_separate_and_do_not_move_each_other():
    small, large = draw(n_train=10, noise=0.1), draw(n_train=500, noise=0.1)
    assert len(np.unique(large.x[np.r_[large.train, large.val, large.test]], axis=0)) == 500 + 512 + 2048
    assert np.array_equal(small.y[small.test], large.y[large.test])
    assert np.std((large.y - large.clean)[: 500 + 512 + 2048]) == pytest.approx(0.1, rel=0.05)


def test_grid_and_sobol_sampling():
    grid = draw("runge", n_train=5, sampling="grid")
    assert grid.x[grid.train, 0].tolist() == [-1, -0.5, 0, 0.5, 1]
    assert len(draw(n_train=99, sampling="grid").train) == 81
    sobol = draw(n_train=64, sampling="sobol")
    assert np.all(np.histogram2d(*sobol.x[sobol.train].T, bins=8, range=[[-1, 1]] * 2)[0] == 1)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-x^2", -4),
        ("2^x^3", 256),
        ("max(x, 3, 1) % 2", 1),
        ("where(x >= 2, pi, e)", math.pi),
        (" x² \N{MINUS SIGN} 1", 3),
        ("7", 7),
    ],
)
def test_formula_values(text, value):
    assert Formula(text)(np.array([[2.0]])).tolist() == [[value]]


@pytest.mark.parametrize(
    ("expr", "domain", "message"),
    [
        ("sin(x", None, "does not parse"),
        ("2x", None, r"2\*x"),
        ("sinn(x)", None, "Did you mean 'sin'"),
        ("x + t", None, "unknown name 't'"),
        ("__import__('os').system('true')", None, "not arithmetic"),
        ("x.real", None, "not arithmetic"),
        ("9**9**9", None, "not finite"),
        ("1/x", ((-1, 2),), "inf at x=0"),
        ("log(x0 * x1)", ((0, 1),), "not finite"),
        ("-" * 3000 + "x", None, "intricate|nests"),
        ("x0 + x2", ((0, 1), (0, 1)), "uses x2"),
        ("x + x1", None, "not x"),
        ("x", ((1, 0),), "lower first"),
        ("x", ((0, 1, 2),), "pair"),
    ],
)
def test_bad_formulas_are_refused_with_their_cause(expr, domain, message):
    with pytest.raises(UatError, match=message):
        draw("formula", {"expr": expr, "domain": domain})


@given(st.integers(1, 40_000), st.sampled_from([1e-200, 1e-30, 1.0, 1e30, 1e200]))
def test_scaling_standardises_training_rows_at_any_magnitude(rows, unit):
    values = np.random.default_rng(rows).normal(3, 2, (rows + 5, 1))
    x = np.hstack([values * unit, np.full_like(values, 0.1 * unit)])
    scaling = Scaling.fit(Dataset(x, values, np.arange(rows), np.arange(0), np.arange(rows, rows + 5)), LOSSES["mse"])
    assert scaling.shift[0] / unit == pytest.approx(values[:rows].mean())
    assert rows == 1 or scaling.scale[0] / unit == pytest.approx(values[:rows].std())
    assert not scaling.scale_x(x)[:, 1].any()


def test_normal_and_sphere_sampling_hold_for_every_split():
    normal, sphere = (draw("product", sampling=name) for name in ("normal", "sphere"))
    for rows in (normal.train, normal.val, normal.test):
        assert scipy.stats.kstest(normal.x[rows].ravel(), "norm").pvalue > 0.01
    np.testing.assert_allclose(np.linalg.norm(sphere.x, axis=1), 1)
    assert scipy.stats.kstest(np.arctan2(*sphere.x.T), "uniform", (-np.pi, 2 * np.pi)).pvalue > 0.01


def test_the_users_own_sampler(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "points.py").write_text(
        "def far(rng, rows, inputs):\n    return rng.uniform(5, 6, (rows, inputs))\n"
    )
    sweep = "target=parabola data.sampling=points.far model=spline,piecewise_linear"
    table = run(sweep)
    assert table.test_rmse.max() < 0.01 and uat.load(table.folder[0])([[5.5]]).item() == pytest.approx(5.5**2, abs=0.01)
    assert "Pass --trust" in uat.inspect(table.folder[0]).read_text()
    path.write_text(path.read_text().replace("5, 6", "7, 8"))
    assert not run(sweep).trial.isin(table.trial).any()
    path.write_text(path.read_text().replace("rows, inputs))", "inputs, rows))"))
    with pytest.raises(UatError, match="must return finite points of shape"):
        run(sweep)
    with pytest.raises(UatError, match="Did you mean 'normal'"):
        run("data.sampling=norml")
    with pytest.raises(UatError, match="not finite"):
        run("target=formula target.expr=log(x) target.domain=[1,9] data.sampling=normal")
