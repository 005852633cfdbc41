import contextlib
import os
import signal
import socket
import subprocess
import sys

import kill_test
import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import SMALL, needs, wait_for

import uat
from uat.sweep.executors import slurm

SWEEP = "model.width=24,48 seed=0,1,2 train.steps=10000 train.log_every=1000 checkpoint_seconds=0.2"
# A head with no cores, and two nodes with one each. It prints its address, then kills a node for each line read.
CLUSTER = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
nodes = [cluster.add_node(num_cpus=1) for _ in range(2)]
print(cluster.address, flush=True)
for _ in sys.stdin:
    cluster.remove_node(nodes.pop(), allow_graceful=False)
cluster.shutdown()
"""


def start(tmp_path, overrides, environment=None):
    arguments = [sys.executable, "-m", "uat", "train", "-m", *overrides.split(), "report=false", "hydra.sweep.dir=out"]
    return subprocess.Popen(
        arguments, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


@pytest.mark.slow
@needs("ray")
def test_a_ray_cluster_gives_the_local_results_though_a_node_is_killed(run, tmp_path):
    from uat.sweep.executors.ray import private_environment

    (elsewhere := tmp_path / "nodes").mkdir()
    environment = os.environ | private_environment(elsewhere) | {"RAY_AUTH_MODE": "token"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], cwd=elsewhere, env=environment, **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        sweep = start(tmp_path, f"{SWEEP} executor=ray ray.address={address}", environment)
        wait_for(lambda: len(list(tmp_path.glob("out/*/checkpoint.msgpack"))) >= 2 or sweep.poll() is not None)
        print(file=cluster.stdin, flush=True)
        output, errors = sweep.communicate(timeout=150)
    assert "6 trials: 6 ok" in output and "A pack was lost" in errors, errors
    run(SWEEP, out=tmp_path / "local")
    assert kill_test.contents(tmp_path / "out") == kill_test.contents(tmp_path / "local")
    assert pd.read_csv(tmp_path / "out" / "results.csv").trial.is_unique


@needs("ray")
def test_a_local_ray_is_sent_the_users_code_and_values(tmp_path):
    (tmp_path / "sim.py").write_text(
        f"def f(x):\n    print(len(x), file=open({str(tmp_path / 'calls')!r}, 'a'))\n    return x\n"
    )
    (tmp_path / "act.py").write_text("def soft(z):\n    return z / (1 + z.abs())\n")
    sweep = f"{SMALL} train.steps=5 target=python target.fn=sim.f target.domain=[0,1] model.activation=act.soft executor=ray workers=1"
    output, errors = start(tmp_path, sweep).communicate()
    assert "1 trial: 1 ok" in output and sum(map(int, (tmp_path / "calls").read_text().split())) == 140, errors


def test_slurm_jobs_are_requeued_from_their_checkpoints(run, tmp_path):
    sweep = start(tmp_path, f"{SWEEP} executor=slurm slurm.cluster=local workers=2 checkpoint_seconds=1000")
    wait_for(lambda: len(list(tmp_path.glob("out/*/events*"))) >= 2 or sweep.poll() is not None)
    for job in psutil.Process(sweep.pid).children(recursive=True):
        if is_a_job(job):
            job.send_signal(signal.SIGUSR2)  # Slurm's notice of pre-emption
    output, errors = sweep.communicate(timeout=150)
    assert "6 trials: 6 ok" in output and "lost" not in errors, errors
    assert any(
        "preempted" in log.read_text() or "timed-out" in log.read_text() for log in tmp_path.glob("out/.slurm/*.err")
    )
    run(SWEEP, out=tmp_path / "local")
    assert kill_test.contents(tmp_path / "out") == kill_test.contents(tmp_path / "local")


@needs("ray")
def test_a_missing_ray_cluster_is_a_clear_error(run):
    with pytest.raises(uat.UatError, match="No Ray cluster answers"):
        run("executor=ray ray.address=127.0.0.1:1")


def test_a_missing_extra_or_command_is_a_clear_error(run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(uat.UatError, match="sbatch"):
        run("executor=slurm")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(uat.UatError, match=r'pip install "\.\[ray\]"'):
        run("executor=ray")
    monkeypatch.setattr(sys, "version_info", (3, 15, 0))
    with pytest.raises(uat.UatError, match=r"under Python 3\.14"):
        run("executor=ray")


def test_hydras_joblib_launcher(run, tmp_path):
    sweep = f"{SMALL} train.steps=20 model.width=3,4 seed=0,1"
    output, errors = start(tmp_path, f"{sweep} hydra/launcher=joblib hydra.launcher.n_jobs=2").communicate()
    assert "4 trials: 4 ok" in output, errors
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out" / "results.csv").test_rmse, run(sweep).test_rmse, rtol=1e-14
    )


def test_hydras_optuna_sweeper_minimises_the_validation_error(tmp_path):
    search = "hydra/sweeper=optuna hydra.sweeper.n_trials=8 hydra.sweeper.n_jobs=4 hydra.sweeper.sampler.seed=0"
    output, errors = start(
        tmp_path, f"{SMALL} train.steps=50 optim.lr=tag(log,interval(1e-4,1e-1)) {search}"
    ).communicate()
    assert "8 trials: 8 ok" in output, errors
    best = float((tmp_path / "out" / "optimization_results.yaml").read_text().split("best_value:")[1].split()[0])
    assert best == pytest.approx(pd.read_csv(tmp_path / "out" / "results.csv").val_rmse.min())


@pytest.mark.slow
def test_slurm_jobs_that_are_pre_empted_again_and_again_do_not_fail(run, tmp_path):
    one_trial = "model.width=48 train.steps=30000 train.log_every=1000 checkpoint_seconds=0.1"
    sweep = start(tmp_path, f"{one_trial} executor=slurm slurm.cluster=local")
    ended = set()

    def training():
        jobs = {job for job in psutil.Process(sweep.pid).children(recursive=True) if is_a_job(job)} - ended
        saved = [path.stat().st_mtime for path in tmp_path.glob("out/*/checkpoint.msgpack")]
        return [job for job in jobs if saved and saved[0] > job.create_time() + 1]

    for _ in range(4):
        wait_for(training)
        ended.add(job := training()[0])
        job.terminate()
    output, errors = sweep.communicate(timeout=150)
    assert "1 trial: 1 ok" in output and errors.count("was pre-empted") == 4, errors
    run(one_trial, out=tmp_path / "local")
    assert kill_test.contents(tmp_path / "out") == kill_test.contents(tmp_path / "local")


def is_a_job(process):
    with contextlib.suppress(psutil.Error):
        return "submitit.core._submit" in process.cmdline()


def test_slurms_commands_get_the_cluster_and_a_clean_environment(run, tmp_path, monkeypatch):
    """Stand-ins for sbatch, squeue and scancel note how they were called. The job never leaves the queue."""
    (programs := tmp_path / "bin").mkdir()
    for name, answer in (
        ("sbatch", "Submitted batch job 12 on cluster far"),
        ("squeue", "12"),
        ("scancel", ""),
        ("srun", ""),
    ):
        (programs / name).write_text(
            f'#!/bin/sh\necho "$* job=$SLURM_JOB_ID conf=$SLURM_CONF" >{tmp_path}/{name}\necho {answer}\n'
        )
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_CONF", "slurm.conf")
    monkeypatch.setattr(slurm, "_QUEUE_SECONDS", 0)
    monkeypatch.setattr(
        slurm.time, "sleep", lambda _: (tmp_path / "squeue").exists() and signal.raise_signal(signal.SIGINT)
    )
    with pytest.raises(KeyboardInterrupt):
        run(f"{SMALL} executor=slurm slurm.arguments=[clusters=far]")
    sbatch, squeue, scancel = ((tmp_path / name).read_text().split() for name in ("sbatch", "squeue", "scancel"))
    assert sbatch[-2:] == ["job=", "conf=slurm.conf"] and os.environ["SLURM_JOB_ID"] == "7"
    assert {"--all", "--clusters=far"} <= set(squeue) and scancel[:2] == ["--clusters=far", "12"]


@needs("ray")
def test_ray_client_and_a_driver_off_the_cluster_are_refused(run, monkeypatch):
    with pytest.raises(uat.UatError, match=r"Ray Client.*on a node of the cluster"):
        run("executor=ray ray.address=ray://127.0.0.1:10001")
    monkeypatch.setattr(psutil, "process_iter", lambda fields: [])
    with socket.create_server(("127.0.0.1", 0)) as head, pytest.raises(uat.UatError, match="is no node of"):
        run(f"executor=ray ray.address=127.0.0.1:{head.getsockname()[1]}")
