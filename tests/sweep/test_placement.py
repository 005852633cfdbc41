"""Which engine and device each trial gets, and how a GPU's work reaches the cores. No test here needs a GPU."""

import collections
import signal
import sys

import msgspec
import numpy as np
import pytest
from bench.gpu import COMMANDS, GPU_SWEEP
from helpers import SMALL, saved_weights, use_gpus
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import uat
from uat.cli import rerun
from uat.fitting.loop import Training
from uat.records.store import WEIGHTS, read_record
from uat.sweep import devices, measure_speeds
from uat.sweep import run as running
from uat.sweep.executors import local
from uat.sweep.machine import Gpus, Speeds
from uat.sweep.plan import Plan

H200 = Gpus(("cuda:0",), 1.4e11)
QUICK_STUDY, PRECISE, REFERENCE, _ = COMMANDS.values()


@pytest.fixture
def planned(monkeypatch, tmp_path):
    """How many trials of a command go to each engine and device, with 16 cores. `gpus=None` must not be measured."""
    monkeypatch.setattr(local, "has_driver", lambda: True)
    monkeypatch.setattr(local, "usable_cores", lambda: 16)
    monkeypatch.setattr(local, "usable_memory", lambda: 1.28e11)

    def plan_of(overrides, gpus=H200):
        counts = collections.Counter()

        def count(trials, skipped, plans, machine):
            counts.update(f"{plan.place.engine.name} {plan.place.device}" for plan in plans for _ in plan.trials)

        monkeypatch.setattr(local, "measured_gpus", lambda: gpus or pytest.fail("CUDA was started"))
        monkeypatch.setattr(local, "named_gpus", lambda _: gpus)
        monkeypatch.setattr(running, "describe", count)
        uat.run([*overrides, "dry_run=true"], tmp_path / "planned")
        return counts

    return plan_of


@pytest.mark.parametrize("command", [QUICK_STUDY, PRECISE, REFERENCE, ["seed=0"]])
def test_short_sweeps_and_solvers_stay_on_the_cores_and_never_start_cuda(planned, command):
    assert set(planned(command, gpus=None)) == {"kernel cpu"}


def test_the_gpu_sweep_goes_to_the_card_while_the_cores_take_a_share(planned):
    counts = planned(GPU_SWEEP)
    assert set(counts) == {"triton cuda", "kernel cpu"} and counts["triton cuda"] > counts["kernel cpu"]


def test_the_measured_speeds_decide(planned):
    sweep = [*REFERENCE, "train.steps=40000", "dtype=float64"]
    geforce = Gpus(H200.names, 2e10, Speeds({"triton float64": 500.0, "graph float64": 500.0}))
    assert planned(sweep)["triton cuda"] > 0
    assert set(planned(sweep, geforce)) == {"kernel cpu"}
    without_triton = Gpus(H200.names, 2e10, Speeds(triton_problems={"float64": "It is missing."}))
    assert set(planned(sweep, without_triton)) == {"graph cuda", "kernel cpu"}
    assert planned(["backend=triton", "dtype=float64"], without_triton) == {"graph cuda": 1}
    assert planned(["backend=triton"], without_triton) == {"triton cuda": 1}


def test_a_gpu_that_would_wait_for_shuffles_gets_few_trials(planned):
    counts = planned(["seed=range(500)", "data.n_train=200000", "train.batch_size=256", "train.steps=20000"])
    assert counts["kernel cpu"] > 300


def test_wide_nets_and_few_nets_go_to_the_graph_and_solvers_do_not(planned):
    long = ["data.n_train=50000", "train.batch_size=null", "train.steps=5000", "model.depth=4"]
    assert planned([*long, "model.width=512"]) == {"graph cuda": 1}
    assert planned([*long, "model.width=64"]) == {"graph cuda": 1}
    assert planned([*long, "model.width=64", "backend=triton"]) == {"triton cuda": 1}
    assert planned([*long, "model.width=20", "optim=lm"], gpus=None) == {"kernel cpu": 1}
    assert planned([*long, "model.width=512"], Gpus(H200.names, 1e6)) == {"kernel cpu": 1}


def test_a_device_can_be_forced(planned):
    assert planned(["device=cuda", "optim=lm"]) == {"torch cuda": 1}
    assert planned(["device=cpu", "model.width=512", "train.steps=100000"], gpus=None) == {"kernel cpu": 1}


def test_a_dry_run_shows_the_plan(run, monkeypatch, capsys):
    use_gpus(monkeypatch, "cpu:0")
    run("device=cuda dry_run=true backend=triton model.width=8,100 seed=0,1")
    shown = capsys.readouterr().out
    assert "triton on cuda: 2 trials in 1 pack" in shown and "graph on cuda: 2 trials in 1 pack" in shown


def places_of(table):
    return {tuple(read_record(folder).environment[key] for key in ("backend", "device")) for folder in table.folder}


