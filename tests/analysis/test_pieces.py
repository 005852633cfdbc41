import itertools
import math

import numpy as np
import pytest
import torch
from helpers import dataset_of
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import uat
from uat import analysis

widths = st.lists(st.integers(1, 7), min_size=1, max_size=4)
flaws = st.sets(st.sampled_from(["dead", "duplicate", "zero weights", "silent", "zero biases"]))
seeds = st.integers(0, 10**6)


def random_net(inputs, hidden, outputs, flaws, seed):
    generator, sizes, parts = torch.Generator().manual_seed(seed), [inputs, *hidden, outputs], []
    for fan_in, units in itertools.pairwise(sizes):
        layer = nn.Linear(fan_in, units, dtype=torch.float64).requires_grad_(False)
        weight, bias = layer.weight.normal_(generator=generator), layer.bias.normal_(0, 0.5, generator=generator)
        if "zero biases" in flaws:
            bias[:] = 0
        if "dead" in flaws and units > 1:
            bias[0] = -1e4
        if "duplicate" in flaws and units > 2:
            weight[1], bias[1] = 3 * weight[2], 3 * bias[2]
        if "zero weights" in flaws and units > 3:
            weight[3] = 0
        if "silent" in flaws and fan_in > 4:
            weight[:, 4] = 0
        parts += [layer, nn.ReLU()]
    return nn.Sequential(*parts[:-1])


def patterns(net, x):
    found, h = [], torch.tensor(x)
    for part in net:
        h = part(h)
        found += [h > 0] * isinstance(part, nn.ReLU)
    return torch.cat(found, dim=1).numpy()


@given(st.integers(1, 3), widths, st.integers(1, 2), flaws, seeds)
def test_segments_reproduce_the_network_and_respect_the_bound(inputs, hidden, outputs, flaws, seed):
    net, (start, end) = (
        random_net(inputs, hidden, outputs, flaws, seed),
        np.random.default_rng(seed).normal(0, 3, (2, inputs)),
    )
    line, t = analysis.segments(net, start, end), np.linspace(0, 1, 2001)
    x = start + t[:, None] * (end - start)
    np.testing.assert_allclose(line(x[:, 0] if inputs == 1 else t), net(torch.tensor(x)), atol=1e-9)
    assert line.pieces <= line.regions <= analysis.max_pieces(hidden) <= math.prod(width + 1 for width in hidden)
    assert np.all(np.abs(np.diff(line.slopes, axis=0)).max(axis=1) > 1e-12)
    if "zero biases" not in flaws:
        assert len(np.unique(patterns(net, x), axis=0)) <= line.regions


@given(st.integers(2, 4), widths, st.integers(1, 2), flaws, seeds)
def test_polygons_tile_the_box_and_reproduce_the_network(inputs, hidden, outputs, flaws, seed):
    net, rng = random_net(inputs, hidden, outputs, flaws, seed), np.random.default_rng(seed)
    origin, axes = (rng.normal(size=inputs), rng.normal(size=(2, inputs))) if inputs > 2 else (np.zeros(2), np.eye(2))
    plane = analysis.partition(net, [[-2, 2], [-1, 3]], origin, axes)
    assert plane.areas.min() > 0 and plane.areas.sum() == pytest.approx(16, abs=1e-9)
    assert plane.pieces <= plane.regions <= analysis.max_pieces(hidden, 2)
    for polygon, gradient, offset in zip(plane.polygons, plane.gradients, plane.offsets, strict=True):
        points = np.vstack([polygon, polygon.mean(axis=0)])
        np.testing.assert_allclose(points @ gradient.T + offset, net(torch.tensor(origin + points @ axes)), atol=1e-9)
    centres = np.array([polygon.mean(axis=0) for polygon in plane.polygons])
    assert len(np.unique(patterns(net, origin + centres @ axes), axis=0)) == plane.regions


def test_regions_that_the_output_does_not_see_are_one_piece():
    line = analysis.segments([([1, -1, 1], [0, 0, -0.5]), ([1, -1, 0], [0])], -1, 1)  # relu(x) - relu(-x) = x
    assert (line.regions, line.pieces) == (3, 1)
    plane = analysis.partition([([[1, 0], [0, 1], [1, 0]], [0, 0, -0.5]), ([1, 0, -1], [0])], [[-1, 1], [-1, 1]])
    assert (plane.regions, plane.pieces) == (6, 3)


def test_lines_in_general_position_reach_the_bound():
    angles = np.arange(5) * np.pi / 5 + 0.1
    layers = [(np.c_[np.cos(angles), np.sin(angles)], np.random.default_rng(0).normal(0, 0.1, 5)), (np.ones(5), [0])]
    assert analysis.partition(layers, [[-9, 9], [-9, 9]]).pieces == analysis.max_pieces([5], 2) == 16


@pytest.mark.parametrize("folds", range(1, 17))
def test_the_sawtooth_has_exactly_its_pieces(folds):
    line = analysis.segments(analysis.sawtooth(folds), 0, 1)
    assert np.array_equal(line.edges, np.linspace(0, 1, 2**folds + 1))


