import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, SMALL, command, dataset_of
from installed import install

import uat

PAGE = (ROOT / "docs" / "own-code.md").read_text()
MODELS = """
import numpy as np
import torch
from torch import nn

def mlp(i, o, w, *middle):
    return nn.Sequential(nn.Linear(i, w), *middle, nn.Tanh(), nn.Linear(w, o))
def noisy(i, o, w, d):
    return mlp(i, o, w, nn.BatchNorm1d(w), nn.Dropout(0.1))
def frozen(i, o, w, d):
    net = mlp(i, o, w)
    net[0].requires_grad_(False)
    return net
class Branching(nn.Module):
    def forward(self, z):
        return z if z.abs().max().item() < 1e9 else 0 * z
def branching(i, o, w, d):
    return mlp(i, o, w, Branching())
class Unregistered(nn.Linear):
    def forward(self, x):
        return super().forward(torch.cos(x @ self.directions + self.phases[0]))
def unregistered(i, o, w, d):
    net = Unregistered(w, o)
    net.directions, net.phases = torch.randn(i, w), [float(np.random.rand())]
    return net
def too_wide(i, o, w, d):
    return mlp(i, o + 1, w)
def broken(i, o, w, d):
    return 1 / (w - w)
def summed(z):
    return z.sum(1)
def late(z):
    if len(z) == 70:
        raise ValueError("seventy rows")
    return z.tanh()
def transposed(x):
    return x.T
def crashes(x):
    return x[:, 9]
"""
SIMULATOR = """
from pathlib import Path
import constants

def f(x):
    with Path("calls.txt").open("a") as log:
        log.writelines(f"{row.tolist()}\\n" for row in x)
    return constants.SLOPE * x.sum(axis=1)
"""


def write_examples(folder):
    for name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", PAGE, re.DOTALL):
        (folder / name).write_text(code)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_examples(tmp_path)
    Path("mine.py").write_text(MODELS)


def edit(name, old, new):
    """Within the same second and at the same length, which Python's own cache would miss."""
    path, before = Path(name), Path(name).stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.slow
def test_the_documented_examples_run_from_an_installed_wheel(tmp_path, tmp_path_factory):
    environment = install(tmp_path_factory)
    for block in re.findall(r"```bash\n(.*?)```", PAGE, re.DOTALL):
        subprocess.run(["bash", "-ec", block.replace("train -m", "train -m report=false")], env=environment, check=True)
    for name, count in (("snake", 4), ("fourier", 4), ("ideas", 4), ("pipe", 4)):
        table = pd.read_csv(f"{name}/results.csv")
        assert table.status.tolist() == ["ok"] * count and table.params.le(60).all()
        for row in table.itertuples():
            model = uat.load(Path(name, row.trial), trust=True)
            assert sum(part.numel() for part in model.parameters()) == row.params
            if name != "pipe":
                data = dataset_of(Path(name, row.trial))
                predicted = model(data.x[data.test])
                assert (predicted - torch.tensor(data.y[data.test])).square().mean().sqrt() == pytest.approx(
                    row.test_rmse, rel=1e-3
                )
                if "relu" not in row.trial and "gelu" not in row.trial:
                    exported = torch.export.load(uat.export(Path(name, row.trial), trust=True)).module()
                    torch.testing.assert_close(exported(torch.tensor(data.x[data.test])), predicted)
    assert table.test_relative_error_y1.min() < 0.01 and Path("snake.pt2").exists()


def test_learnable_parameters_are_counted_and_trained(run):
    table = run(
        f"{SMALL} model.activation=myact.Snake model.gated=false,true model.width=3 model.activation_args.frequency=2.0 train.steps=30"
    )
    assert table.params.tolist() == [9 + 12 + 4 + 6, 18 + 24 + 4 + 6]
    moved = (uat.load(table.folder[0], trust=True).core.hidden[1].activation.a - 2).abs()
    assert moved.min() > 1e-4 and moved.max() < 0.5


def test_torchs_own_activations_match_the_built_in_ones_and_need_no_trust(run):
    table = run(
        f"{SMALL} model.activation=tanh,torch.nn.Tanh model.init_gain=1.2 train.steps=50 dtype=float64 seed=0,1"
    )
    assert table.groupby("seed").test_rmse.std().max() < 1e-7  # a module starts from weights rounded to float32
    assert all(uat.load(folder) for folder in table.folder)


