"""What Hydra does around each job holds in a fused sweep, or is refused."""

import os
from pathlib import Path

import pandas as pd
import pytest
from helpers import SMALL, command

import uat

SWEEP = ["train", "-m", *SMALL.split(), "report=false", "progress=false", "device=cpu", "hydra.sweep.dir=out"]
CODE = """
import os, torch
from hydra.experimental.callback import Callback

def simulator(x):
    open("scratch.txt", "w")
    return float(os.environ.get("GAIN", 1)) * x

def activation(z):
    assert os.environ["GAIN"] == "7" and os.getcwd().endswith("out")
    return z.tanh()

class Log(Callback):
    def on_job_start(self, config, **_):
        print("start", config.hydra.job.num, config.seed)

    def on_job_end(self, config, job_return, **_):
        print("end", config.hydra.job.num, job_return.cfg.seed, job_return.status.name, job_return.return_value)
"""


def train(tmp_path, *overrides, **options):
    (tmp_path / "mine.py").write_text(CODE)
    return command(*SWEEP, *overrides, cwd=tmp_path, **options)


def test_the_environment_and_the_folder_reach_the_simulator_and_the_workers(tmp_path):
    overrides = "target=python target.fn=mine.simulator target.domain=[0,1] model=linear,mlp model.width=3,4"
    habits = "+hydra.job.env_set.GAIN=7 hydra.job.chdir=true"
    result = train(tmp_path, *overrides.split(), *habits.split(), "model.activation=mine.activation", "train.steps=500")
    assert "3 trials: 3 ok" in result.stdout, result.stderr
    assert uat.load(next(tmp_path.glob("out/*linear*"))).coefficients[1] == pytest.approx(7)
    assert (tmp_path / "out" / "scratch.txt").exists() and not (tmp_path / "scratch.txt").exists()


@pytest.mark.parametrize("mode", [[], ["-m"], ["-m", "hydra/launcher=basic"]])
def test_paths_stay_as_typed_under_chdir(tmp_path, mode):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{row},{2 * row}\n" for row in range(8)))
    table = "target=table target.path=t.csv target.y=y model=linear hydra.job.chdir=true report=false"
    result = command("train", *mode, *table.split(), cwd=tmp_path)
    assert result.returncode == 0 and "8 rows used" in result.stderr, result.stderr


def test_callbacks_hear_of_every_job(tmp_path):
    callback = "+hydra.callbacks.log._target_=mine.Log"
    result = train(tmp_path, "model=linear", "seed=4,5", callback, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    lines = [line.split() for line in result.stdout.splitlines()[:4]]
    assert [" ".join(line[:4]) for line in lines] == [
        "start 0 4",
        "start 1 5",
        "end 0 4 COMPLETED",
        "end 1 5 COMPLETED",
    ]
    errors = pd.read_csv(tmp_path / "out" / "results.csv").val_rmse
    assert [float(line[4]) for line in lines[2:]] == pytest.approx(errors.tolist())


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("+hydra.job.env_set.GAIN=${seed}", "may differ by job"),
        ("hydra.sweep.subdir=${hydra.job.num}", "hydra.sweep.subdir"),
        ("hydra/job_logging=default", "job_logging"),
        ("target=runge,special", "hydra.job.env_set is set for some jobs only"),
    ],
)
def test_what_a_fused_sweep_cannot_honour_is_refused(tmp_path, override, message):
    (tmp_path / "conf" / "target").mkdir(parents=True)
    (tmp_path / "conf" / "target" / "special.yaml").write_text("# @package _global_\nhydra: {job: {env_set: {A: b}}}")
    result = train(tmp_path, "--config-dir", "conf", "seed=0,1", override)
    assert result.returncode == 2 and message in result.stderr and not (tmp_path / "out").exists()


def test_info_and_cfg_describe_the_first_job(tmp_path):
    assert "width: 3\n" in train(tmp_path, "model.width=3,4", "--cfg", "job").stdout
    assert "Defaults List" in command("train", "--info", "-m", "seed=0,1", cwd=tmp_path).stdout
    assert "Config search path" in train(tmp_path, "--info", "searchpath").stdout


def test_a_dictionary_adds_to_the_chosen_target(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, slope in (("a", 1), ("b", 2), ("c", 3)):
        Path(f"{name}.csv").write_text("x,y\n" + "".join(f"{row + slope / 4},{slope * row}\n" for row in range(8)))
    pairs = "target={path:a.csv,test_path:b.csv},{path:a.csv,test_path:c.csv}"
    table = run(f"target=table {pairs} target.y=y model=linear report=true", out=tmp_path / "out")
    assert table["target.test_path"].tolist() == ["b.csv", "c.csv"]
    page = Path("out/report.html").read_text()
    assert "<h2>a, tested on b.csv</h2>" in page and "<h2>a, tested on c.csv</h2>" in page


@pytest.mark.parametrize("place", ["file://lib/shelf", "pkg://shelf"])
def test_a_study_on_the_search_path(tmp_path, place):
    (tmp_path / "lib" / "shelf" / "study").mkdir(parents=True)
    (tmp_path / "lib" / "shelf" / "__init__.py").touch()
    (tmp_path / "lib" / "shelf" / "study" / "mine.yaml").write_text("claim: c\ngrids: [model=linear]\n")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "lib")}
    assert "1 trial: 1 ok" in train(tmp_path, "study=mine", f"hydra.searchpath=[{place}]", env=environment).stdout


def test_a_sweep_in_which_every_trial_diverged_exits_non_zero(tmp_path):
    assert train(tmp_path, "optim=sgd", "train.steps=20", "optim.lr=1e6,1e7").returncode == 1
    assert train(tmp_path, "optim=sgd", "train.steps=20", "optim.lr=1e6,1e-3").returncode == 0
