"""`format_1/` was written by the first release. It must open unchanged in every later one: never regenerate it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, command, dataset_of

import uat
from uat.models.families import design_of
from uat.records.store import read_record
from uat.records.table import write_results
from uat.settings import as_configured, defaults, flatten, nest
from uat.sweep.trials.build import build_sweep
from uat.sweep.trials.names import trial_name
from uat.trial import Job

STORED = Path(__file__).parent / "format_1"


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(STORED, tmp_path / "stored"))


def test_a_sweep_in_format_1_opens_whole(stored):
    table = pd.read_csv(STORED / "results.csv")
    assert set(table.status) == {"ok", "skipped", "diverged"} and table.model.nunique() == 9
    for row in table[table.status == "ok"].itertuples():
        data = dataset_of(stored / row.trial)
        errors = uat.load(stored / row.trial)(data.x[data.test]).numpy() - data.y[data.test]
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(row.test_rmse, rel=1e-4)
    write_results(stored)
    pd.testing.assert_frame_equal(pd.read_csv(stored / "results.csv")[table.columns], table)
    assert command("report", stored, cwd=stored).returncode == 0


def edit(folder, change):
    record = json.loads((folder / "record.json").read_text())
    change(record)
    (folder / "record.json").write_text(json.dumps(record))


def test_a_newer_format_is_refused_by_name(stored):
    edit(folder := next(stored.glob("*spline*")), lambda record: record.update(format=2, settings=None))
    with pytest.raises(uat.UatError, match="format 2; this uat reads up to 1"):
        uat.load(folder)
    assert "format 2" in command("report", stored, cwd=stored).stderr


def test_a_strangers_folder_runs_nothing_that_it_names(stored):
    (stored / "theirs.py").write_text("open('ran.txt', 'w')\nf = None")
    edit(
        spline := next(stored.glob("*spline*")),
        lambda record: record["settings"].update(
            {"target.name": "python", "target.fn": "theirs.f", "target.domain": [0, 1]}
        ),
    )
    edit(net := next(stored.glob("runge-swiglu*adam*")), lambda record: record["design"].update(activation="theirs.f"))
    assert command("report", ".", cwd=stored).returncode == command("inspect", spline, cwd=stored).returncode == 0
    assert (
        "--trust" in command("inspect", net, cwd=stored).stderr
        and "--trust" in command("rerun", spline, cwd=stored).stderr
    )
    assert not (stored / "ran.txt").exists()


def test_its_trials_keep_their_names(stored):
    for path in stored.glob("*/record.json"):
        record = read_record(path.parent)
        job = Job(nest(flatten(defaults()) | as_configured(record.settings)))
        assert build_sweep([job], is_full_sweep=False, folder=stored).trial_of_job == [record.trial]


def test_a_trial_that_was_named_by_its_logging_too_is_still_found(run, tmp_path):
    sweep = f"{SMALL} train.steps=2 train.log_weights=true"
    folder = run(sweep, out=tmp_path).folder[0]
    former = trial_name(read_record(folder).settings, design_of(read_record(folder)))
    folder.rename(tmp_path / former)
    assert run(sweep, out=tmp_path).trial.tolist() == [former] and not folder.exists()
