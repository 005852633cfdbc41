import hydra
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import SMALL, choices, dataset_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import uat
from uat.models.families import FAMILIES
from uat.optim.optimizers import OPTIMIZERS
from uat.records.store import read_record, read_records
from uat.records.table import COLUMNS
from uat.report.groups import panels

QUICK = f"{SMALL} train.steps=5"


def test_every_model_and_optimiser_has_a_config_file():
    assert choices("model") == sorted(FAMILIES) and choices("optim") == sorted(OPTIMIZERS)


def test_keys_that_do_not_apply_are_blanked_and_equal_trials_merged(run):
    table = run(f"{QUICK} model=mlp,linear_stack model.activation=relu,tanh optim=adam,sgd optim.momentum=0,0.5")
    assert len(table) == 3 * 3
    assert table["optim.momentum"].isna().tolist() == (table.optim == "adam").tolist()
    assert set(table.activation[table.model == "linear_stack"]) == {"identity"}


def test_a_list_of_widths_sets_the_depth(run):
    table = run(f"{QUICK} model.width=4,[5,3,2] model.depth=1,2")
    assert sorted(zip(table.depth, table.width.astype(str), strict=True)) == [
        (1, "4"),
        (2, "4"),
        (3, "[5,3,2]"),
    ]


def test_an_impossible_combination_is_skipped_with_its_reason(run):
    table = run(f"{QUICK} model.params=8 model.depth=1,4").set_index("depth")
    assert table.status.to_dict() == {1: "ok", 4: "skipped"}
    assert "11 parameters" in table.reason[4]


def test_adding_an_axis_renames_nothing_and_keeps_earlier_rows(run, tmp_path):
    first = run(f"{QUICK} model.width=4,5", out=tmp_path)
    stamp = (first.folder[0] / "record.json").stat().st_mtime_ns
    second = run(f"{QUICK} model.width=4 optim.weight_decay=0,0.1 seed=0,1", out=tmp_path)
    assert first.trial[0] in set(second.trial) and (first.folder[0] / "record.json").stat().st_mtime_ns == stamp
    table = pd.read_csv(tmp_path / "results.csv")
    assert tuple(table.columns[: len(COLUMNS)]) == COLUMNS
    assert sorted(table.trial) == sorted({*first.trial, *second.trial})
    assert {"model.width", "optim.weight_decay"} <= set(table.columns)


def test_architectures_are_compared_on_the_same_points(run):
    table = run(f"{QUICK} model.width=3,4 optim=adam,sgd seed=0,1")
    assert (
        table.assign(x=[dataset_of(folder).x.sum() for folder in table.folder]).groupby("seed").x.nunique().eq(1).all()
    )
    assert len({dataset_of(folder).x.sum() for folder in table.folder}) == 2


def test_test_rows_change_nothing(run):
    table = run("data.n_train=50 data.n_test=0,10,99 train.steps=100 train.patience=10")
    assert table.train_rmse.nunique() == table.val_rmse.nunique() == 1 and table.test_rmse.isna().sum() == 1


def test_workers_give_the_results_of_one_process(run, monkeypatch):
    monkeypatch.setattr("uat.sweep.executors.local._WORTH_A_POOL", 0)
    sweep = "model.width=16,32 seed=range(4) train.steps=400"
    one, two = run(f"{sweep} workers=1"), run(f"{sweep} workers=2")
    assert len(one) == 8 and np.array_equal(one.test_rmse, two.test_rmse)


