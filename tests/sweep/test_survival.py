import os
import re
import resource
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import kill_test
import pandas as pd
import psutil
import pytest
from helpers import SMALL, choices, command, wait_for

import uat
from uat.fitting.loop import Training
from uat.records.checkpoint import read_checkpoint
from uat.sweep import memory
from uat.sweep.packs import _PackRun

QUICK = f"{SMALL} train.steps=20"
TROUBLE = """
import os, signal, torch

def raises(z):
    if len(z) == 70:
        raise ValueError("no good")
    return z.tanh()

def crashes(z):
    z = z if z.sum().isfinite() else 0 * z  # which cannot be traced, so that workers run this
    if len(z) == 70:
        os.kill(os.getpid(), signal.SIGKILL)
    return z.tanh()
"""


def launch(tmp_path, overrides, **options):
    arguments = [sys.executable, "-m", "uat", "train", "-m", *overrides.split(), "report=false", "device=cpu"]
    return subprocess.Popen(
        arguments, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


@pytest.mark.parametrize("optimiser", ["adam", pytest.param("precise", marks=pytest.mark.slow)])
def test_sigkill_at_random_moments_changes_nothing(optimiser):
    kill_test.check(kill_test.SWEEPS[optimiser], kills=4)


def interrupt_at(monkeypatch, step):
    """Press Ctrl-C, with the loop taking seven steps at a time."""
    advance = Training.advance

    def pressing(self, most):
        if step <= self.step < step + 7 and not pressed:
            pressed.append(signal.raise_signal(signal.SIGINT))
        return advance(self, 7)

    pressed = []
    monkeypatch.setattr(Training, "advance", pressing)


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("optim", choices("optim"))
def test_every_optimiser_resumes_from_its_checkpoint(run, tmp_path, monkeypatch, optim, backend):
    sweep = f"{SMALL} optim={optim} backend={backend} model.width=5 model.activation=gelu train.steps=30 train.log_every=10 train.patience=30"
    run(sweep, out=tmp_path / "whole")
    interrupt_at(monkeypatch, 10)
    with pytest.raises(KeyboardInterrupt):
        run(sweep, out=tmp_path / "cut")
    assert [read_checkpoint(path.parent).step for path in tmp_path.glob("cut/*/checkpoint.msgpack")] == [17]
    run(sweep, out=tmp_path / "cut")
    assert kill_test.contents(tmp_path / "cut") == kill_test.contents(tmp_path / "whole")


@pytest.mark.parametrize(
    ("number", "workers"), [(signal.SIGINT, 2), (signal.SIGTERM, 2), (signal.SIGTERM, 1), (signal.SIGHUP, 2)]
)
def test_a_signal_checkpoints_at_once_and_prints_how_to_resume(tmp_path, number, workers):
    process = launch(tmp_path, f"model.width=64,65 train.steps=100000000 workers={workers}", start_new_session=True)
    wait_for(lambda: len(list(tmp_path.glob("outputs/*/*/events*"))) == workers)
    family = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, number)
    errors = process.communicate(timeout=30)[1]
    (folder,) = (tmp_path / "outputs").iterdir()
    assert process.returncode == 128 + number and "Traceback" not in errors
    assert len(list(folder.glob("*/checkpoint.msgpack"))) == workers and not psutil.wait_procs(family, 10)[1]
    assert shlex.split(errors.splitlines()[-1])[-2:] == ["device=cpu", f"hydra.sweep.dir=outputs/{folder.name}"]


def test_damaged_files_are_named_and_redone(run, tmp_path, monkeypatch, capsys):
    sweep = f"{QUICK} seed=0,1,2,3"
    first, second, third, _ = run(sweep, out=tmp_path).folder
    wanted = kill_test.contents(tmp_path)
    (first / "record.json").write_text('{"format": 1, "tri')
    (second / "weights.safetensors").write_bytes((second / "weights.safetensors").read_bytes()[:-1] + b"x")
    (third / "record.json").rename(third / "checkpoint.msgpack")
    run(sweep, out=tmp_path)
    errors = capsys.readouterr().err
    assert all(
        str(path) in errors
        for path in (first / "record.json", second / "weights.safetensors", third / "checkpoint.msgpack")
    )
    assert kill_test.contents(tmp_path) == wanted


