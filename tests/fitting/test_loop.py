import numpy as np
import pytest
import torch
from helpers import SMALL, choices, dataset_of, pack_of, saved_weights
from torch import nn

import uat
from uat.engines.choice import ENGINES
from uat.engines.numba.kernel import Kernel
from uat.models.architecture import Architecture
from uat.optim.schedules import SCHEDULES, factors
from uat.records.store import read_record

SCHEDULERS = {
    "constant": lambda optimizer: torch.optim.lr_scheduler.ConstantLR(optimizer, 1.0),
    "cosine": lambda optimizer: torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 100),
    "linear": lambda optimizer: torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, 100),
    "exponential": lambda optimizer: torch.optim.lr_scheduler.ExponentialLR(optimizer, 1e-3 ** (1 / 100)),
    "step": lambda optimizer: torch.optim.lr_scheduler.MultiStepLR(optimizer, [50, 75]),
}


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize(
    ("optim", "schedule", "batch", "target"),
    [("adam", schedule, None, "exp_sin") for schedule in SCHEDULES]
    + [("sgd", "cosine", None, "exp_sin"), ("adam", "constant", 16, "exp_sin"), ("sgd", "step", 33, "ball")],
)
def test_a_trial_matches_a_plain_torch_loop(run, backend, optim, schedule, batch, target):
    logistic = target == "ball"
    table = run(
        f"{SMALL} target={target} model.width=[7,5] model.activation=gelu dtype=float64 seed=3 backend={backend}",
        *(f"optim={optim}", f"optim.schedule={schedule}", "optim.lr=0.02", "optim.weight_decay=0.01"),
        *(
            "train.steps=0,100",
            f"train.batch_size={batch or 'null'}",
            f"train.loss={'logistic' if logistic else 'mse'}",
        ),
    ).set_index("steps")
    start, end = saved_weights(table.folder[0]), saved_weights(table.folder[100])
    names = [
        f"{layer}.{part}" for layer in ("hidden.0.linear", "hidden.1.linear", "output") for part in ("weight", "bias")
    ]
    model = nn.Sequential(nn.Linear(2, 7), nn.GELU(), nn.Linear(7, 5), nn.GELU(), nn.Linear(5, 1)).double()
    for parameter, name in zip(model.parameters(), names, strict=True):
        parameter.data = torch.tensor(start[name])
    data = dataset_of(table.folder[0])
    x, y = data.x[data.train], data.y[data.train]
    x, y = torch.tensor((x - x.mean(0)) / x.std(0)), torch.tensor(y if logistic else (y - y.mean()) / y.std())
    kind, more = (torch.optim.AdamW, {}) if optim == "adam" else (torch.optim.SGD, {"momentum": 0.9})
    optimizer = kind(model.parameters(), lr=0.02, weight_decay=0.01, **more)
    scheduler = SCHEDULERS[schedule](optimizer)
    order = np.concatenate([np.random.default_rng([3, 2, epoch]).permutation(70) for epoch in range(50)])
    for step in range(100):
        rows = order[step * batch : (step + 1) * batch] if batch else slice(None)
        optimizer.zero_grad()
        (nn.BCEWithLogitsLoss() if logistic else nn.MSELoss())(model(x[rows]), y[rows]).backward()
        optimizer.step()
        scheduler.step()
    for parameter, name in zip(model.parameters(), names, strict=True):
        assert np.abs(end[name] - start[name]).max() > 1e-4
        np.testing.assert_allclose(end[name], parameter.detach(), rtol=0, atol=1e-9)


