import re
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.interpolate
import torch
from helpers import SHARED, SMALL, choices, dataset_of, needs_public_data
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import uat
from uat.models.classical.growing import grow

MODELS = [name for name in choices("model") if name not in ("construction", "custom")]


def fitted(run, overrides, *more):
    row = run(overrides, *more).iloc[0]
    data = dataset_of(row.folder)
    return row, uat.load(row.folder), data.x[data.train], data.y[data.train], data.x[data.test]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "problem", ["target=runge", "target=formula target.expr=[x0*x1,sin(x0)]", "target=ball train.loss=logistic"]
)
def test_every_model_takes_a_budget_and_reloads_to_its_scores(run, model, problem):
    table = run(f"{problem} model={model} model.params=40,150 data.n_train=300")
    assert table.status.eq("ok").all() and (table.params <= table["model.params"]).all()
    assert model == "linear" or table.params[0] < table.params[1]
    for row in table.itertuples():
        loaded, data = uat.load(row.folder), dataset_of(row.folder)
        assert sum(part.numel() for part in loaded.parameters()) == row.params
        errors = loaded(torch.tensor(data.x[data.test])).numpy() - data.y[data.test]
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(row.test_rmse, rel=1e-3, abs=1e-9)
    if not model.startswith("linear"):
        assert table.train_rmse[1] < 0.5 * data.y.std()


def test_ridge_matches_scikit_learn(run):
    _, model, x, y, new = fitted(run, f"{SMALL} target=friedman1 model=linear model.weight_decay=0.3")
    scaler = StandardScaler().fit(x)
    ridge = Ridge(alpha=0.3 * len(x) / 2).fit(scaler.transform(x), y[:, 0])
    np.testing.assert_allclose(model(new)[:, 0], ridge.predict(scaler.transform(new)), rtol=1e-10)
    np.testing.assert_allclose(model.coefficients[1:], ridge.coef_ / scaler.scale_, rtol=1e-9)


def test_logistic_regression_is_stationary(run):
    _, model, x, y, _ = fitted(run, "target=formula target.expr=sin(9*x1)+x0>0.3 model=linear train.loss=logistic")
    design = np.c_[np.ones(len(x)), x]
    assert np.abs(design.T @ (model(x).numpy() - y)).max() < 1e-5
    np.testing.assert_allclose(1 / (1 + np.exp(-design @ model.coefficients)), model(x)[:, 0])


def test_coefficients_are_those_of_plain_powers_in_the_datas_units(run):
    formula = "target.expr=7-2*x1+0.5*x0*x2+3*x0^2*x1", "target.domain=[[10,12],[-5,1],[0,0.1]]"
    row, model, *_ = fitted(run, "target=formula model=polynomial model.degree=3", *formula)
    wanted = {(0, 0, 0): 7, (0, 1, 0): -2, (1, 0, 1): 0.5, (2, 1, 0): 3}
    assert row.params == 20 and 1 < row.condition_number < 10
    np.testing.assert_allclose(
        model.coefficients, [wanted.get(tuple(powers), 0) for powers in model.exponents], atol=1e-8
    )


def test_many_rows_give_the_fit_that_numpy_gives(run):
    _, model, x, y, new = fitted(run, "target=runge model=polynomial model.degree=40 data.n_train=120000")
    np.testing.assert_allclose(
        model(new)[:, 0], np.polynomial.Chebyshev.fit(x[:, 0], y[:, 0], 40)(new[:, 0]), atol=1e-11
    )