def curves_of(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


@pytest.mark.parametrize("checkpoint_seconds", [0, 30])
def test_other_workers_score_what_gpus_train_to_the_same_records(run, monkeypatch, checkpoint_seconds):
    sweep = (
        f"{SMALL} device=cuda backend=graph model.width=4 model.residual=false,true optim.lr=0.01,0.5 seed=0,1 "
        f"train.steps=8,12 train.log_every=2 train.patience=2 checkpoint_seconds={checkpoint_seconds}"
    )
    use_gpus(monkeypatch, "cpu:0")
    in_one_process = run(sweep)
    use_gpus(monkeypatch, "cpu:0", "cpu:1")
    monkeypatch.setattr(local, "_WORTH_A_POOL", 0)
    handed_over = run(sweep)
    assert places_of(handed_over) == {("graph", "cpu:0"), ("graph", "cpu:1")} and handed_over.steps.nunique() > 2
    assert handed_over.trial.tolist() == in_one_process.trial.tolist()
    assert handed_over.test_rmse.tolist() == in_one_process.test_rmse.tolist()
    for one, other in zip(handed_over.folder, in_one_process.folder, strict=True):
        assert curves_of(one) == curves_of(other) and not (one / "checkpoint.msgpack").exists()


@pytest.mark.parametrize("model", ["model.norm=none,layer", "model=custom model.factory=normalised.Net"])
def test_scores_from_the_cores_are_those_of_the_trained_model(run, monkeypatch, tmp_path, model):
    monkeypatch.chdir(tmp_path)
    layers = "nn.Linear(in_features, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, out_features)"
    code = f"from torch import nn\ndef Net(in_features, out_features, width, depth): return nn.Sequential({layers})"
    (tmp_path / "normalised.py").write_text(code)
    sweep = f"{SMALL} {model} dtype=float64 train.steps=9 train.patience=9 backend=torch"
    use_gpus(monkeypatch, "cpu:0")
    np.testing.assert_allclose(run(f"{sweep} device=cuda").test_rmse, run(sweep).test_rmse, rtol=1e-10)


def test_a_resumed_or_rerun_trial_keeps_its_engine_where_that_is_available(run, tmp_path, monkeypatch, capsys):
    sweep, out, advance = f"{SMALL} model.width=70 train.steps=8 train.log_every=2", tmp_path / "out", Training.advance
    use_gpus(monkeypatch, "cpu:0")
    whole = run(f"{sweep} device=cuda")

    def interrupted_at_step_4(self, most):
        if self.step == 4:
            raise KeyboardInterrupt
        return advance(self, most)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Training, "advance", interrupted_at_step_4)
        run(f"{sweep} device=cuda checkpoint_seconds=0", out=out)
    assert places_of(run(f"{sweep} device=auto")) == {("kernel", "cpu")}
    resumed = run(f"{sweep} device=auto", out=out)
    assert places_of(resumed) == places_of(whole) == {("graph", "cpu:0")}
    for name, weights in saved_weights(whole.folder[0]).items():
        assert np.array_equal(weights, saved_weights(resumed.folder[0])[name])

    (resumed.folder[0] / WEIGHTS).write_bytes(b"damaged")
    assert places_of(run(f"{sweep} device=auto", out=out)) == {("graph", "cpu:0")}
    rerun.main([str(whole.folder[0])])
    assert "The weights are identical" in capsys.readouterr().out
    monkeypatch.setattr(local, "has_driver", lambda: False)
    rerun.main([str(whole.folder[0])])
    assert "backend is kernel; it was graph" in capsys.readouterr().out


def test_the_machine_is_measured_once_and_a_failure_is_not_kept(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(devices.platformdirs, "user_cache_path", lambda name: tmp_path / name)
    found = Gpus(("cuda:0", "cuda:1"), 5e9, Speeds({"cpu": 1.5}))
    succeeding = "-c", f"import sys; open(sys.argv[1], 'wb').write({msgspec.json.encode(found)!r})"
    failing = "-c", "raise RuntimeError('The device is busy')"
    for measuring, expected in ((failing, Gpus()), (succeeding, found), (failing, found)):
        monkeypatch.setattr(devices, "_MEASURING", measuring)
        assert devices.measured_gpus() == expected
    assert capsys.readouterr().err.count("The device is busy") == 1

    monkeypatch.setattr(devices, "has_driver", lambda: True)
    assert devices.named_gpus("cuda:1").names == ("cuda:1",)
    with pytest.raises(uat.UatError, match="only 2 CUDA GPUs"):
        devices.named_gpus("cuda:2")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    assert devices.measured_gpus() == Gpus()


def test_measuring_times_every_engine_in_both_dtypes(monkeypatch):
    probes = {name: probe._replace(networks=1, width=4, steps=1) for name, probe in measure_speeds.PROBES.items()}
    monkeypatch.setattr(measure_speeds, "PROBES", probes)
    monkeypatch.setitem(sys.modules, "uat.engines.triton.trainer", None)
    monkeypatch.setattr("uat.engines.triton.self_test._verdicts", {})
    speeds = measure_speeds.measure_speeds("cpu:0")
    assert "ModuleNotFoundError" in speeds.triton_problems["float32"]
    assert all(speeds.slowdowns[key] > 0 for key in ("cpu", "graph float32", "graph float64"))


def test_networks_that_a_gpu_has_trained_are_scored_even_after_a_stop(run, monkeypatch):
    use_gpus(monkeypatch, "cpu:0")
    monkeypatch.setattr(local, "_WORTH_A_POOL", 0)
    scoring = Plan.scoring

    def interrupted(self, unscored):
        if unscored:  # a second Ctrl-C would end the sweep at once
            signal.raise_signal(signal.SIGINT)
        return scoring(self, unscored)

    monkeypatch.setattr(Plan, "scoring", interrupted)
    assert run(f"{SMALL} device=cuda backend=graph seed=range(110) train.steps=2").status.tolist() == ["ok"] * 110
