"""`optim.lr=auto` and `optim.weight_decay=auto`."""

import signal

import kill_test
import numpy as np
import pytest
from helpers import SMALL, command, saved_weights
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from uat.fitting.loop import Training
from uat.optim.optimizers import RATES
from uat.records.record import Probe, hash_of
from uat.records.store import read_record
from uat.search import next_probe, with_choice
from uat.sweep.trials.build import build_sweep
from uat.trial import Job

TRIAL = build_sweep([Job.from_defaults({})]).trials[0]
NET = f"{SMALL} model.width=6 model.activation=gelu train.steps=480"
rates = st.sampled_from(RATES.values)


@given(rates, rates, st.floats(0.1, 2))
def test_the_search_finds_any_best_rate_and_spends_long_runs_only_on_the_way(short_best, best, steepness):
    probes = []
    while run := next_probe(TRIAL, probes):
        distance = np.log(run.lr / (best if run.steps == 8000 else short_best))
        probes.append(
            Probe(**run._asdict(), val_loss=None if distance > 2 else np.exp(steepness * abs(distance)), seconds=0)
        )
    assert with_choice(TRIAL, probes).tuned == {"optim.lr": best}
    rungs_apart = abs(RATES.values.index(best) - RATES.values.index(short_best))
    assert sum(probe.steps == 8000 for probe in probes) <= 3 + rungs_apart


def test_noise_on_a_flat_landscape_leads_nowhere():
    probes = []
    while run := next_probe(TRIAL, probes):
        probes.append(Probe(**run._asdict(), val_loss=1 - 1e-4 * np.log(run.lr), seconds=0))
    assert with_choice(TRIAL, probes).tuned == {"optim.lr": 0.01} and len(probes) == 6


@pytest.mark.parametrize(
    "how", ["", "optim=sgd", "optim=muon train.steps=60", "data.noise=0.3", "data.noise=0.3 optim=lbfgs train.steps=40"]
)
def test_the_result_is_that_of_the_best_values_given_by_hand(run, how):
    (row,) = run(f"{NET} {how}").itertuples()
    record = read_record(row.folder)
    full = [probe for probe in record.probes if probe.steps == row.steps or "lbfgs" in how]
    lr, decay = ({getattr(probe, name) for probe in full} for name in ("lr", "weight_decay"))
    grid = f"optim.weight_decay={','.join(map(str, decay))}" + (
        "" if "lbfgs" in how else f" optim.lr={','.join(map(str, lr))}"
    )
    by_hand = run(f"{NET} {how} {grid}")
    (same,) = (
        each for each in by_hand.itertuples() if record.tuned.items() <= read_record(each.folder).settings.items()
    )
    assert len(by_hand) >= 2 and same.val_rmse <= 1.03 * by_hand.val_rmse.min()
    np.testing.assert_equal(saved_weights(same.folder), saved_weights(row.folder))
    assert ("optim.weight_decay" in record.tuned) == ("noise" in how)


def test_a_choice_depends_on_neither_the_sweep_nor_the_test_rows(run):
    alone = run(f"{NET} data.noise=0.1 seed=1")
    table = run(f"{NET} data.noise=0.1 model.width=3,6,20 seed=0,1 data.n_test=40,7 optim.lr=auto,0.02 workers=1")
    assert len(table) == 24 and table.lr.nunique() > 2 and table["optim.weight_decay"].dtype == float
    (same,) = table[table.trial.map(hash_of) == hash_of(alone.trial[0])].itertuples()
    np.testing.assert_equal(saved_weights(same.folder), saved_weights(alone.folder[0]))
    assert table.groupby("data.n_test").val_rmse.apply(sorted).map(tuple).nunique() == 1


def test_probes_are_logged_and_a_rerun_searches_alike(run, tmp_path):
    folder = run(NET).folder[0]
    logged = EventAccumulator(str(folder)).Reload().Scalars("search/learning_rate")
    assert [event.value for event in logged] == pytest.approx([probe.lr for probe in read_record(folder).probes])
    assert "The weights are identical" in command("rerun", folder, cwd=tmp_path).stdout


def test_a_search_resumes_wherever_it_is_interrupted(run, tmp_path, monkeypatch):
    sweep, advance, steps = f"{NET} data.noise=0.1 model.width=3,9 seed=0,1 workers=1", Training.advance, []

    def counting(self, most):
        before, networks = max(self.step, 0), len(self.active)
        observation = advance(self, 170)
        steps.append((self.step - before) * networks)
        if interrupts and len(steps) % 41 == 0:
            signal.raise_signal(signal.SIGINT)
        return observation

    monkeypatch.setattr(Training, "advance", counting)
    interrupts = False
    run(sweep, out=tmp_path / "whole")
    uninterrupted, interrupts, attempts = sum(steps), True, 0
    steps.clear()
    while len(list(tmp_path.glob("cut/*/record.json"))) < 4:
        attempts += 1
        try:
            run(sweep, out=tmp_path / "cut")
        except KeyboardInterrupt:
            continue
    assert attempts > 5 and sum(steps) == uninterrupted
    assert kill_test.contents(tmp_path / "cut") == kill_test.contents(tmp_path / "whole")
