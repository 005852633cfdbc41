"""A stored result is reused only while uat's code and the user's would give it again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, command

import uat

QUICK = f"target=runge {SMALL} model.width=4 train.steps=5"
READS_A_FILE = """
import torch
from torch import nn

K = float(open("k.txt").read())

def unit(z):
    return torch.sin(K * z)

def net(inputs, outputs, width, depth):
    return nn.Sequential(nn.Linear(inputs, width), nn.LeakyReLU(K), nn.Linear(width, outputs))

class StartsAtZero(nn.Module):
    def __init__(self):
        super().__init__()
        self.a = nn.Parameter(torch.zeros(()))

    def forward(self, z):
        return z.tanh() + self.a * torch.sin(K * z)

def dropping(inputs, outputs, width, depth):
    return nn.Sequential(nn.Linear(inputs, width), nn.Dropout(K), nn.Linear(width, outputs))

def loss(predictions, targets):
    return (predictions - K * targets) ** 2

class Descent(torch.optim.SGD):
    def __init__(self, params, lr):
        super().__init__(params, lr=lr, momentum=K)

def sampler(rng, rows, inputs):
    return K * rng.uniform(-1, 1, (rows, inputs))
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_revision_renames_only_the_trials_that_it_affects_and_keeps_them_apart(run, monkeypatch):
    sweep, out = f"{QUICK} optim=adam,lm seed=0,1", Path("out")
    with monkeypatch.context() as before_the_fix:
        before_the_fix.setattr("uat.sweep.trials.revisions._AFFECTS", {})
        old = run(sweep, out=out)
    new = run(sweep, out=out)
    assert set(new.trial[new.optim == "adam"]) == set(old.trial[old.optim == "adam"])
    assert len(list(out.glob("*-lm-*"))) == 4
    assert all(uat.load(folder) for folder in old.folder)
    assert command("report", out, cwd=".").returncode == 0
    assert list(pd.read_csv(out / "tables" / "architectures.csv").seeds) == [2, 2, 2]


@pytest.mark.parametrize(
    "overrides",
    [
        "model.activation=reader.unit",
        "model=custom model.factory=reader.net",
        "model.activation=reader.StartsAtZero",
        "model=custom model.factory=reader.dropping",
        "train.loss=reader.loss",
        "optim=torch optim.cls=reader.Descent",
        "data.sampling=reader.sampler",
    ],
)
def test_code_is_known_by_what_it_computes(run, overrides):
    Path("reader.py").write_text(READS_A_FILE)

    def fitted(k):
        Path("k.txt").write_text(k)
        table = run(f"{QUICK} optim.lr=0.01 {overrides}", out=Path("out"))
        return dict(zip(table.trial, table.test_rmse, strict=True))

    first, second, third = fitted("0.3"), fitted("0.9"), fitted("0.30")
    (new,) = second.keys() - first.keys()
    assert second[new] not in first.values()
    assert third.keys() <= first.keys() | {new}


@pytest.mark.parametrize(
    ("state", "count"),
    [("calls = 0", "global calls; calls += 1; so_far = calls"), ("seen = []", "seen.append(0); so_far = len(seen)")],
)
def test_an_activation_that_changes_a_global_trains_in_torch(run, state, count):
    Path("warm.py").write_text(f"{state}\ndef f(z):\n    {count}\n    return z.relu() if so_far > 150 else z\n")
    table = run("target=runge model.width=8 train.steps=500 optim.lr=0.01 model.activation=warm.f workers=1")
    line = run("target=runge model=linear")
    assert table.test_rmse[0] < line.test_rmse[0] / 3


@pytest.mark.parametrize(
    ("in_init", "in_forward", "message"),
    [
        ("self.a.register_hook(lambda gradient: 0 * gradient)", "pass", "gradient hook"),
        ("pass", "with torch.no_grad(): self.a.clamp_(0, 1)", "writes to its parameter"),
    ],
)
def test_what_no_engine_would_honour_is_refused(run, in_init, in_forward, message):
    Path("unit.py").write_text(
        "import torch\nclass Unit(torch.nn.Module):\n"
        "    def __init__(self, width):\n        super().__init__()\n"
        f"        self.a = torch.nn.Parameter(torch.ones(width))\n        {in_init}\n"
        f"    def forward(self, z):\n        {in_forward}\n        return torch.tanh(self.a * z)\n"
    )
    with pytest.raises(uat.UatError, match=message):
        run(f"{QUICK} model.activation=unit.Unit")


@pytest.mark.parametrize(("init", "variance"), [("he", 1), ("lecun", 1), ("orthogonal", 1), ("torch", 1 / 3)])
def test_the_gain_sets_the_variance_of_the_hidden_weights(run, init, variance):
    table = run(f"target=runge {SMALL} model.width=200 train.steps=0 model.init={init} model.init_gain=0.7")
    weight = uat.load(table.folder[0]).state_dict()
    hidden = next(tensor for name, tensor in weight.items() if name.endswith("hidden.1.linear.weight"))
    assert 200 * hidden.var().item() == pytest.approx(0.7**2 * variance, rel=0.03)


def test_a_trial_that_is_worse_than_a_constant_says_so():
    sweep = f"target=runge {SMALL} model.init=he model.init_gain=4 optim.lr=0.01 train.steps=0,300 seed=0,1"
    printed = command("train", "-m", *sweep.split(), "hydra.sweep.dir=out", cwd=".")
    table = pd.read_csv("out/results.csv")
    is_worse = table.train_rmse > 0.4  # Runge's function has a standard deviation of 0.28
    assert list(is_worse) == list(table["train.steps"] == 0)
    assert list(table.reason.fillna("").str.contains("worse than a constant")) == list(is_worse)
    assert "worse than a constant" in printed.stderr
    assert "worse than a constant" in Path("out/report.html").read_text()


def test_trees_on_many_classes_beat_guessing():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(1500, 3))
    y = np.digitize(x[:, 0] - x[:, 2] + 0.3 * rng.normal(size=1500), np.linspace(-3, 3, 9))
    overrides = ["model=boosted_trees", "model.trees=2,7,30", "train.loss=cross_entropy", "report=false"]
    assert (uat.run(overrides, "out", data=(x, y)).test_log_loss < np.log(10)).all()


def test_an_activation_that_counts_its_training_steps_is_trained_in_training_mode(run):
    Path("annealed.py").write_text(
        "import torch\nsteps = [0]\nclass Unit(torch.nn.Module):\n    def forward(self, z):\n"
        "        steps[0] += self.training\n        return z.relu() if steps[0] > 150 else z\n"
    )
    table = run("target=runge model.width=8 train.steps=500 optim.lr=0.01 model.activation=annealed.Unit workers=1")
    assert table.test_rmse[0] < run("target=runge model=linear").test_rmse[0] / 3