@pytest.mark.parametrize(("norm", "each"), [("none", 0), ("layer", 2), ("rms", 1)])
def test_residual_and_normalised_layers(norm, each):
    model, x = uat.MLP(3, 1, width=4, depth=2, activation="tanh", residual=True, norm=norm), torch.randn(5, 3)
    assert sum(part.numel() for part in model.parameters()) == 16 + 20 + 5 + 8 * each
    first, second = model.hidden
    h = first.norm(first.linear(x)).tanh()
    torch.testing.assert_close(model(x), model.output(h + second.norm(second.linear(h)).tanh()))


def test_thirty_residual_layers_train(run):
    table = run(
        "target=compositional model=mlp,linear model.depth=30 model.width=16 model.residual=true model.norm=layer model.activation=gelu train.steps=500"
    )
    errors = table.set_index("model").test_rmse
    assert errors["mlp"] < errors["linear"] / 5


def test_unusual_modules(run):
    sweep = f"{SMALL} target=sine model=custom model.factory=mine.noisy,mine.frozen,mine.branching model.width=8 optim=adam,lm seed=0,1"
    table = run(f"{sweep} train.steps=40 train.patience=30 train.log_every=5")
    assert sorted(table.status) == ["ok"] * 10 + ["skipped"] * 2 and "dropout" in table.reason.dropna().iloc[0]
    for row in table[table.status == "ok"].itertuples():
        data, model = dataset_of(row.folder), uat.load(row.folder, trust=True)
        assert np.sqrt(np.mean((model(data.x[data.val]).numpy() - data.y[data.val]) ** 2)) == pytest.approx(
            row.val_rmse, rel=1e-3
        )
        assert row.val_rmse < 0.65 and ("noisy" not in row.trial or model.core[1].num_batches_tracked > 0)
    again = run(
        f"{sweep} optim=adam train.steps=40 train.patience=30 train.log_every=5 model.factory=mine.noisy seed=1"
    )
    assert again.test_rmse[0] == table.set_index("trial").test_rmse[again.trial[0]]


def test_a_simulator_is_evaluated_once_for_each_point_until_it_changes(run):
    Path("sim.py").write_text(SIMULATOR)
    Path("constants.py").write_text("SLOPE = 2\n")
    sweep = f"{SMALL} target=python target.fn=sim.f target.domain=[[0,1],[2,3]] model.width=2,3,4 model.depth=1,2,3 seed=range(5) train.steps=5"

    def calls():
        return Path("calls.txt").read_text().splitlines()

    first = run(sweep)
    assert len(first) == 45 and len(calls()) == len(set(calls())) == 5 * 140
    assert run(f"{sweep} data.seed=3").trial.isin(first.trial).sum() == 9
    assert len(set(calls())) == 5 * 140 == len(calls()) - 9  # nine were checked again
    edit("constants.py", "2", "7")
    changed = run(f"{sweep} data.seed=0")
    data = dataset_of(changed.folder[0])
    assert len(calls()) == 6 * 140 + 2 * 9 and not changed.trial.isin(first.trial).any()
    np.testing.assert_allclose(data.y[:, 0], 7 * data.x.sum(axis=1))
    Path("sim.py").unlink()
    assert uat.load(first.folder[0]) and "Pass --trust" in uat.inspect(first.folder[0]).read_text()


def test_an_edited_activation_is_a_new_trial_and_cannot_stand_in_for_the_old(run, tmp_path):
    sweep = f"{SMALL} model.activation=myact.Snake train.steps=5"
    before = run(sweep, out=tmp_path / "out").iloc[0]
    edit("myact.py", "sin", "cos")
    after = run(sweep, out=tmp_path / "out").iloc[0]
    assert before.trial != after.trial and before.test_rmse != after.test_rmse
    with pytest.raises(uat.UatError, match="has changed since"):
        uat.load(before.folder, trust=True)


def test_a_shared_helper_elsewhere_on_the_path_and_a_notebooks_globals_count_as_code(run, tmp_path, monkeypatch):
    (elsewhere := tmp_path.parent / f"{tmp_path.name}-library").mkdir()
    (elsewhere / "physics.py").write_text("K = 1\n")
    sys.path.append(str(elsewhere))
    for name in ("first", "second"):
        Path(f"{name}.py").write_text("from physics import K\ndef f(x):\n    return K * x**2\n")
    notebook = vars(sys.modules["__main__"])
    monkeypatch.setitem(notebook, "cell_factor", 1)
    monkeypatch.setitem(notebook, "cell", eval("lambda x: cell_factor * x**2", notebook))
    sweep = f"{SMALL} target=python target.fn=first.f,second.f,__main__.cell target.domain=[0,1] model=linear"
    before = run(sweep).test_rmse
    edit(elsewhere / "physics.py", "1", "9")
    notebook["cell_factor"] = 9
    np.testing.assert_allclose(run(sweep).test_rmse, 9 * before)


