"""How a GPU's work reaches the cores, and how a trial keeps its engine. No test here needs a GPU."""

import signal

import numpy as np
import pytest
from helpers import SMALL, saved_weights, use_gpus
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from uat.cli import rerun
from uat.fitting.loop import Training
from uat.records.store import WEIGHTS, read_record
from uat.sweep.executors import local
from uat.sweep.plan import Plan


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
