"""The terminal, the page and the board name one model, and it is the one that pandas picks from results.csv."""

import contextlib
import importlib
import io
import itertools
import re
import tempfile
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from helpers import SMALL, command
from synthetic import record
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

import uat
from uat.cli import board, report
from uat.records.answer import SEARCH_ANSWER, Answer, Statement
from uat.records.outputs import OutputFolder
from uat.records.store import write_result
from uat.report import tables
from uat.report.conclusions import conclude
from uat.report.groups import panels

ROWS = (300, 50, 50)


def random_records(rng, has_classes):
    """Architectures have seeds 0 and 1 and some others, and a few of their trials are lost."""
    records = []
    for depth, params in itertools.product((1, 2), (20, 40, 80)):
        for seed, lr in itertools.product({0, 1, *rng.choice(6, 3).tolist()}, (0.01, 0.1)):
            status = rng.choice(["ok", "diverged", "failed"], p=[0.8, 0.1, 0.1]).item()
            val, test = rng.lognormal(size=2).tolist()
            scores = {}
            for split in ("train", "val", "test") if has_classes else ():
                scores |= {f"{split}_accuracy": int(rng.integers(30, 51)) / 50, f"{split}_log_loss": rng.random()}
            one = record(depth, params, seed, val, test, lr=lr, rows=ROWS, status=status, **scores)
            records.append(msgspec.structs.replace(one, trial=one.trial + f"-{len(records):012x}"))
    return records


def picked_by_pandas(table, has_classes):
    table["error"] = (1 - table.val_accuracy if has_classes else table.val_rmse).fillna(np.inf)
    table = table.sort_values(["error", "val_log_loss"] if has_classes else "error")
    by_seed = table.groupby(["params", "depth", "seed"]).error.min().unstack().dropna(axis="columns")
    medians = by_seed.apply(lambda errors: np.median(errors.to_numpy()), axis="columns").round(12)
    params, depth = medians.idxmin()
    return table[(table.params == params) & (table.depth == depth)].trial.iloc[0]


def text_on_the_board(folder, monkeypatch):
    texts = []

    class Reader:
        def __init__(self, **options):
            pass

        def configure(self, logdir, **options):
            events = EventFileLoader(str(next(Path(logdir, "report").iterdir()))).Load()
            values = (value for event in events for value in event.summary.value if value.tag.startswith("answer"))
            texts.extend(value.tensor.string_val[0].decode() for value in values)

        def main(self):
            return 0

    monkeypatch.setattr(importlib.import_module("tensorboard.program"), "TensorBoard", Reader)
    board.main([str(folder)])
    return " ".join(texts)


def named_in(text):
    (trial,) = set(re.findall(r"The\s+trial\s+to\s+use\s+is\s+(\S+)\.(?:\s|$)", text))
    return trial


@pytest.mark.filterwarnings("ignore:html5lib:DeprecationWarning")  # in TensorBoard's own copy
@pytest.mark.parametrize("seed", range(24))
def test_all_three_name_the_trial_that_pandas_picks(seed, monkeypatch):
    rng, has_classes, is_a_search = np.random.default_rng(seed), seed % 2 == 1, seed % 6 >= 4
    records = random_records(rng, has_classes)
    monkeypatch.setattr("uat.report.write._Writer.show", lambda *arguments: None)  # figures take most of the time
    with tempfile.TemporaryDirectory() as name, contextlib.redirect_stdout(io.StringIO()) as terminal:
        folder = Path(name)
        for each in (msgspec.structs.replace(each, command="uat find" if is_a_search else "") for each in records):
            (folder / each.trial).mkdir()
            write_result(folder / each.trial, each, {"w": np.zeros(1)} if each.status == "ok" else None)
        found = rng.choice([each.trial for each in records if each.status == "ok"]).item()
        if is_a_search:
            stored = Answer("table", "rmse", [Statement("It was found.")], "relu", found)
            OutputFolder(folder).write({SEARCH_ANSWER: msgspec.json.encode(stored)})
        report.main([name])
        page = BeautifulSoup((folder / "report.html").read_text(), "html.parser").get_text(" ")
        shown = terminal.getvalue(), page, text_on_the_board(folder, monkeypatch)
        expected = found if is_a_search else picked_by_pandas(pd.read_csv(folder / "results.csv"), has_classes)
        assert list(pd.read_csv(folder / "tables" / "answers.csv").trial) == [expected]
    assert list(map(named_in, shown)) == [expected] * 3


@pytest.mark.parametrize("seed", range(20))
def test_the_lowest_is_the_lowest_in_the_table(seed):
    conclusions = conclude(random_records(np.random.default_rng(seed), has_classes=False), ["optim.lr"])
    ((panel, answer),) = conclusions.by_panel.items()
    table = tables.architectures(panel, ["optim.lr"])
    errors = pd.DataFrame(table.rows, columns=table.header).set_index("architecture").val_rmse
    assert answer.architecture == errors.idxmin()


def test_more_seeds_on_either_side_keep_a_verdict():
    rng = np.random.default_rng(0)
    seeds = {1: range(8), 2: [*range(5), 20, 21]}
    records = [
        record(depth, 50, seed, *(rng.lognormal(0, 0.05, 2) / depth)) for depth in seeds for seed in seeds[depth]
    ]
    (verdict,) = conclude(records, []).judgement.verdicts
    assert verdict.outcome == "second"
    assert verdict.comparison.estimate.seeds == 5