def test_warmup_rises_to_the_schedule():
    rates = factors("cosine", 0.1, np.arange(100), 100)
    assert np.all(np.diff(rates[:11]) > 0) and rates[10] == 1 and np.all(np.diff(rates[10:]) < 0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("batch", ["null", "24"])
def test_a_trial_is_bit_identical_alone_in_a_sweep_reordered_and_beside_nan(run, dtype, batch):
    common = f"{SMALL} train.steps=300 train.batch_size={batch} dtype={dtype}"
    alone = run(f"{common} model.width=9 model.activation=gelu optim.lr=0.01 seed=1").iloc[0]
    others = [
        run(f"{common} model.width=4,9,30 model.activation=relu,gelu optim.lr=0.01,0.1 seed=0,1,2"),
        run(f"{common} seed=2,1 optim.lr=0.3,0.01 model.activation=gelu,swiglu model.width=17,9"),
        run(f"{common} model.width=9 model.activation=gelu optim.lr=1e300,0.01 seed=1"),
    ]
    assert sorted(others[-1].status) == ["diverged", "ok"]
    for table in others:
        twin = table.set_index("trial").loc[alone.trial]
        assert (twin.folder / "weights.safetensors").read_bytes() == (alone.folder / "weights.safetensors").read_bytes()
        assert twin.test_rmse == alone.test_rmse


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_early_stopping_is_per_trial_and_restores_the_best_weights(run, backend):
    table = run(
        "target=sine data.n_train=20 data.noise=0.3 model.width=40 optim.schedule=constant train.steps=600",
        *("optim.lr=0.01", "optim.weight_decay=0", "train.keep_best=false"),
        *("train.log_every=10", "train.patience=null,30,100", f"backend={backend}"),
    ).sort_values("steps")
    assert list(table.ended[:2]) == ["stopped_early"] * 2 and table.steps.iloc[2] == 600 > table.steps.iloc[1]
    for row in table.iloc[:2].itertuples():
        record = read_record(row.folder)
        curve, best = record.curve, int(np.argmin(record.curve.val))
        assert row.steps == curve.step[best] + record.settings["train.patience"]
        spread = saved_weights(row.folder)["scaling.scale"][-1]
        assert (row.val_rmse / spread) ** 2 == pytest.approx(curve.val[best], rel=1e-3)
    assert table.val_rmse.iloc[0] < table.val_rmse.iloc[2]


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_a_diverged_trial_is_marked_and_has_no_model(run, backend):
    table = run(f"{SMALL} optim=sgd optim.lr=0.01,50 train.steps=200 backend={backend}").set_index("lr")
    assert table.status.to_dict() == {0.01: "ok", 50: "diverged"}
    assert table.steps[50] < 200 and np.isnan(table.test_rmse[50]) and table.test_rmse[0.01] < 1
    with pytest.raises(uat.UatError, match="diverged"):
        uat.load(table.folder[50])


@pytest.mark.parametrize("optim", choices("optim"))
def test_every_optimiser_learns_a_line_and_a_class(run, optim):
    optim += " optim.lr=0.03" if optim in ("muon", "torch") else ""  # their steps are too slow for a search
    line = run(f"{SMALL} target=line model=linear_stack model.width=3 optim={optim}")
    assert line.test_rmse[0] < 1e-4
    # The classes are separable, so without a stop the solvers drive the logits to infinity.
    ball = run(f"target=ball train.loss=logistic train.patience=200 model.width=8 model.activation=tanh optim={optim}")
    assert ball.test_accuracy[0] > 0.96 and ball.test_log_loss[0] < 0.3


def test_a_pack_shares_one_copy_of_its_rows():
    pack = pack_of([Architecture(2, 1, (width,), "relu") for width in (3, 4, 5)], 10)
    assert len(pack.datasets) == 1 and np.shares_memory(pack.x, pack.datasets[0].x)


@pytest.mark.parametrize(
    "how",
    [
        "train.batch_size=16",
        "model=kan model.grid=20",
        "backend=torch train.batch_size=16",
        "backend=graph",
        "model=custom model.factory=own_activations.with_dropout",
    ],
)
def test_logging_points_change_no_weight(run, how):
    """The step after one starts from its gradients."""
    table = run(f"{SMALL} model.width=5 {how} optim.lr=0.01 train.steps=24 train.keep_best=false train.log_every=1,24")
    often, once = map(saved_weights, table.folder)
    assert all(np.array_equal(often[name], once[name]) for name in once)


def test_a_logging_point_costs_no_further_gradient(run, monkeypatch):
    gradients, evaluate = [], Kernel.evaluate

    def counting(kernel, active, weights, batch, losses, out, threads):
        gradients.append(len(active) if out.size else 0)
        evaluate(kernel, active, weights, batch, losses, out, threads)

    monkeypatch.setattr(Kernel, "evaluate", counting)
    run(f"{SMALL} optim.lr=0.01 train.steps=10 train.log_every=1")
    assert sum(gradients) == 11


def test_new_weights_need_new_gradients():
    trainer = ENGINES["kernel"].open(pack_of([Architecture(2, 1, (3,), "tanh")], 20), "cpu")
    trainer.gradients_at = 0
    trainer.set_weights(0, trainer.get_weights(0) + 1)
    trainer.run_steps(np.arange(1), 0, np.zeros((1, 1, len(trainer.pack.rule.coefficient_names))))
    assert trainer.gradients.any()