def test_a_write_that_fails_leaves_earlier_results_whole(run, tmp_path):
    run(f"{QUICK} model.width=4", out=tmp_path / "out")
    before = kill_test.contents(tmp_path / "out")
    sweep = f"{QUICK} model.width=4,400 hydra.sweep.dir=out"
    process = launch(tmp_path, sweep, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)))
    errors = process.communicate()[1]
    assert process.returncode == 2 and "The disk is full" in errors and "Traceback" not in errors
    assert kill_test.contents(tmp_path / "out") == before and not list(tmp_path.rglob("*.tmp"))
    assert "2 trials: 2 ok" in launch(tmp_path, sweep).communicate()[0]


def test_a_disk_that_is_really_full(tmp_path):
    script = f"mount -t tmpfs -o size=400k none out || exit 77; {sys.executable} -m uat train -m {QUICK} 'seed=range(40)' hydra.sweep.dir=out; cp -r out copy"
    (tmp_path / "out").mkdir()
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs to mount a small file system")
    result = subprocess.run(["unshare", "-rm", "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    if result.returncode == 77:
        pytest.skip("needs to mount a small file system")
    assert "The disk is full (No space left on device)" in result.stderr and "Traceback" not in result.stderr
    finished = list(tmp_path.glob("copy/*/record.json"))
    assert finished and all(uat.load(path.parent) for path in finished)


def test_two_processes_on_one_folder_and_two_in_one_second(run, tmp_path):
    sweep = "model.width=16,24 seed=0,1,2 train.steps=1000"
    processes = [
        launch(tmp_path, f"{sweep} {where}") for where in ("hydra.sweep.dir=out", "hydra.sweep.dir=out", "", "")
    ]
    assert all("6 trials: 6 ok" in process.communicate()[0] for process in processes)
    first, _ = (tmp_path / "outputs").iterdir()
    assert (
        kill_test.contents(tmp_path / "out") == kill_test.contents(first)
        and len(pd.read_csv(tmp_path / "out/results.csv")) == 6
    )


def test_a_trial_that_kills_its_worker_fails_alone(tmp_path):
    (tmp_path / "trouble.py").write_text(TROUBLE)
    process = launch(
        tmp_path,
        f"{SMALL} train.steps=3000 optim.lr=0.01 model.activation=trouble.crashes,relu,tanh workers=2 hydra.sweep.dir=out",
    )
    output, errors = process.communicate()
    assert process.returncode == 1 and "2 ok, 1 failed" in output and "Its process died" in errors


def test_fail_fast_stops_at_the_first_failure_and_a_rerun_tries_again(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("trouble.py").write_text(TROUBLE)
    sweep = f"{QUICK} model.activation=trouble.raises backend=torch model.width=3,4,5 workers=1"
    assert run(f"{sweep} fail_fast=true", out=tmp_path / "out").status.tolist() == ["failed"]
    assert run(sweep, out=tmp_path / "out").status.tolist() == ["failed"] * 3


def test_a_pack_that_runs_out_of_memory_is_split(run, monkeypatch):
    wanted, sizes, begin = run(f"{QUICK} seed=range(8)").test_rmse.tolist(), [], _PackRun.__init__

    def hungry(self, plan, *more):
        sizes.append(len(plan.trials))
        bytearray(2**50 if len(plan.trials) > 2 else 0)
        begin(self, plan, *more)

    monkeypatch.setattr(_PackRun, "__init__", hungry)
    assert run(f"{QUICK} seed=range(8)").test_rmse.tolist() == wanted and sizes == [8, 4, 2, 2, 4, 2, 2]


@pytest.mark.parametrize(
    ("membership", "limit"), [("0::/a/b", "a/memory.max"), ("4:memory:/a\n3:cpu:/", "memory/a/memory.limit_in_bytes")]
)
def test_the_plan_respects_a_containers_memory(run, tmp_path, monkeypatch, capsys, membership, limit):
    (tmp_path / limit).parent.mkdir(parents=True)
    (tmp_path / limit).write_text(str(psutil.Process().memory_info().rss + 900_000_000))
    (tmp_path / "self").write_text(membership)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "self")
    run("seed=range(9) workers=4 dry_run=true", out=tmp_path / "out")
    assert re.search(
        r"9 to run.*\n.*\n\d+ packs on 1 worker, in up to 0.\d GB .* roughly \d+ s", capsys.readouterr().out
    )
    assert not (tmp_path / "out").exists()
    with pytest.raises(uat.UatError, match=r"needs about 3\.\d GB of memory"):
        run("optim=lm model.width=100 data.n_train=8000")


def test_one_trial_can_be_rerun_from_its_folder(run, tmp_path):
    folder = run(f"{QUICK} model.width=3,[4,2] target=formula target.expr=x^3 seed=5").folder[1]
    assert "The weights are identical" in command("rerun", folder, cwd=tmp_path).stdout
