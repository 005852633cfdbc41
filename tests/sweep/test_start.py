"""`model.start` continues a finished trial."""

from pathlib import Path

import pytest
from helpers import SMALL, command

import uat
from uat.records.store import read_records
from uat.report.groups import panels

FIRST = f"{SMALL} target=runge model.activation=tanh model.width=6 model.depth=1 train.steps=50 optim.lr=0.03"


def test_it_begins_where_that_trial_ended_with_its_settings(run, tmp_path):
    first = run(f"{FIRST} seed=3").iloc[0]
    same = run(f"model.start={first.folder} train.steps=0").iloc[0]
    assert (same.test_rmse, same.target, same.seed, same.lr) == (first.test_rmse, "runge", 3, 0.03)
    further = run(f"model.start={first.folder} optim=adam,lm").set_index("optim")
    assert further.steps["adam"] == 50 and further.test_rmse["lm"] < further.test_rmse["adam"] < first.test_rmse
    assert "identical" in command("rerun", further.folder["lm"], cwd=tmp_path).stdout


def test_its_function_is_kept_on_other_data(run):
    first = run(FIRST).folder[0]
    moved = run(f"model.start={first} target=sine target.domain=[0,9] train.steps=0").folder[0]
    assert uat.load(moved)([[0.3]]).item() == uat.load(first)([[0.3]]).item()


def test_a_construction_trains_on_as_an_mlp(run):
    exact = run(f"{SMALL} target=square model=construction model.depth=3").iloc[0]
    assert run(f"model.start={exact.folder} train.steps=0").test_rmse[0] == pytest.approx(exact.test_rmse, rel=1e-3)


def test_the_report_pools_the_seeds_and_keeps_the_continuations_apart(run, tmp_path):
    starts = run(f"{FIRST} seed=0,1", out=tmp_path).folder
    run(f"model.start={','.join(map(str, starts))}", out=tmp_path)
    (panel,) = panels(read_records(tmp_path)[0], [])
    assert [len(point.chosen) for point in panel.points] == [2, 2]
    assert sum("after=adam" in series.name for series in panel.series) == 1


def test_refusals(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("act.py").write_text("def f(z):\n    return z.tanh()\n")
    net, own, line = (
        run(f"target=diabetes {more}").folder[0]
        for more in ("train.steps=1", "train.steps=1 model.activation=act.f", "model=linear")
    )
    for overrides, message in (
        (f"model.start={net} model.width=9", "relu-32x2 with 10 inputs.*cannot start relu-9x2"),
        (f"model.start={net} data.seed=1", "test rows would include"),
        (f"model.start={line}", "needs a network"),
        (f"model.start={own}", "If you trust it, add model.activation=act.f"),
        ("model.start=nowhere", "not the folder of a finished trial"),
    ):
        with pytest.raises(uat.UatError, match=message):
            run(overrides)
    assert run(f"model.start={own} model.activation=act.f seed=0,1").status.tolist() == ["ok", "ok"]
