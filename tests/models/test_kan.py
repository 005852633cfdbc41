import numpy as np
import pytest
import torch
from helpers import SMALL, dataset_of, pack_of, saved_weights
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline
from scipy.special import expit

import uat
from uat.engines.numba.kan_trainer import KanTrainer
from uat.engines.one_network import OneNetwork
from uat.engines.torch.trainer import TorchTrainer
from uat.models.kan.design import Kan
from uat.models.kan.grids import regridded, updates
from uat.models.kan.splines import REACH
from uat.models.modules import load_module

KANS = st.builds(
    Kan,
    inputs=st.integers(1, 4),
    outputs=st.integers(1, 3),
    widths=st.lists(st.integers(1, 6), max_size=2).map(tuple),
    grid=st.integers(1, 12),
    degree=st.integers(1, 7),
)


def random_arrays(net, intervals, seed=0):
    rng, arrays = np.random.default_rng(seed), {"intervals": np.array([intervals])}
    for (name, (nodes, _)), box, fan_in in zip(net.shapes.items(), net.boxes, net.sizes, strict=False):
        edges = rng.standard_normal((nodes, fan_in, net.features)) / fan_in
        edges[..., 1 + intervals + net.degree :] = 0
        arrays[name] = edges.reshape(nodes, -1)
        arrays[box] = rng.uniform(1, 2, (2, fan_in)) * [[-1], [1]]
    return arrays


def with_scipy(net, arrays, x):
    """One edge at a time, as the paper writes it."""
    intervals, degree = int(arrays["intervals"][0]), net.degree
    for name, box in zip(net.shapes, net.boxes, strict=True):
        edges = arrays[name].reshape(len(arrays[name]), x.shape[1], -1)
        sums = np.zeros((len(x), len(edges)))
        for target, source in np.ndindex(edges.shape[:2]):
            (low, high), z = arrays[box][:, source], x[:, source]
            knots = np.pad(np.linspace(low, high, intervals + 1), degree, mode="edge")
            spline = BSpline(knots, edges[target, source, 1 : 1 + intervals + degree], degree)
            reach = REACH * (high - low) / intervals
            near = np.clip(z, low - reach, high + reach)
            sums[:, target] += edges[target, source, 0] * z * expit(z) + spline(near) + spline(near, nu=1) * (z - near)
        x = sums
    return x


def close(ours, theirs, tolerance=1e-10):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())


@given(net=KANS, coarser_by=st.integers(0, 4), rows=st.integers(1, 300))
def test_the_module_and_the_kernel_match_scipys_splines_and_autograd(net, coarser_by, rows):
    arrays, pack = random_arrays(net, max(net.grid - coarser_by, 1)), pack_of([net, net], rows)
    pack.initial = [random_arrays(net, net.grid, seed=1), arrays]
    expected = with_scipy(net, arrays, pack.x)
    close(load_module(net, arrays)(torch.tensor(pack.x)).detach(), expected)
    found = []
    for trainer in (KanTrainer(pack), TorchTrainer(pack, "cpu")):
        model = OneNetwork(trainer, 1)
        weights, batch = model.get_weights(), model.load_batch(np.arange(rows))
        close(model.predict(weights, batch), expected)
        found.append([*model.loss_and_gradient(weights, batch), np.asarray(model.jacobian(weights, batch, 0))])
    for ours, autograds in zip(*found, strict=True):
        close(ours, autograds)


@given(grid=st.integers(1, 8), degree=st.integers(1, 7), factor=st.integers(1, 4))
def test_splitting_the_intervals_changes_nothing(grid, degree, factor):
    net = Kan(2, 2, (), grid * factor, degree)
    arrays = random_arrays(net, grid)
    x = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    close(with_scipy(net, regridded(net, arrays, x, net.grid), x), with_scipy(net, arrays, x))


def test_refining_moves_the_function_only_by_the_new_grids_error():
    x, changes = np.random.default_rng(0).uniform(-1, 1, (4000, 2)), []
    for grid in (20, 40, 80, 160):
        net = Kan(2, 1, (2,), grid, 3)
        arrays = random_arrays(net, 3)
        arrays["layers.1.box"] *= 3
        refined = regridded(net, arrays, x, grid)
        changes.append(np.std(with_scipy(net, refined, x) - with_scipy(net, arrays, x)))
        hidden = with_scipy(Kan(2, 2, (), grid, 3), refined, x)
        np.testing.assert_allclose(refined["layers.1.box"], [hidden.min(axis=0), hidden.max(axis=0)])
    assert changes[0] < 1e-4 and changes[-1] < changes[0] / 8**3


@given(net=KANS, steps=st.integers(1, 10_000))
def test_any_run_ends_on_the_full_grid_and_never_coarsens(net, steps):
    schedule = updates(net, steps)
    intervals = [update.intervals for update in schedule.values()]
    assert max(schedule) <= max(steps / 2 + 1, 1) and intervals == sorted(intervals)
    assert schedule[max(schedule)] == (net.grid, 0)


@pytest.mark.parametrize(
    ("overrides", "params", "grid"),
    [
        ("model.width=[1] model.grid=5", 3 * 9, 5),
        ("model.width=[1] model.params=100", 3 * 33, 29),
        ("model.width=[] model.params=30 model.spline_degree=5", 2 * 15, 9),
        ("model.depth=1 model.params=100 model.grid=4", 12 * 8, 4),
    ],
)
def test_the_count_is_that_of_the_stored_weights(run, overrides, params, grid):
    (row,) = run(f"model=kan {overrides} {SMALL} train.steps=4 optim.lr=0.01").itertuples()
    stored = sum(array.size for name, array in saved_weights(row.folder).items() if name.endswith("weight"))
    assert (row.params, stored, row.grid) == (params, params, grid)


def test_only_a_kan_can_do_without_hidden_layers(run):
    with pytest.raises(uat.UatError, match="no hidden layer"):
        run("model.width=[]")
    with pytest.raises(uat.UatError, match=r"model.grid applies to no trial. model.params takes its place"):
        run("model=kan model.width=[2] model.params=100 model.grid=4")


def test_the_error_falls_with_the_fourth_power_of_the_grid(run):
    table = run("model=kan model.width=[1] model.grid=10,20,40 optim=lm train.steps=160 data.n_train=1000")
    assert np.polyfit(np.log(table.grid), np.log(table.test_rmse), 1)[0] == pytest.approx(-4, abs=0.5)


def test_the_best_weights_keep_the_grid_that_they_were_trained_on(run):
    (row,) = run(
        "model=kan model.width=[] target=sine model.grid=60 data.noise=0.5 optim=precise", *SMALL.split()
    ).itertuples()
    data = dataset_of(row.folder)
    assert saved_weights(row.folder)["intervals"] < 60
    errors = uat.load(row.folder)(data.x[data.val]).numpy() - data.y[data.val]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(row.val_rmse)