def test_constructions_as_trials(run):
    teeth = run("target=sawtooth target.folds=1,7,16 model=construction")
    assert teeth.pieces.tolist() == [2, 2**7, 2**16] and teeth.test_max_error.max() < 1e-9
    for row in run("target=square model=construction model.depth=range(1,13)").itertuples():
        x = torch.linspace(0, 1, 2 ** (row.depth + 1) + 1, dtype=torch.float64)[:, None]
        assert (uat.load(row.folder)(x) - x**2).abs().max().item() == pytest.approx(
            2.0 ** (-2 * row.depth - 2), rel=1e-6
        )
        assert row.pieces == 2**row.depth
    product = run("target=product target.domain=[[-2,1],[0,3]] model=construction model.params=300").iloc[0]
    assert product.params <= 300 and 0 < product.test_max_error <= 36 * 2.0 ** (-2 * product.depth - 2) / 4
    both = run(
        "target=runge model=construction,piecewise_linear model.width=9 model.knots=10 model.least_squares=false"
    )
    assert both.test_rmse[0] == pytest.approx(both.test_rmse[1], rel=1e-12) and both.pieces[0] == 9


@given(st.lists(st.integers(-50, 50), min_size=2, max_size=12, unique=True), seeds)
def test_the_interpolant_is_numpys(knots, seed):
    values, x = np.random.default_rng(seed).normal(size=len(knots)), np.linspace(min(knots), max(knots), 99)
    net, order = uat.MLP.from_weights(analysis.interpolant(knots, values)), np.argsort(knots)
    np.testing.assert_allclose(
        net(torch.tensor(x)[:, None]).detach()[:, 0], np.interp(x, np.sort(knots), values[order]), atol=1e-10
    )


def test_training_can_start_from_a_construction(run):
    table = run(
        "target=sawtooth target.folds=3 model.init=construction model.width=2,6 train.steps=0,20 optim.lr=1e-3 dtype=float64",
        "data.n_train=300",
    )
    assert (
        table.depth.eq(3).all()
        and table.test_rmse[table.steps == 0].max() < 1e-12 < table.test_rmse[table.steps == 20].min()
    )
    with pytest.raises(uat.UatError, match="cannot start from the construction, which is relu-3x4"):
        run("target=square model.init=construction model.width=2")


def test_typed_weights(run, tmp_path):
    weights = "[[[1, -1], [0, 0]], [[1, 1], [0]]]"
    (tmp_path / "w.yaml").write_text(weights)
    typed, from_file = (
        run("target=abs model=construction", f"model.weights={text}") for text in (weights, tmp_path / "w.yaml")
    )
    assert typed.trial[0] == from_file.trial[0] and typed.test_max_error[0] < 1e-14 and typed.pieces[0] == 2
    with pytest.raises(uat.UatError, match="maps 1 inputs to 1 outputs; the target, 2 to 1"):
        run("model=construction", f"model.weights={weights}")
    with pytest.raises(uat.UatError, match="Layer 1 has 2 rows"):
        uat.MLP.from_weights([([1, 2], [0, 0]), ([1, 1, 1], [0])])


def test_no_trained_network_gets_below_its_limit(run):
    table = run(
        "target=runge,square data.n_train=300 data.noise=0,0.05 model.width=2,4 model.depth=1,2 optim=adam,precise train.steps=150"
    )
    assert (table.train_rmse >= table.limit_rmse).all() and (table.pieces <= table.max_pieces).all()
    row = table.iloc[-1]
    data = dataset_of(row.folder)
    assert (
        row.limit_rmse
        == analysis.architecture_limit(data.x[data.train], data.y[data.train], [row.width] * row.depth)
        > 0
    )
    assert row.pieces == analysis.segments(uat.load(row.folder), 0, 1).pieces


def test_a_collapsed_stack_equals_the_stack(run):
    model = uat.load(run("model=linear_stack model.depth=5 model.width=4 train.steps=10 dtype=float64").folder[0])
    weight, bias = analysis.collapse(model)
    x = np.random.default_rng(0).normal(size=(9, 2))
    np.testing.assert_allclose(x @ weight.T + bias, model(x), atol=1e-12)
    with pytest.raises(uat.UatError, match="has a ReLU"):
        analysis.collapse(uat.MLP(1, 1))


@pytest.mark.parametrize("activation", ["relu", "swiglu"])
def test_unit_contributions_sum_to_the_output(run, activation):
    x = np.random.default_rng(0).normal(size=(9, 2))
    model = uat.load(run(f"model.width=5 model.activation={activation} train.steps=10 dtype=float64").folder[0])
    for net in (model, random_net(2, [3, 5], 2, set(), 0)):
        parts, bias = analysis.unit_contributions(net, x)
        assert parts.shape[:2] == (9, 5)
        np.testing.assert_allclose(parts.sum(axis=1) + bias, net(torch.tensor(x)), atol=1e-12)


def test_refusals(monkeypatch):
    monkeypatch.setattr("uat.analysis.lines.MAX_PIECES", 1000)
    monkeypatch.setattr("uat.analysis.polygons.MAX_REGIONS", 100)
    with pytest.raises(uat.UatError, match="The limit is 1,000"):
        analysis.segments(analysis.sawtooth(60), 0, 1)
    with pytest.raises(uat.UatError, match="The limit is 100"):
        analysis.partition(analysis.product(30), [[-1, 1], [-1, 1]])
    with pytest.raises(uat.UatError, match="not Tanh"):
        analysis.segments(nn.Sequential(nn.Linear(1, 2), nn.Tanh(), nn.Linear(2, 1)), 0, 1)
