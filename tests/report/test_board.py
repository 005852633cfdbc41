"""`uat board`, asked through a running TensorBoard."""

import json

import numpy as np
import pytest
from helpers import SMALL
from serving import serving

from uat.records.store import read_record

ALL_ROWS = json.dumps({"allowedStatuses": ["STATUS_UNKNOWN", "STATUS_SUCCESS"], "sliceSize": 100}).encode()


def test_the_board_serves_medians_bands_figures_and_chosen_trials(run, tmp_path):
    sweep = f"{SMALL} target=runge model.depth=1,2 model.params=20,40,80 optim.lr=0.01 train.steps=60 seed=0,1,2"
    table = run(f"{sweep} report=true", out=tmp_path)
    with serving("uat", "board", tmp_path, "model.depth=2") as get:
        runs = get("plugin/scalars/tags", lambda runs: len(runs) == 3 + 9)
        mine = table[(table.depth == 2) & (table["model.params"] == 80)]
        name = f"runge/relu, depth 2, width {mine.width.iloc[0]}"
        assert min(tag for tags in runs.values() for tag in tags).startswith("curves/log10")
        last = np.median([read_record(folder).curve.val[-1] for folder in mine.folder])
        assert get("plugin/scalars/scalars", bool, run=name, tag="curves/log10_val_loss")[-1][2] == pytest.approx(
            np.log10(last)
        )
        ((_, step, error),) = get("plugin/scalars/scalars", bool, run=name, tag="final/test_rmse")
        assert (step, error) == (60, pytest.approx(mine.test_rmse.median()))
        assert get("plugin/hparams/session_groups", bool, body=ALL_ROWS)["totalSize"] == 3  # no single trials
        assert "The trial to use" in get("plugin/text/text", bool, run="report", tag="answer/1")[0]["text"]
        assert "report/error_vs_params" in get("plugin/images/tags", bool)["report"]
        assert "range/log10_val_loss/high" in json.dumps(get("plugin/custom_scalars/layout", bool))


def test_each_target_has_its_own_hparams_rows(run, tmp_path):
    sweep = f"{SMALL} target=runge,friedman1 model.depth=1,2 model.width=8,16 seed=0,1,2 optim.lr=0.01 train.steps=20"
    truth = run(sweep, out=tmp_path).groupby(["target", "depth", "width"]).test_rmse.median()
    with serving("uat", "board", tmp_path) as get:
        rows = get("plugin/hparams/session_groups", lambda answer: answer.get("totalSize") == 8, body=ALL_ROWS)
        experiment = get("plugin/hparams/experiment", lambda answer: len(answer["hparamInfos"]) < 5, body=b"{}")
    errors = {
        row["name"]: next(each["value"] for each in row["metricValues"] if each["name"]["tag"] == "final/test_rmse")
        for row in rows["sessionGroups"]
    }
    assert errors == pytest.approx(
        {f"{target}/relu, depth {depth}, width {width}": error for (target, depth, width), error in truth.items()}
    )
    assert "problem" in [column["name"] for column in experiment["hparamInfos"]]
    assert experiment["metricInfos"][0]["name"]["tag"] == "final/test_rmse"


def test_a_name_shows_its_rate_and_decay_and_a_folder_without_them_is_still_found(run, tmp_path):
    common = f"{SMALL} train.steps=2 model.width=2"
    assert "-adam-s0-" in run(common).trial[0]
    (row,) = run(f"{common} optim.lr=0.003 optim.weight_decay=0.1", out=tmp_path / "a").itertuples()
    assert "-adam-lr0.003-wd0.1-s0-" in row.trial
    old = row.folder.rename(tmp_path / "a" / row.trial.replace("-lr0.003-wd0.1", ""))
    assert list(run(f"{common} optim.lr=0.003 optim.weight_decay=0.1", out=tmp_path / "a").folder) == [old]
    assert not row.folder.exists()