def test_a_search_and_its_report_agree(tmp_path):
    overrides = ["target=runge", "model=polynomial,spline", "progress=false"]
    found = uat.find(overrides, tmp_path / "out", max=1e-2)
    assert named_in((tmp_path / "out" / "report.html").read_text()) == found.trial.name
    for options in ([], ["--metric", "max", "--tolerance", "1e-2"]):
        assert named_in(command("report", "out", *options, cwd=tmp_path).stdout) == found.trial.name
    assert "is reached" in command("report", "out", "--tolerance", "0.05", cwd=tmp_path).stdout


@pytest.mark.parametrize(("training_exponent", "is_doubted"), [(-0.3, True), (-0.05, False)])
def test_an_exponent_that_measures_a_lack_of_data_says_so(training_exponent, is_doubted):
    records = [
        record(1, size, seed, size**-0.05, size**-0.05, train_rmse=(size / 50) ** training_exponent * 50**-0.05)
        for size in (50, 100, 200)
        for seed in range(5)
    ]
    (answer,) = conclude(records, []).answers
    assert any("lack of data" in doubt for doubt in answer.doubts) == is_doubted
    assert ("lack of data" in tables.exponents(panels(records, [])[0]).rows[0][-1]) == is_doubted


def test_what_uat_chose_is_on_show(tmp_path):
    sweep = f"target=runge {SMALL} data.noise=0.5 model.width=32,64 train.steps=400 train.log_every=10 seed=0,1"
    printed = command("train", "-m", *sweep.split(), "hydra.sweep.dir=out", cwd=tmp_path).stdout
    table = pd.read_csv(tmp_path / "out" / "results.csv").set_index("trial")
    for trial, best_step in table.best_step.items():
        curve = msgspec.json.decode((tmp_path / "out" / trial / "record.json").read_bytes())["curve"]
        assert best_step == curve["step"][np.argmin(curve["val"])]
    row = table.loc[named_in(printed)]
    for text in (printed, (tmp_path / "out" / "report.html").read_text()):
        words = " ".join(text.split())
        assert f"learning rate {row.lr:g}, weight decay {row['optim.weight_decay']:g}" in words
        assert f"step {row.best_step} of 400" in words
        assert "double descent" in words


def test_an_outlier_is_named_before_the_first_figure(run, tmp_path):
    x = np.linspace(0, 1, 200)
    pd.DataFrame({"x": x, "y": np.where(np.arange(200) == 77, 6366, x)}).to_csv(tmp_path / "t.csv", index=False)
    run(f"target=table target.path={tmp_path}/t.csv target.y=y model=linear,spline report=true", out=tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.index("6366 is used") < page.index("<img")


def test_a_swept_false_is_a_value_only_where_the_key_applies(run):
    table = run(f"{SMALL} model=mlp,linear model.residual=false,true train.steps=2 optim.lr=0.01")
    loaded = pd.read_csv(table.folder[0].parent / "results.csv")
    assert loaded.groupby("model.residual").model.agg(list).to_dict() == {False: ["mlp"], True: ["mlp"]}


def test_a_name_shows_each_swept_key_and_a_stored_trial_keeps_its_own(run, tmp_path):
    common = f"{SMALL} target=formula train.steps=2 optim.lr=0.01 optim.weight_decay=0"
    (first,) = run(f"{common} target.expr='x*2'", out=tmp_path).trial
    table = run(f"{common} target.expr='x*2','x+2','x^2' optim.schedule=cosine,constant data.noise=0,0.1", out=tmp_path)
    assert len({trial.rpartition("-")[0] for trial in table.trial}) == 12
    assert first in set(table.trial)
    assert table.trial.str.contains("schedule_constant").sum() == 6


def test_one_stray_trial_does_not_set_the_other_seeds_aside():
    records = [
        record(depth, 50, seed, *[9.0 if seed == 3 else 1 / depth] * 2) for depth in (1, 2) for seed in range(10)
    ]
    (answer,) = conclude([*records, record(3, 50, 3, 5.0, 5.0)], []).answers
    assert "depth 2" in answer.architecture


def test_an_accuracy_is_no_tolerance_for_a_regression(run, tmp_path):
    run(f"target=ball {SMALL} model=polynomial train.loss=mse,logistic", out=tmp_path)
    printed = command("report", ".", "--metric", "accuracy", "--tolerance", "0.5", cwd=tmp_path).stdout
    assert "Accuracy 0.5 is reached" in printed
    assert "RMSE" not in printed


def test_a_problem_that_is_added_to_a_search_gets_its_own_answer(run, tmp_path):
    found = uat.find(["target=runge", "model=spline", "progress=false", "report=false"], tmp_path, rmse=1e-2)
    (added,) = run(f"target=sine {SMALL} model=linear report=true", out=tmp_path).trial
    assert list(pd.read_csv(tmp_path / "tables" / "answers.csv").trial) == [found.trial.name, added]


def test_the_chosen_rate_can_be_plotted(run, tmp_path):
    table = run(f"target=sine {SMALL} model.width=2,8 train.steps=40", out=tmp_path)
    (line,) = uat.plot(tmp_path, x="model.width", y="lr").axes[0].lines
    np.testing.assert_allclose(line.get_ydata(), table.lr)