@needs_public_data
@pytest.mark.parametrize(
    ("name", "degree"), [("Norris", 1), ("Pontius", 2), ("Filip", 10), ("Longley", 1), ("Wampler1", 5)]
)
def test_nist_certified_coefficients(run, tmp_path, name, degree):
    lines = (SHARED / "nist" / f"{name}.dat").read_text().splitlines()
    certified = [float(match[1]) for line in lines[:60] if (match := re.match(r"\s+B\d+\s+(\S+)", line))]
    header = " ".join(["y", *(f"x{index}" for index in range(len(lines[60].split()) - 1))])
    (tmp_path / "t.dat").write_text("\n".join([header, *lines[60:]]))
    models = "model=polynomial,linear" if degree == 1 else "model=polynomial"
    table = run(
        f"target=table target.path={tmp_path}/t.dat target.y=y data.val_fraction=0 data.test_fraction=0 {models} model.degree={degree}"
    )
    for folder in table.folder:
        np.testing.assert_allclose(uat.load(folder).coefficients, certified, rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "slope"), [("piecewise_linear", -2), ("piecewise_linear model.least_squares=true", -2), ("spline", -4)]
)
def test_error_slopes_on_a_smooth_target(run, model, slope):
    table = run(f"target=sine model={model} model.knots=17,33,65,129 data.n_train=8000")
    assert np.polyfit(np.log(table.knots - 1), np.log(table.test_rmse), 1)[0] == pytest.approx(slope, abs=0.07)


def test_interpolation_and_splines_match_numpy_and_scipy(run):
    _, model, x, y, new = fitted(run, "target=runge model=piecewise_linear model.knots=7 model.least_squares=false")
    knots, wide = np.linspace(-1, 1, 7), 2 * new
    np.testing.assert_allclose(model(wide)[:, 0], np.interp(wide[:, 0], knots, 1 / (1 + 25 * knots**2)), atol=1e-13)
    _, model, *_ = fitted(run, "target=runge model=spline model.knots=7")
    order = np.argsort(x[:, 0])
    spline = scipy.interpolate.make_lsq_spline(x[order, 0], y[order, 0], np.r_[[-1] * 3, knots, [1] * 3])
    np.testing.assert_allclose(model(new)[:, 0], spline(new[:, 0]), atol=1e-10)


def test_grids_in_three_inputs_reproduce_what_they_can_hold(run):
    planes = run(
        "target=formula target.expr=1+x0-2*x1+3*max(x0,x2) model=piecewise_linear model.knots=4 model.least_squares=false,true data.n_train=5000"
    )
    cubic = run("target=formula target.expr=x0^3*x1^2-x2^3 model=spline model.knots=3")
    assert pd.concat([planes, cubic]).test_max_error.max() < 1e-8


def test_empty_cells_are_filled_from_their_neighbours(run, tmp_path):
    x = np.r_[np.linspace(0, 1, 20), np.linspace(9, 10, 20)]
    pd.DataFrame({"x": x, "y": np.where(x < 5, 1.0, 5.0)}).to_csv(tmp_path / "t.csv", index=False)
    _, model, *_ = fitted(
        run,
        f"target=table target.path={tmp_path}/t.csv target.y=y model=piecewise_linear model.knots=11 data.val_fraction=0 data.test_fraction=0",
    )
    np.testing.assert_allclose(model(np.array([[-4.0], [3], [5], [20]]))[:, 0], [1, 2, 3, 5], atol=1e-5)


def test_random_features_solve_their_output_layer_exactly(run):
    row, model, x, y, _ = fitted(run, f"{SMALL} model=random_features model.width=20 model.weight_decay=0.01")
    assert (row.params, row.trained_params) == (81, 21)
    hinges = model.core.hidden[0]((torch.tensor(x) - model.shift[:2]) / model.scale[:2])
    np.testing.assert_allclose(
        model(x)[:, 0], Ridge(alpha=0.01 * 70 / 2).fit(hinges, y[:, 0]).predict(hinges), rtol=1e-9
    )


@pytest.mark.parametrize(("loss", "target"), [("mse", "exp_sin"), ("logistic", "ball")])
def test_trees_match_scikit_learn_and_count_their_nodes(run, loss, target):
    row, model, x, y, _ = fitted(
        run, f"target={target} train.loss={loss} model=boosted_trees model.trees=12 model.leaves=5 model.shrinkage=0.3"
    )
    kind = GradientBoostingRegressor if loss == "mse" else GradientBoostingClassifier
    theirs = kind(n_estimators=12, max_leaf_nodes=5, max_depth=None, learning_rate=0.3, random_state=0).fit(x, y[:, 0])
    np.testing.assert_allclose(
        model(x)[:, 0], theirs.predict(x) if loss == "mse" else theirs.predict_proba(x)[:, 1], atol=1e-9
    )
    assert row.params == sum(tree.tree_.node_count for tree in theirs.estimators_[:, 0])
    assert run("target=step data.n_train=1024 model=boosted_trees model.trees=1").params[0] == 3


