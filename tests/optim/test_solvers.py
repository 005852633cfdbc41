import tracemalloc

import numpy as np
import pytest
import torch
from helpers import SMALL, choices, dataset_of, pack_of, saved_weights
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import uat
from uat.analysis import piecewise_linear_limits
from uat.engines.numba.mlp_trainer import MlpTrainer
from uat.engines.one_network import OneNetwork
from uat.engines.torch.trainer import TorchTrainer
from uat.losses import LOSSES
from uat.models.activations import ACTIVATIONS
from uat.models.architecture import Architecture
from uat.models.init import initial_weights
from uat.models.module_info import with_module_info
from uat.models.modules import build_module
from uat.models.network import Custom
from uat.models.qr import shifted_triangle, triangular_factor
from uat.optim.solvers import limits
from uat.optim.solvers.cholesky import cholesky
from uat.optim.solvers.damped import DampedSystem
from uat.optim.solvers.jacobian import Curvature
from uat.optim.solvers.problem import ALL, Problem
from uat.optim.solvers.quasi_newton import HISTORY, LBFGS, Broyden
from uat.optim.solvers.renewal import move_a_unit
from uat.records.checkpoint import decode, encode
from uat.records.store import read_record, read_records
from uat.report.groups import panels
from uat.report.judge import judge
from uat.threads import run_in_threads, using_cores

SOLVERS = ["lbfgs", "lm", "precise"]
BACKENDS = {"kernel": MlpTrainer, "torch": lambda pack: TorchTrainer(pack, "cpu")}


def problem_of(net, rows, backend="kernel", loss="mse"):
    pack = pack_of([net], rows, loss=loss)
    model = OneNetwork(BACKENDS[backend](pack), 0)
    return Problem(model, net, pack.samples[0], pack.settings), initial_weights(net, "auto", 0)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("activation", [name for name, each in ACTIVATIONS.items() if each.formula])
def test_the_jacobian_matches_autograd_across_chunks(activation, backend, monkeypatch):
    monkeypatch.setattr("uat.optim.solvers.problem._JACOBIAN_VALUES", 1)
    net, rng = Architecture(3, 2, (5, 3), activation), np.random.default_rng(0)
    problem, w = problem_of(net, 301, backend)
    w += 0.1 * rng.standard_normal(len(w))
    module, x = build_module(net).double(), torch.tensor(pack_of([net], 301).x)
    named = {name: torch.tensor(part) for name, part in net.unpack(w).items()}
    blocks = torch.func.jacfwd(lambda named: torch.func.functional_call(module, named, x).T)(named)
    exact = np.hstack([block.reshape(2 * 301, -1) for block in blocks.values()])
    jacobian, values = problem.linearise(w), rng.random((2, 301))
    np.testing.assert_allclose(jacobian.jvp(w).ravel(), exact @ w, atol=1e-11)
    np.testing.assert_allclose(jacobian.vjp(values), values.ravel() @ exact, atol=1e-10)
    np.testing.assert_allclose(jacobian.gram(Curvature(values)), exact.T * values.ravel() @ exact, atol=1e-9)
    np.testing.assert_allclose(jacobian.gram(Curvature(2.0)), 2 * exact.T @ exact, atol=1e-9)


