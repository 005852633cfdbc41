import html
import itertools
import re

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, command
from matplotlib.collections import LineCollection

import uat
from uat.exporting.formula import network_layers
from uat.inspection.diagram import diagram
from uat.inspection.fit_figures import curve, slices
from uat.inspection.subject import Subject


def figures(page):
    names = {path.stem for path in page.with_suffix("").iterdir()}
    assert page.read_text().count("data:image/png") == len(names)
    return names


@pytest.mark.parametrize(
    ("overrides", "wanted"),
    [
        ("target=runge model.width=3 train.steps=50", "fit units layers diagram"),
        ("model.width=5 train.steps=5", "fit predicted slices units layers regions diagram"),
        (
            "target=ball target.dim=3 train.loss=logistic model.activation=swiglu train.steps=5",
            "confusion slices units diagram",
        ),
        ("target=runge model=spline", "fit"),
        ("target=runge model=boosted_trees", "fit"),
    ],
)
def test_the_page_shows_what_applies(run, overrides, wanted):
    row = run(f"{SMALL} {overrides}").iloc[0]
    page = uat.inspect(row.folder)
    assert figures(page) == set(wanted.split())
    if "pieces" in row:
        assert f"{row.pieces} distinct linear pieces" in page.read_text() and "more than 16." in page.read_text()
        assert f"{row.dead_units} of 6 units are dead" in page.read_text()


def test_a_linear_stack_is_shown_collapsed(run):
    page = uat.inspect(run(f"{SMALL} target=line model=linear_stack model.depth=3 optim=lm").folder[0]).read_text()
    assert "return 2*x + 1\n" in html.unescape(re.search("<pre>(.*)</pre>", page, re.DOTALL)[1])


def test_names_stay_text_and_a_lost_table_is_no_error(run, tmp_path):
    x = np.linspace(0, 1, 30)
    pd.DataFrame({"$x_1^{$": x, "<script>": x**2}).to_csv(tmp_path / "t.csv", index=False)
    folder = run(f"target=table target.path={tmp_path}/t.csv target.y=<script> model=polynomial").folder[0]
    assert "<script>" not in uat.inspect(folder).read_text()
    (tmp_path / "t.csv").unlink()
    assert command("inspect", folder, "-o", "page.html", cwd=tmp_path).returncode == 0
    assert "no data are shown" in (tmp_path / "page.html").read_text()


def test_a_text_column_gets_its_own_slice_and_no_region_map(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"kind": rng.choice(["a", "b", "c"], 200, p=[0.2, 0.6, 0.2]), "x": rng.random(200)})
    frame["y"] = frame.x + 2 * (frame.kind == "b")
    table = uat.run(
        [
            "target.y=y",
            "model.width=4",
            "optim=lm",
            "optim.weight_decay=0",
            "train.steps=30",
            "report=false",
            "progress=false",
        ],
        tmp_path,
        data=frame,
    )
    assert figures(uat.inspect(tmp_path / table.trial[0])) == {"predicted", "slices", "units", "layers", "diagram"}
    by_kind, along_x = slices(Subject.open(tmp_path / table.trial[0], trust=False), 0).axes
    assert [label.get_text() for label in by_kind.get_xticklabels()] == ["a", "b", "c"]
    np.testing.assert_allclose(by_kind.lines[0].get_ydata(), frame.x.mean() + np.array([0, 2, 0]), atol=0.1)
    assert np.interp(0.5, *along_x.lines[0].get_data()) == pytest.approx(2.5, abs=0.01)


def test_slices_are_of_the_inputs_that_matter(run):
    folder = run("target=formula target.expr=x29+x28 model=linear data.n_train=100").folder[0]
    figure = slices(Subject.open(folder, trust=False), 0)
    assert [axes.get_xlabel() for axes in figure.axes[-2:]] == ["x28", "x29"] and "18 more" in figure.get_supxlabel()


def test_the_fit_is_drawn_over_its_points(run):
    axes = curve(Subject.open(run("target=runge model=spline").folder[0], trust=False), 0).axes[0]
    order = {line.get_label(): line.get_zorder() for line in axes.lines}
    assert order["fit"] > order["training data"]


def drawn(run, overrides):
    subject = Subject.open(run(f"{SMALL} train.steps=0 {overrides}").folder[0], trust=False)
    figure = diagram(subject, network_layers(subject.model), [])
    figure.draw_without_rendering()
    return figure.axes[0]


@pytest.mark.parametrize(
    "shape", ["target=runge model.width=3", "model.width=[3,2,3]", "target=feynman_i_6_2b model.width=[3]"]
)
def test_a_diagrams_labels_do_not_overlap(run, shape):
    boxes = [text.get_window_extent() for text in drawn(run, shape).texts]
    assert len(boxes) > 15 and not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_a_diagram_shows_gates_and_skips(run):
    axes = drawn(run, "model.width=3 model.activation=swiglu model.residual=true")
    assert (
        sum(len(each.get_segments()) for each in axes.collections if isinstance(each, LineCollection))
        == 2 * (6 + 9) + 3
    )
    assert sum(getattr(text, "arrow_patch", None) is not None for text in axes.texts) == 3