@pytest.mark.parametrize(
    ("model", "size"), [("piecewise_linear model.knots=10", r"10\^20"), ("polynomial model.degree=10", "30,045,015")]
)
def test_a_size_that_would_explode_is_refused_or_skipped(run, model, size):
    with pytest.raises(uat.UatError, match=size):
        run(f"target=radial target.dim=20 model={model}")
    table = run(f"target=radial target.dim=20,1 model={model}").set_index("target.dim")
    assert table.status.to_dict() == {1: "ok", 20: "skipped"} and re.search(size, table.reason[20])


@given(
    rows=st.integers(1, 200),
    features=st.integers(1, 6),
    levels=st.sampled_from([1, 3, 1000]),
    leaves=st.integers(2, 40),
    seed=st.integers(0, 99),
)
def test_a_grown_tree_is_scikit_learns(rows, features, levels, leaves, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(levels, size=(features, rows)).astype(np.float64), rng.standard_normal(rows)
    fit = np.full(rows, np.nan)
    with mock.patch("uat.models.classical.growing._VALUES_AT_A_TIME", 256):
        for _, reaching in grow(x, x.argsort(axis=1), y, leaves, rng).leaves(x):
            fit[reaching] = y[reaching].mean()
    np.testing.assert_allclose(fit, DecisionTreeRegressor(max_leaf_nodes=leaves).fit(x.T, y).predict(x.T), atol=1e-12)


def test_a_split_separates_neighbouring_floats():
    x = 2.0**20 * (1 + np.finfo(np.float64).eps * np.array([[1, 2]]))
    tree = grow(x, x.argsort(axis=1), np.array([0.0, 1.0]), 2, np.random.default_rng(0))
    assert sorted(rows.tolist() for _, rows in tree.leaves(x)) == [[0], [1]]


def test_trees_on_samples_of_the_rows_fit_about_as_well(run, monkeypatch):
    sweep = "target=exp_sin model=boosted_trees model.trees=40 data.n_train=3000"
    on_all = run(sweep).test_rmse[0]
    monkeypatch.setattr("uat.models.classical.boosting.ROWS_PER_TREE", 1000)
    assert on_all != (on_samples := run(sweep).test_rmse[0]) and on_samples < 1.2 * on_all


def test_robust_trees_resist_outliers(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1000, 1))
    y = np.sin(3 * x[:, 0]) + 30 * (rng.random(1000) < 0.03)
    sweep = "model=boosted_trees model.trees=30 model.leaves=4 train.loss=mse,l1,huber report=false progress=false"
    table = uat.run(sweep.split(), tmp_path, data=(x, y))
    errors = {
        loss: np.median(np.abs(uat.load(tmp_path / name)(x).numpy() - np.sin(3 * x)))
        for loss, name in zip(table["train.loss"], table.trial, strict=True)
    }
    assert max(errors["l1"], errors["huber"]) < errors["mse"] / 5


def test_trees_tell_apart_the_small_values_of_a_wide_ranging_input(tmp_path):
    x = 10 ** np.random.default_rng(0).uniform(0, 11, (500, 1))
    words = "model=boosted_trees report=false progress=false target.missing=[]"
    assert uat.run(words.split(), tmp_path, data=(x, np.sin(np.log10(x)))).train_rmse[0] < 0.02


@given(shift=st.floats(-50, 50), scale=st.floats(0.1, 30))
def test_a_value_halfway_between_two_goes_left_in_any_units(shift, scale):
    x = (np.array([[1.0, 3.0, 2.0]]) - shift) / scale
    tree = grow(x[:, :2], np.array([[0, 1]]), np.array([0.0, 1.0]), 2, np.random.default_rng(0))
    assert sorted(rows.tolist() for _, rows in tree.leaves(x)) == [[0, 2], [1]]