def test_the_normal_equations_never_hold_the_whole_jacobian():
    problem, w = problem_of(Architecture(2, 1, (16, 16), "relu"), 200_000)
    tracemalloc.start()
    problem.linearise(w).gram(Curvature(1.0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(w) * 200_000 / 8


@pytest.mark.parametrize("loss", [name for name, loss in LOSSES.items() if loss.formula])
def test_the_penalised_gradient_matches_finite_differences(loss):
    problem, w = problem_of(Architecture(2, 2, (3,), "tanh"), 20, loss=loss)
    problem.decay, problem.prior = 0.3, 0.05
    value, gradient = problem.value_and_gradient(w)
    assert value == pytest.approx(problem.penalise(problem.loss(problem.predict(w)), w)[0])
    steps = 1e-6 * np.eye(len(w))
    slopes = [(problem.value_and_gradient(w + h)[0] - problem.value_and_gradient(w - h)[0]) / 2e-6 for h in steps]
    np.testing.assert_allclose(gradient, slopes, atol=1e-7)


def test_the_compact_form_equals_the_bfgs_recursion():
    problem, w = problem_of(Architecture(2, 1, (12,), "tanh"), 80)
    solver, pairs = LBFGS.start(problem, w), []
    for _ in range(HISTORY + 9):
        before = solver.w, solver.gradient
        assert solver.step(problem)
        pairs.append((solver.w - before[0], solver.gradient - before[1]))
    inverse = np.eye(len(w)) * (pairs[-1][0] @ pairs[-1][1]) / (pairs[-1][1] @ pairs[-1][1])
    for s, y in pairs[-HISTORY:]:
        left = np.eye(len(w)) - np.outer(s, y) / (s @ y)
        inverse = left @ inverse @ left.T + np.outer(s, s) / (s @ y)
    np.testing.assert_allclose(solver._direction(), -inverse @ solver.gradient, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("optim", SOLVERS)
def test_a_linear_stack_reaches_the_closed_form(run, optim, backend):
    row = run(
        f"data.n_train=70 data.n_val=0 model=linear_stack model.width=3 optim={optim} backend={backend} train.steps=60",
        *("target=formula", "target.expr=[exp(x0)+x1,sin(x1)]"),
    ).iloc[0]
    data = dataset_of(row.folder)
    design = np.c_[data.x[data.train], np.ones(70)]
    best = design @ np.linalg.lstsq(design, data.y[data.train])[0]
    np.testing.assert_allclose(uat.load(row.folder)(data.x[data.train]), best, atol=1e-5)


@pytest.mark.parametrize(
    "optim", [pytest.param(name, marks=[pytest.mark.slow] * (name == "muon")) for name in choices("optim")]
)
def test_a_trial_does_not_depend_on_its_neighbours(run, optim, monkeypatch):
    common = f"{SMALL} optim={optim} train.steps=40"
    alone = run(f"{common} model.width=5 model.activation=relu seed=1").iloc[0]
    monkeypatch.setattr("uat.sweep.executors.local._WORTH_A_POOL", 0)
    sweep = run(f"{common} model.width=8,5 model.activation=swiglu,relu seed=2,1 optim.weight_decay=0,1e300 workers=2")
    twin = sweep.set_index("trial").folder[alone.trial]
    assert (twin / "weights.safetensors").read_bytes() == (alone.folder / "weights.safetensors").read_bytes()
    assert "failed" not in set(sweep.status)


@pytest.mark.parametrize("optim", ["lbfgs", "lm"])
def test_weight_decay_gives_a_stationary_point_of_the_decayed_loss(run, optim):
    row = run(f"{SMALL} optim={optim} optim.weight_decay=0.01 model.width=4 model.depth=1 model.activation=tanh").iloc[
        0
    ]
    model, data = uat.load(row.folder).requires_grad_(), dataset_of(row.folder)
    errors = (model(data.x[data.train]) - torch.tensor(data.y[data.train])) / model.scale[-1]
    (errors.square().mean() + 0.005 * sum(part.square().sum() for part in model.parameters())).backward()
    assert row.ended == "converged" and max(part.grad.abs().max() for part in model.parameters()) < 1e-6


@pytest.mark.parametrize(("optim", "tag"), [("lbfgs", "step_length"), ("lm", "damping"), ("precise", "stage")])
def test_endings_and_curves(run, optim, tag):
    common = f"optim={optim} model.activation=tanh model.width=8 data.n_train=60"
    stopped = run(f"{common} data.noise=0.3 optim.weight_decay=0 train.patience=10 train.log_every=1").iloc[0]
    assert stopped.ended == "stopped_early" and stopped.steps == np.argmin(read_record(stopped.folder).curve.val) + 10
    assert tag in EventAccumulator(str(stopped.folder)).Reload().Tags()["scalars"]
    assert run(f"{common} train.steps=8").ended[0] == "still_improving"
    arrived = run(f"{common} train.goal=0.01").iloc[0]
    assert arrived.ended == "reached_goal" and 1e-4 < arrived.train_rmse <= 0.01


def test_precise_returns_the_best_validation_weights_on_noisy_data(run):
    row = run("optim=precise target=sine data.noise=0.2 data.n_train=40 model.width=10 train.steps=100").iloc[0]
    curve, spread = read_record(row.folder).curve, saved_weights(row.folder)["scaling.scale"][-1]
    assert (row.val_rmse / spread) ** 2 == pytest.approx(min(curve.val), rel=1e-3) and curve.val[-1] > min(curve.val)


def test_precise_comes_close_to_the_limit_and_never_beats_it(run):
    table = run("optim=precise target=runge,cos_ratio model.depth=1 model.width=9 data.sampling=grid data.n_train=400")
    for row in table.itertuples():
        data = dataset_of(row.folder)
        limit = piecewise_linear_limits(data.x[data.train], data.y[data.train], 10)[-1]
        assert limit <= row.train_rmse < 2 * limit and row.dead_units == 0


def test_precise_learns_a_teacher_to_nine_digits(run):
    assert run("optim=precise target=teacher model.activation=tanh model.width=8 train.steps=300").test_rmse[0] < 1e-9


def test_precise_trains_a_large_network(run):
    table = run(f"{SMALL} optim=precise model.params=100000 model.activation=gelu train.steps=15")
    assert table.params[0] > 99_000 and table.train_rmse[0] < 0.05


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_dead_units_are_counted(run, backend):
    row = run(f"{SMALL} model.width=4 model.depth=6 model.init=torch train.steps=0 backend={backend}").iloc[0]
    model, data, dead = uat.load(row.folder), dataset_of(row.folder), 0
    h = ((torch.tensor(data.x[data.train]) - model.shift[:2]) / model.scale[:2]).float()
    for layer in model.core.hidden:
        h = layer(h)
        dead += int((h.max(dim=0).values - h.min(dim=0).values <= 1e-6).sum())
    assert row.dead_units == dead > 0


def test_moving_a_dead_unit_keeps_the_function_and_wakes_the_unit():
    net = Architecture(2, 1, (4,), "relu")
    problem, w = problem_of(net, 50)
    net.unpack(w)["hidden.0.linear.bias"][:] = -100
    moved = move_a_unit(problem, w, np.random.default_rng(0))
    np.testing.assert_allclose(problem.predict(moved), problem.predict(w), atol=1e-12)
    assert problem.inspect(moved)[0][1].any(axis=0).sum() == 1


def test_lm_takes_a_network_with_far_more_weights_than_rows(run):
    assert run(f"{SMALL} optim=lm model.width=200 model.activation=tanh train.steps=40").train_rmse[0] < 1e-8


@pytest.mark.parametrize("loss", ["mse", "huber", "logistic", "cross_entropy"])
@pytest.mark.parametrize("activation", ["gelu", "swiglu"])
@pytest.mark.parametrize("way", ["weights", "rows", "rows in factors", "weights by QR", "rows by QR"])
def test_every_way_solves_the_damped_system(way, activation, loss):
    problem, w = problem_of(Architecture(2, 3, (7, 5), activation), 300 if "weights" in way else 9, loss=loss)
    z, pull, dense = problem.predict(w), 0.01 * w, problem.linearise(w)
    curvature, slopes = problem.curvature(z), problem.slopes(z)
    hessian = np.array([dense.vjp(curvature.times(dense.jvp(unit))) for unit in np.eye(len(w))])
    wanted = np.linalg.solve(hessian + 0.03 * np.eye(len(w)), dense.vjp(slopes) + pull)
    jacobian = problem.linearise_in_factors(w, ALL) if "factors" in way else problem.linearise(w, held=True)
    system = DampedSystem(jacobian, curvature, over_rows="rows" in way, orthogonal="QR" in way)
    np.testing.assert_allclose(system.factorise(0.03)(slopes, pull), wanted, atol=1e-10)
    assert system.trace == pytest.approx(hessian.trace())


def test_the_factors_span_several_tiles_and_blocks():
    problem, w = problem_of(Architecture(3, 2, (4, 6), "tanh"), 300)
    exact = problem.linearise(w).weighted(Curvature(2.0))
    kernel = problem.linearise_in_factors(w, ALL).kernel(Curvature(2.0))
    np.testing.assert_allclose(np.triu(kernel), np.triu(exact.T @ exact), atol=1e-10)


@given(st.integers(1, 10**6), st.integers(1, 10**7), st.integers(1, 10), st.booleans(), st.booleans())
def test_no_size_needs_a_matrix_beyond_the_limit(params, rows, outputs, has_factors, orthogonal):
    method = limits.method_for(params, rows, outputs, int(params**0.5) if has_factors else None, orthogonal)
    assert 0 < method.rows <= rows and (method.rows * outputs if method.over_rows else params) <= limits.MOST_TERMS


@pytest.mark.parametrize("width", [6, 16])
def test_steps_on_samples_of_the_rows_reach_a_stationary_point_of_all(run, monkeypatch, width):
    monkeypatch.setattr(limits, "MOST_TERMS", 60)
    sweep = f"target=sine data.n_train=400 optim=lm model.activation=tanh model.width={width} workers=1"
    assert run(f"{sweep} train.steps=100").test_rmse[0] < 1e-4
    noisy = f"{sweep} data.noise=0.3 optim.weight_decay=0.01 train.keep_best=false train.steps=400"
    sampled = run(noisy).train_rmse[0]
    monkeypatch.undo()
    assert sampled == pytest.approx(run(noisy).train_rmse[0], rel=0.02)


def test_error_does_not_rise_with_size(run):
    sweep = "optim=precise model.activation=gelu model.depth=3 data.n_train=300 train.steps=150 model.params=300,6000"
    small, large = run(sweep).test_rmse
    assert large < 5 * small < 1e-3


@pytest.mark.parametrize(
    ("activation", "params"), [("tanh", 400), ("gelu", 400), pytest.param("sigmoid", 2200, marks=pytest.mark.slow)]
)
def test_one_smooth_layer_reaches_rounding_error(run, activation, params):
    sweep = f"target=runge optim=precise model.depth=1 model.activation={activation} model.params={params}"
    assert run(f"{sweep} train.goal=1e-14").test_rmse[0] < 1e-12


def test_lm_goes_below_where_the_normal_equations_give_out(run, monkeypatch):
    sweep = "target=sine data.n_train=200 optim=lm model.depth=1 model.width=20 model.activation=tanh workers=1"
    with_qr = run(sweep).train_rmse[0]
    monkeypatch.setattr("uat.optim.solvers.lm.can_afford_qr", lambda _: False)
    assert with_qr < run(sweep).train_rmse[0] / 5


def test_automatic_points_bring_the_test_error_to_the_training_error(run):
    table = run("optim=precise model.activation=gelu model.depth=3 model.params=150 train.steps=150 seed=0,1,2")
    assert (table.test_rmse < 1.5 * table.train_rmse).all()


OWN_MODULES = """
import torch
from torch import nn

def one_layer(inputs, outputs, width, depth):
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))

def squashed(inputs, outputs, width, depth):
    return one_layer(inputs, outputs, width, depth).append(nn.Tanh())

class HeadFirst(nn.Module):
    def __init__(self, inputs, outputs, width, depth):
        super().__init__()
        self.head = nn.Parameter(torch.zeros(width, outputs))
        self.body = nn.Sequential(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh())

    def forward(self, x):
        return self.body(x) @ self.head
"""


@pytest.fixture
def own_modules(tmp_path, monkeypatch):
    (tmp_path / "solver_modules.py").write_text(OWN_MODULES)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("factory", "names", "is_shallow"),
    [("one_layer", ["2.weight", "2.bias"], True), ("squashed", [], False), ("HeadFirst", ["head"], False)],
)
def test_a_modules_linear_weights_are_found(own_modules, factory, names, is_shallow):
    net = with_module_info(Custom(2, 1, (5,), f"solver_modules.{factory}"))
    pack = pack_of([net], 80)
    problem = Problem(OneNetwork(TorchTrainer(pack, "cpu"), 0), net, pack.samples[0], pack.settings)
    is_linear = net.unpack(np.isin(np.arange(net.params), problem.linear))
    assert [name for name, part in is_linear.items() if part.any()] == names and problem.is_shallow == is_shallow


@pytest.mark.slow
def test_a_verdict_says_what_a_module_did_not_get(run, own_modules, tmp_path):
    sweep = "target=runge data.n_train=300 optim=precise model.depth=1 model.width=16 train.steps=150 seed=range(10)"
    run(f"{sweep} model=mlp,custom model.factory=solver_modules.one_layer workers=1", out=tmp_path / "out")
    (verdict,) = judge(panels(read_records(tmp_path / "out")[0], [])).verdicts
    assert verdict.outcome == "first" and 'only "relu, depth 1" had its units placed and moved' in verdict.why


@pytest.mark.parametrize("loss", ["mse", "logistic", "cross_entropy"])
def test_the_gauss_newton_matrix_is_the_hessian_in_the_output_layer(loss, monkeypatch):
    monkeypatch.setattr("uat.optim.solvers.problem._JACOBIAN_VALUES", 1)
    problem, w = problem_of(Architecture(2, 3, (4,), "tanh"), 300, loss=loss)
    last, curvature = slice(-15, None), problem.curvature(problem.predict(w))
    steps = 1e-6 * np.eye(len(w))[last]
    hessian = (
        np.array([problem.value_and_gradient(w + h)[1] - problem.value_and_gradient(w - h)[1] for h in steps]) / 2e-6
    )
    jacobian = problem.linearise(w)
    np.testing.assert_allclose(jacobian.gram(curvature)[last, last], hessian[:, last], atol=1e-8)
    np.testing.assert_allclose(jacobian.vjp(curvature.times(jacobian.jvp(w))), jacobian.gram(curvature) @ w, atol=1e-12)


@given(size=st.integers(1, 90), block=st.integers(3, 40), cores=st.integers(2, 4), one_shift=st.booleans())
def test_cholesky_in_blocks_is_numpys_on_any_number_of_cores(size, block, cores, one_shift):
    rng = np.random.default_rng(size)
    tall = rng.standard_normal((size + 5, size))
    matrix, shift = tall.T @ tall, 0.5 if one_shift else rng.random(size)
    upper_half = np.where(np.tri(size, k=-1), np.nan, matrix)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uat.optim.solvers.cholesky._FACTORISED_WHOLE", 0)
        patch.setattr("uat.optim.solvers.cholesky._SOLVED_AT_ONCE", 7)
        patch.setattr("uat.threads._BLOCK", block)
        alone = np.tril(cholesky(upper_half, shift))
        with using_cores(cores):
            assert np.array_equal(np.tril(cholesky(upper_half, shift)), alone)
            assert cholesky(upper_half, -1.01 * np.linalg.eigvalsh(matrix)[0]) is None
    np.testing.assert_allclose(alone, np.linalg.cholesky(matrix + np.eye(size) * shift), atol=1e-11)


@pytest.mark.parametrize("rows", [1100, 1500], ids=["over the rows", "over the weights"])
def test_the_number_of_cores_changes_no_bit_of_a_solver(run, monkeypatch, rows):
    threads = set()
    monkeypatch.setattr("uat.threads.run_in_threads", lambda w, n: threads.add(n) or run_in_threads(w, n))
    width = 40 if rows == 1100 else 31
    sweep = f"target=exp_sin optim=lm model.width={width} model.depth=2 data.n_train={rows} data.n_test=9 train.steps=2"
    alone, shared = (run(f"{sweep} workers={cores}").folder[0] for cores in (1, 3))
    assert 3 in threads and read_record(shared).curve.train[-1] < read_record(shared).curve.train[0] / 2
    for name, weights in saved_weights(alone).items():
        assert np.array_equal(weights, saved_weights(shared)[name])


def test_pending_updates_give_the_steps_of_broyden_without_them(monkeypatch):
    problem, w = problem_of(Architecture(2, 1, (6, 6), "tanh"), 100)
    ends = []
    for weights_a_vector in (1000, 5):
        monkeypatch.setattr("uat.optim.solvers.quasi_newton._WEIGHTS_A_PENDING_VECTOR", weights_a_vector)
        solver = Broyden.start(problem, w)
        for _ in range(12):
            assert solver.step(problem)
            solver = decode(encode(solver), Broyden)
        ends.append(solver)
    assert not ends[0].pending and ends[1].pending
    np.testing.assert_allclose(ends[1].w, ends[0].w, atol=1e-8)


@given(rows=st.integers(1, 60), size=st.integers(1, 40), panel=st.integers(1, 12), order=st.sampled_from("CF"))
def test_qr_in_panels_is_numpys_on_any_number_of_cores(rows, size, panel, order):
    rng = np.random.default_rng(size)
    matrix, shift = rng.standard_normal((rows, size)), 0.1 + rng.random(size)

    def factors():
        triangle = triangular_factor(matrix.copy(order))
        return triangle, shifted_triangle(triangle, shift)

    with pytest.MonkeyPatch.context() as patch:
        for name, value in ("_FACTORISED_WHOLE", 0), ("_PANEL", panel), ("_COLUMNS_A_THREAD", 5):
            patch.setattr(f"uat.models.qr.{name}", value)
        alone = factors()
        with using_cores(3):
            assert all(map(np.array_equal, factors(), alone))
    for ours, whole in zip(alone, (matrix, np.vstack([matrix, np.diag(shift**0.5)])), strict=True):
        np.testing.assert_allclose(np.abs(ours), np.abs(np.linalg.qr(whole, "r")), atol=1e-11)
