import re
import subprocess
import sys

import pandas as pd
import pytest
from helpers import ROOT, SMALL, command

from uat.records.record import hash_of

QUICK = [*SMALL.split(), "train.steps=20", "device=cpu"]


def test_a_sweep_shows_its_progress_its_best_and_its_files(tmp_path):
    result = command("train", "-m", *QUICK, "model.depth=1,2", "model.params=30,60", "seed=0,1", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    (folder,) = (tmp_path / "outputs").iterdir()
    assert "left" in result.stderr and "8 of 8 done" in result.stderr
    assert re.search(r"relu, depth \d, width \d+", result.stdout) and folder.name in result.stdout.splitlines()[-1]
    assert (tmp_path / re.search(r"Plot: +(.*)", result.stdout)[1]).read_bytes().startswith(b"\x89PNG")
    for trial in pd.read_csv(folder / "results.csv").trial:
        names = {path.name for path in (folder / trial).rglob("*") if path.is_file()}
        assert names == {
            "config.yaml",
            "overrides.yaml",
            "record.json",
            "weights.safetensors",
            "events.out.tfevents.0.uat",
        }


def test_one_trial_with_a_formula_and_a_folder_as_typed(tmp_path):
    arguments = [
        *QUICK,
        "target=formula",
        "target.expr=sin(x)^2",
        "hydra.sweep.dir=données (1)",
        "report=false",
    ]
    subprocess.run([sys.executable, ROOT / "scripts" / "train.py", *arguments], cwd=tmp_path, check=True)
    assert pd.read_csv(tmp_path / "données (1)" / "results.csv").status.tolist() == ["ok"]


@pytest.mark.parametrize(
    "plugins", ["hydra/launcher=basic hydra/sweeper=basic", "hydra/launcher=basic", "hydra/sweeper=basic"]
)
def test_hydras_own_launcher_and_sweeper_give_the_same_trials(run, tmp_path, plugins):
    sweep = [*QUICK, "optim=adam,sgd", "optim.momentum=0.1,0.2", "report=false", "progress=false"]
    result = command("train", "-m", *sweep, *plugins.split(), "hydra.sweep.dir=out", cwd=tmp_path)
    assert result.returncode == 0 and "3 trials" in result.stdout, result.stderr
    fused, theirs = (
        run(" ".join(sweep)),
        pd.read_csv(tmp_path / "out" / "results.csv"),
    )
    assert list(map(hash_of, theirs.trial)) == list(map(hash_of, fused.trial))
    assert theirs.test_rmse.tolist() == pytest.approx(fused.test_rmse.tolist(), rel=1e-14)


def test_it_is_an_ordinary_hydra_app(tmp_path):
    (tmp_path / "mine" / "target").mkdir(parents=True)
    (tmp_path / "mine" / "target" / "wave.yaml").write_text("name: formula\nexpr: cos(9*x)\n")
    assert "model.params" in command("train", "--help", cwd=tmp_path).stdout
    assert (
        "expr: cos(9*x)" in command("train", "--config-dir", "mine", "--cfg", "job", "target=wave", cwd=tmp_path).stdout
    )
    result = command("train", "--config-dir", "mine", "-m", "target=wave,runge", *QUICK, "report=false", cwd=tmp_path)
    assert "2 trials: 2 ok" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train model.width=0", "model.width=0"),
        ("train model.widht=3", "'model.width'"),
        ("train -m optim.lrr=1,2", "'optim.lr'"),
        ("train model.width=3,4", "add -m"),
        ("train -m target=formula target.expr=log(x)", "not finite"),
        ("train device=cuda:77", "CUDA GPU"),
        ("train model=0", "Unknown model '0'"),
        ("train -m optim=adam,null", "Unknown optim 'null'"),
        ("trian", "Did you mean 'train'"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, arguments, message):
    result = command(*arguments.split(), cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr and len(result.stderr.splitlines()) == 1
    assert not list(tmp_path.glob("outputs/*"))


def test_another_hydra_app_finds_the_plugins_and_loads_nothing_heavy():
    code = "import sys, hydra.core.plugins as p; p.Plugins.instance(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert {"uat.config.sweeper", "uat.config.launcher"} <= loaded
    assert not loaded & {"uat.settings", "torch", "numba"}
