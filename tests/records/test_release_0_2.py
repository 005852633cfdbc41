"""`release_0_2/` holds a table, a network that release 0.2.0 fitted to it, and its predictions. Never regenerate it."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import command

import uat
from uat.inspection.subject import Subject
from uat.records.store import read_record


@pytest.fixture
def trial(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "release_0_2", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return next(Path("out").iterdir())


def test_it_predicts_as_it_did_though_it_merged_two_codes(trial):
    predicted = pd.read_csv(io.StringIO(command("predict", trial, "plates.csv", cwd=".").stdout))
    np.testing.assert_allclose(predicted, pd.read_csv("predictions.csv"), rtol=1e-6)


def test_it_is_inspected_with_its_own_rows_and_no_others(trial):
    subject = Subject.open(trial, trust=False)
    errors = subject.predict(subject.data.x[subject.data.test]) - subject.data.y[subject.data.test]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(read_record(trial).results["test_rmse"], rel=1e-5)
    pd.read_csv("plates.csv").sort_values("dose").to_csv("plates.csv", index=False)
    assert "other data" in Subject.open(trial, trust=False).missing


def test_going_on_from_it_learns_its_rows_from_its_file(run, trial):
    pd.read_csv("plates.csv").sort_values("dose").to_csv("sorted.csv", index=False)
    again = run(f"model.start={trial} target.path=sorted.csv train.steps=0")
    assert again.test_rmse[0] == pytest.approx(read_record(trial).results["test_rmse"], rel=1e-5)
    shutil.copy("sorted.csv", "plates.csv")
    with pytest.raises(uat.UatError, match="has not saved which rows it trained on"):
        run(f"model.start={trial}")
