"""`release_0_1/` holds small tables, and what the first release made of them. Never regenerate it."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets
from helpers import command

import uat
from uat.inspection.subject import Subject


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "release_0_1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("cache").rename(".uat-cache")


def test_trials_on_tables_are_fitted_again_and_kept_apart(run):
    before = {path: path.read_bytes() for path in Path("out").glob("*/record.json")}
    table = run("study=mine.yaml report=true", out=Path("out"))
    resumed = {trial.partition("-")[0] for trial in table.trial if Path("out", trial, "record.json") in before}
    assert resumed == {"sim.f"} and len(pd.read_csv("out/results.csv")) == 7 + 6
    assert all(path.read_bytes() == content for path, content in before.items())
    page = Path("out/report.html").read_text()
    assert "<h2>per_cent, earlier file 1</h2>" in page and "<h2>diabetes, earlier values 1</h2>" in page


@pytest.mark.parametrize("name", ["per_cent", "delta"])
def test_a_stored_model_predicts_its_own_file_as_it_did(name):
    result = command("predict", next(Path("out").glob(f"{name}-*")), f"{name}.csv", cwd=".")
    np.testing.assert_allclose(pd.read_csv(io.StringIO(result.stdout)).y, pd.read_csv(f"{name}.csv").y)


def test_a_stored_model_keeps_its_units_and_its_missing_values():
    x, y = sklearn.datasets.load_diabetes(return_X_y=True)
    assert np.std(uat.load(next(Path("out").glob("diabetes-*")))(x).numpy()[:, 0] - y) < 55
    assert (
        "4 rows have a missing input"
        in command("predict", next(Path("out").glob("porch-*")), "porch.csv", cwd=".").stderr
    )


@pytest.mark.parametrize("name", ["plain", "delta", "per_cent", "porch", "days"])
def test_a_stored_model_is_inspected_with_the_rows_that_it_was_fitted_to(name):
    subject = Subject.open(next(Path("out").glob(f"{name}-*")), trust=False)
    assert subject.data, subject.missing
    assert len(subject.data.train) == subject.record.rows[0]


def test_a_stored_trial_on_a_table_can_be_rerun():
    assert "Test RMSE" in command("rerun", next(Path("out").glob("plain-*")), cwd=".").stdout