def test_a_simulator_that_is_only_mostly_binary_is_no_class(run):
    Path("rare.py").write_text("def f(x):\n    return 5.0 * (x > 0.99)\n")
    with pytest.raises(uat.UatError, match="zeros and ones"):
        run("target=python target.fn=rare.f target.domain=[0,1] model=linear train.loss=logistic")


def test_nothing_is_imported_without_trust(run, tmp_path):
    folder = run(f"{SMALL} model.activation=myact.Snake train.steps=1").folder[0]
    Path("myact.py").write_text("open('ran.txt', 'w')")
    with pytest.raises(uat.UatError, match="--trust"):
        uat.load(folder)
    result = command("inspect", folder, cwd=tmp_path)
    assert result.returncode == 2 and "--trust" in result.stderr and not Path("ran.txt").exists()


def test_logs_are_sampled_and_fitted_and_errors_are_in_own_units(run):
    row = run(
        "target=formula target.expr=3*x0^2/x1 target.domain=[[1e-3,1e3],[1,9]] data.log=[x0,x1,y] model=linear"
    ).iloc[0]
    model, x = uat.load(row.folder), np.exp(dataset_of(row.folder).x)
    assert (
        np.mean(x[:, 0] < 1) == pytest.approx(0.5, abs=0.03)
        and row.test_max_relative_error < 1e-12 < row.test_max_error
    )
    np.testing.assert_allclose(model.coefficients, [np.log(3), 2, -1])
    np.testing.assert_allclose(model(x)[:, 0], 3 * x[:, 0] ** 2 / x[:, 1])
    scope = {}
    exec(uat.export(row.folder, "formula").read_text(), scope)
    assert scope["predict"](2, 4) == pytest.approx(3) and "log(x0)" in uat.inspect(row.folder).read_text()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=custom model.factory=mine.broken", r'(?s)mine.py", line \d+, in broken.*ZeroDivisionError'),
        ("model=custom model.factory=mine.too_wide", r"Expected shape \(7, 1\) back, received \(7, 2\)"),
        ("model.activation=mine.summed", r"Expected shape \(3, 32\) back, received \(3,\)"),
        ("model.activation=myact.Snak", "Did you mean 'Snake'"),
        ("model.activation=absent.Snake", "no module 'absent'"),
        ("model.activation=myact.Snake model.activation_args={speed:1}", "speed"),
        (
            "target=python target.fn=mine.transposed target.domain=[[0,1],[0,1]]",
            r"\(17, outputs\) back, received \(2, 17\)",
        ),
        ("target=python target.fn=mine.crashes target.domain=[0,1]", r"(?s)x\[:, 9\].*IndexError"),
        ("data.log=x0", "above 0"),
        ("data.log=z", "no numeric input or output"),
    ],
)
def test_mistakes_are_shown_before_training(run, tmp_path, overrides, message):
    with pytest.raises(uat.UatError, match=message) as caught:
        run(overrides, out=tmp_path / "out")
    assert "src/uat" not in str(caught.value) and not (tmp_path / "out").exists()


def test_a_trial_that_raises_fails_alone(tmp_path):
    arguments = (
        "train",
        "-m",
        *SMALL.split(),
        "model.activation=mine.late,relu",
        "seed=0,1",
        "train.steps=5",
        "backend=torch",
        "hydra.sweep.dir=out",
    )
    result = command(*arguments, "report=false", cwd=tmp_path)
    table = pd.read_csv("out/results.csv")
    assert result.returncode == 1 and sorted(table.status) == ["failed", "failed", "ok", "ok"]
    assert 'raise ValueError("seventy rows")' in result.stderr and result.stdout.count("failed: ") == 2
    assert "in late" in Path("out", table.trial[table.status == "failed"].iloc[0], "error.txt").read_text()


def test_random_values_that_are_no_parameters_follow_the_seed(run):
    sweep = f"{SMALL} model=custom model.factory=mine.unregistered model.width=5 train.steps=5 dtype=float64"
    table = run(f"{sweep} seed=0,1")
    first, second = (uat.load(folder, trust=True) for folder in table.folder)
    assert not torch.equal(first.core.directions, second.core.directions) and first.core.phases != second.core.phases
    data = dataset_of(table.folder[1])
    errors = second(data.x[data.test]).numpy() - data.y[data.test]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(table.test_rmse[1])
    assert run(f"{sweep} seed=1").test_rmse[0] == table.test_rmse[1]