def test_run_works_inside_another_hydra_app(run):
    with hydra.initialize():
        assert run(QUICK).status[0] == "ok"
        assert hydra.compose(overrides=["+theirs=1"]).theirs == 1


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.widht=3", "Did you mean 'model.width'"),
        ("lr=0.1,0.2", "Did you mean 'optim.lr'"),
        ("+model.colour=3", "Unknown key 'model.colour'"),
        ("target=rung", "Did you mean 'runge'"),
        ("model.activation=relu,gleu", "Did you mean 'gelu'"),
        ("model.init=hee", "Did you mean 'he'"),
        ("optim.schedule=cosin", "Did you mean 'cosine'"),
        ("model.width=4,0", "model.width=0 .* >= 1"),
        ("model.width=[4,0]", "model.width=.* >= 1"),
        ("model.depth=two", "model.depth=two"),
        ("optim.lr=nan", "optim.lr=nan"),
        ("model.params=2,3", "No trial can run"),
        ("model.width=100000", "the limit is"),
        ("optim.momentum=0.9", "optim.momentum applies to no trial. It needs optim=sgd"),
        ("model.params=99 model.width=8", "model.width applies to no trial. model.params takes its place"),
        ("model.width=[3,3] model.depth=5", "fix it at 2"),
        ("target.expr=x", "target.expr applies to no trial. It needs target=formula"),
        ("target=formula", "needs target.expr"),
        ("target=formula target.expr=sin(x),1/x", "not finite"),
        ("train.loss=logistic", "zeros and ones"),
        ("train.patience=5 data.n_val=0", "no validation rows"),
        ("device=cuda:99", "CUDA GPU"),
        ("device=gpu", "Unknown device"),
        ("report=true,false", "cannot be swept"),
        ("seed=range(0)", "empty"),
        ("seed=range(1000000000)", "the limit is"),
        ("model.width=(3", "Cannot read"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(run, tmp_path, overrides, message):
    with pytest.raises(uat.UatError, match=message):
        run(overrides, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_aspect_ties_the_width_to_the_depth_and_is_one_series(run, tmp_path):
    table = run(f"{QUICK} model.aspect=4 model.depth=1,2,3", out=tmp_path)
    assert table.width.tolist() == [4, 8, 12]
    budgets = run(f"{QUICK} model.aspect=2.5 model.params=60,400 report=true", out=tmp_path)
    assert list(zip(budgets.depth, budgets.width, budgets.params, strict=True)) == [(2, 5, 51), (4, 10, 371)]
    (panel,) = panels(read_records(tmp_path)[0], [])
    assert {series.name: len(series.points) for series in panel.series} == {"relu, aspect=4": 3, "relu, aspect=2.5": 2}
    with pytest.raises(uat.UatError, match=r"model.width applies to no trial. model.aspect sets"):
        run("model.aspect=2 model.width=3")


def test_keys_that_change_no_result_make_no_other_trial(run, tmp_path):
    logged = run(f"{QUICK} train.log_weights=false,true", out=tmp_path)
    assert logged.trial.tolist() == run(QUICK).trial.tolist()
    assert EventAccumulator(str(logged.folder[0])).Reload().Tags()["histograms"]
    lines = run(f"{SMALL} model=linear model.params=2,100,1000")
    assert sorted(lines.status) == ["ok", "skipped"] and run(f"{SMALL} model=linear").trial[0] in set(lines.trial)


def test_a_trial_that_does_not_fit_in_memory_is_skipped_alone(run, monkeypatch):
    monkeypatch.setattr("uat.sweep.executors.local.usable_memory", lambda: 1.2e9)
    table = run(f"{SMALL} model=boosted_trees,random_features model.trees=600 model.width=4900").set_index("model")
    assert table.status.to_dict() == {"boosted_trees": "ok", "random_features": "skipped"}
    assert "GB of memory" in table.reason["random_features"]


def test_bfloat16_is_bfloat16_and_the_process_keeps_its_precision(run):
    before = torch.backends.mkldnn.matmul.fp32_precision
    table = run(f"{QUICK} model.activation=tanh backend=torch train.matmul=null,bfloat16")
    first_loss = {
        row["train.matmul"]: read_record(row.folder).curve.train[0]
        for _, row in table.astype(object).fillna("").iterrows()
    }
    assert 1e-4 < abs(first_loss["bfloat16"] / first_loss[""] - 1) < 0.03
    assert torch.backends.mkldnn.matmul.fp32_precision == before


def test_tf32_is_refused_without_a_gpu(run):
    with pytest.raises(uat.UatError, match="tf32 needs a CUDA GPU"):
        run(f"{QUICK} train.matmul=null,tf32")
