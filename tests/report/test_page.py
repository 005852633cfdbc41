import itertools
import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, command
from serving import serving
from synthetic import record

from uat.report import figures
from uat.report.groups import panels

SWEEP = f"{SMALL} target=runge model.depth=1,2 model.params=20,40,80 optim.lr=0.01,0.03 train.steps=60 seed=0,1"


def test_the_page_is_self_contained_with_every_figure_and_table_beside_it(run, tmp_path):
    run(f"{SWEEP} model=mlp,spline,construction report=true", out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    names = {"error_vs_params", "error_vs_arithmetic", "heat_map", "learning_curves"}
    assert {path.name for path in (tmp_path / "figures").iterdir()} == {
        f"{name}.{kind}" for name in names for kind in ("png", "pdf")
    }
    assert not re.search(r'(src|href)="(?!data:)', page) and page.index("lowest validation error") < page.index("<img")
    assert "uat train -m report=false" in page and np.__version__ in page
    assert (
        len(pd.read_csv(tmp_path / "tables" / "architectures.csv")) == 12
        and len(pd.read_csv(tmp_path / "tables" / "exponents.csv")) == 4
    )


def test_partial_and_several_sweeps_and_a_tolerance(run, tmp_path):
    first = run(SWEEP, out=tmp_path / "a")
    run(f"{SMALL} target=runge model=polynomial model.params=10,30 seed=0,1", out=tmp_path / "b")
    (first.folder[0] / "record.json").unlink()
    (first.folder[1] / "record.json").write_text("{")
    result = command("report", "a", "b", "--tolerance", "0.5", "--metric", "max", cwd=tmp_path)
    trial = re.search(r"Use the trial (\S+)", result.stdout)[1]
    assert (tmp_path / trial / "weights.safetensors").exists() and "Largest error 0.5" in result.stdout
    page = (tmp_path / "a" / "comparison" / "report.html").read_text()
    assert "polynomial degree 9" in page and "is damaged" in page and "1 trials in a have begun" in page
    assert "holds no finished trial" in command("report", "a/comparison", cwd=tmp_path).stderr


def test_users_names_stay_text(run, tmp_path):
    x = np.linspace(0, 1, 40)
    pd.DataFrame({"x": x, "<script>": x**2, "$x_1^^$": x**3, "=2+2": x}).to_csv(tmp_path / "$a__$<b>.csv", index=False)
    names = f"target.path={tmp_path}/$a__$<b>.csv", "target.y=<script>,=2+2,$x_1^^$"
    run("target=table target.x=x model=polynomial report=true", *names, out=tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page and "$x_1^^$" in page
    assert set(pd.read_csv(tmp_path / "out" / "results.csv")["target.y"]) == {"<script>", "$x_1^^$", "'=2+2"}


def test_twenty_series_have_their_own_looks_and_no_labels_overlap():
    grid = itertools.product(["relu", "gelu", "sigmoid", "tanh", "swiglu"], (1, 2, 4, 8), (40, 80, 160), range(3))
    (panel,) = panels(
        [
            record(depth, size, seed, 1 / size / depth, len(name) / size / depth, activation=name)
            for name, depth, size, seed in grid
        ],
        [],
    )
    assert len({tuple(look.values()) for look in figures.looks(panel.series)}) == 20
    figure = figures.against_params(panel)
    figure.draw_without_rendering()
    axes, legend = figure.axes[0], figure.legends[0]
    ticks = [tick.label1 for axis in (axes.xaxis, axes.yaxis) for tick in axis._update_ticks()]
    boxes = [
        text.get_window_extent()
        for text in (*legend.get_texts(), *ticks, axes.title, axes.xaxis.label, axes.yaxis.label)
    ]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert not legend.get_window_extent().overlaps(axes.get_window_extent()) and all(
        figure.bbox.containsx(box.x1) for box in boxes
    )


def test_the_board_serves_medians_bands_figures_hparams_and_chosen_trials(run, tmp_path):
    table = run(f"{SWEEP} seed=0,1,2 optim.lr=0.01 report=true", out=tmp_path)
    with serving("uat", "board", tmp_path, "model.depth=2") as get:
        runs = get("plugin/scalars/tags", lambda runs: len(runs) == 3 + 9)
        mine = table[(table.depth == 2) & (table["model.params"] == 80)]
        name = f"runge/relu {mine.width.iloc[0]} x 2"
        assert {"loss/val/low", "loss/val/median", "loss/val/high"} <= set(runs[name])
        assert get("plugin/scalars/scalars", bool, run=name, tag="final/test_rmse")[0][2] == pytest.approx(
            mine.test_rmse.median()
        )
        assert "report/error_vs_params" in get("plugin/images/tags", bool)["report"]
        assert "loss/val/high" in json.dumps(get("plugin/custom_scalars/layout", bool))
        assert "params" in {info["name"] for info in get("plugin/hparams/experiment", bool, body=b"{}")["hparamInfos"]}
