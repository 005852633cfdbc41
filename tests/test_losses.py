import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import torch
from helpers import SMALL, dataset_of, saved_weights, torch_loss
from hypothesis import given
from hypothesis import strategies as st

import uat
from uat.losses import LOSSES

OWN = """
import torch

def mean_square(predictions, targets):
    return (predictions - targets).square().mean()
def below_zero(predictions, targets):
    return (predictions - targets).square() - 5
def a_number(predictions, targets):
    return 1.0
"""


@pytest.mark.parametrize("name", LOSSES)
@given(st.integers(0, 999), st.sampled_from([1e-3, 1.0, 50.0]))
def test_every_loss_matches_torchs_own(name, seed, spread):
    loss, rng = LOSSES[name], np.random.default_rng(seed)
    raw = torch.tensor(spread * rng.standard_normal((9, 3)), requires_grad=True)
    targets = np.eye(3)[rng.integers(3, size=9)] if loss.classifies else rng.standard_normal((9, 3))
    wanted, count = torch_loss(name)(raw, torch.tensor(targets)), 9 * loss.terms_per_row(3)
    wanted.backward()
    assert loss.terms(raw, torch.tensor(targets)).sum().item() / count == pytest.approx(wanted.item())
    if loss.formula:
        terms, slopes = loss.terms_and_slopes(raw.detach().numpy(), targets)
        assert terms.sum() / count == pytest.approx(wanted.item())
        np.testing.assert_allclose(slopes / count, raw.grad, atol=1e-15)


def corrupted_sine(folder, seed=0):
    """A tenth of the training outputs are replaced by noise that is 14 times as wide as the function."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, 1500)
    y = np.sin(np.pi * x)
    y[:100] = rng.normal(0, 10, 100)
    frame = pd.DataFrame({"x": x, "y": y})
    frame[:1000].to_csv(folder / "train.csv", index=False)
    frame[1000:].to_csv(folder / "clean.csv", index=False)
    return f"target=table target.path={folder}/train.csv target.test_path={folder}/clean.csv target.y=y"


@pytest.mark.parametrize(
    "model", ["model=mlp", "model.width=6 model.activation=tanh optim=lm train.steps=50", "model=spline"]
)
def test_huber_is_at_least_three_times_nearer_the_clean_function(run, tmp_path, model):
    the_loss_alone = "optim.weight_decay=0 train.keep_best=false" if "optim=" in model else ""
    table = run(f"{corrupted_sine(tmp_path)} {model} {the_loss_alone} train.loss=mse,huber seed=0,1,2")
    errors = table.groupby("train.loss").test_rmse.median()
    assert errors["mse"] > 3 * errors["huber"]


def test_a_linear_model_minimises_the_huber_loss(run, tmp_path):
    folder = run(f"{corrupted_sine(tmp_path)} model=linear train.loss=huber model.weight_decay=0.1").folder[0]
    data, saved = dataset_of(folder), saved_weights(folder)
    x, y = ((np.c_[data.x, data.y][data.train] - saved["scaling.shift"]) / saved["scaling.scale"]).T
    assert saved["scaling.scale"][1] < 1.5 < data.y[data.train].std()  # the outliers do not set the scale

    def objective(w):
        return scipy.special.huber(1.0, w[0] + w[1] * x - y).mean() + 0.05 * w[1] ** 2

    np.testing.assert_allclose(saved["weights"][:, 0], scipy.optimize.minimize(objective, [0, 0]).x, atol=1e-4)


def test_a_method_that_cannot_take_a_loss_is_skipped_with_the_reason(run):
    table = run(f"{SMALL} train.loss=l1 model=mlp,polynomial,boosted_trees optim=lbfgs,precise train.steps=3")
    assert sorted(table.status) == ["ok", "ok", "skipped", "skipped"]
    assert sorted("curvature" in reason for reason in table.reason.dropna()) == [False, True]


def test_the_users_own_loss(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own.py").write_text(OWN)
    sweep = f"{SMALL} model.width=4 model.activation=tanh seed=0,1 train.steps=15 dtype=float64 optim=adam,lbfgs optim.lr=0.01"
    table = run(f"{sweep} train.loss=mse,own.mean_square,own.below_zero,torch.nn.MSELoss")
    assert len(table) == 16 and table.groupby(["optim", "seed"]).test_rmse.std().max() < 1e-6
    assert all(uat.load(folder) for folder in table.folder)  # predicting needs no loss, and so no trust
    Path("own.py").write_text(OWN.replace("- 5", "- 6"))
    assert not run(f"{sweep} train.loss=own.below_zero").trial.isin(table.trial).any()
    with pytest.raises(uat.UatError, match="must return a tensor"):
        run("train.loss=own.a_number")
    with pytest.raises(uat.UatError, match="Did you mean 'huber'"):
        run("train.loss=hubber")
