import base64
import itertools
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from helpers import SMALL, command
from hypothesis import given
from hypothesis import strategies as st
from synthetic import record

import uat
from uat.records.record import Curve
from uat.report import figures
from uat.report.groups import panels
from uat.report.latex import to_latex
from uat.report.style import log_ticks
from uat.report.summary import summary

SWEEP = f"{SMALL} target=runge model.depth=1,2 model.params=20,40,80 optim.lr=0.01,0.03 train.steps=60 seed=0,1"


def test_the_page_is_self_contained_with_every_figure_and_table_beside_it(run, tmp_path):
    run(f"{SWEEP} model=mlp,spline,construction,random_features report=true", out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    names = {"error_vs_params", "error_vs_arithmetic", "heat_map", "learning_curves"}
    assert {path.name for path in (tmp_path / "figures").iterdir()} == {
        f"{name}.{kind}" for name in names for kind in ("png", "pdf")
    }
    assert not re.search(r'(src|href)="(?!data:)', page) and page.index("lowest validation error") < page.index("<img")
    assert "uat train -m report=false" in page and np.__version__ in page
    assert (
        len(pd.read_csv(tmp_path / "tables" / "architectures.csv")) == 15
        and len(pd.read_csv(tmp_path / "tables" / "exponents.csv")) == 5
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
    assert "polynomial, degree 9" in page and "is damaged" in page and "1 trials in a have begun" in page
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


def twenty_series():
    grid = itertools.product("abcdefghij", (1, 2), (40, 80), range(2))
    curve = Curve([0, 1], [1.0, 0.5], [1.0, 0.5])
    records = [
        record(depth, size, seed, ord(name) / size / 100, 1 / size, activation=name) for name, depth, size, seed in grid
    ]
    return [msgspec.structs.replace(each, curve=curve) for each in records]


def test_what_is_left_out_is_counted_and_is_the_worst():
    records = twenty_series()
    (panel,) = panels(records, [])
    maps, curves = figures.heat_maps(panel), figures.learning_curves(panel)
    assert "2 more are not shown" in maps.get_supxlabel() and "10 more are not shown" in curves.get_supxlabel()
    assert [axes.get_title() for axes in maps.axes[:8]] == list("abcdefgh")
    assert {line.get_label()[0] for line in curves.axes[0].lines} == set("abcde")
    assert all(f"{name}, depth 2, width 40" in summary(records, [], records) for name in "abcdefghij")


def test_one_wild_fit_does_not_flatten_the_others():
    (panel,) = panels([record(1, size, 0, error, error) for size, error in ((10, 0.5), (20, 0.1), (40, 1e12))], [])
    figure = figures.against_params(panel)
    assert figure.axes[0].get_ylim() == pytest.approx((0.1 / 1.5, 10)) and "1 of the 3" in figure.get_supxlabel()
    assert figures.against_arithmetic(panel) is None


@given(low=st.floats(-20, 9), decades=st.floats(0.01, 30))
def test_ticks_reach_across_any_axis(low, decades):
    places = (np.log10(log_ticks(10**low, 10 ** (low + decades))) - low) / decades
    assert 3 <= len(places) <= 8 and -1e-6 <= places[0] < 0.34 and 0.66 < places[-1] <= 1 + 1e-6


def test_the_answer_comes_first_and_its_commands_work_from_anywhere(tmp_path):
    x = np.linspace(0, 1, 60)
    pd.DataFrame({"x": x, "y": np.exp(3 * x)}).to_csv(tmp_path / "t.csv", index=False)
    sweep = (
        "train",
        "-m",
        "target=table",
        "target.path=t.csv",
        "target.y=y",
        "model=polynomial,spline",
        "model.params=4,6",
        "seed=0,1",
    )
    printed = command(*sweep, f"hydra.sweep.dir={tmp_path}-out", cwd=tmp_path).stdout
    page = BeautifulSoup(Path(f"{tmp_path}-out", "report.html").read_text(), "html.parser")
    before_the_figure = page.find("figure").find_previous_siblings()[::-1]
    assert [each.name for each in before_the_figure] == ["h1", "h2", "div", "p", "pre", "ul", "p", "h3", "div"]
    assert len(before_the_figure[2].find_all("p")) == 2 and "The fewest parameters" in printed
    for line in before_the_figure[4].text.splitlines():
        assert line in printed and command(*shlex.split(line)[1:], cwd="/").returncode == 0
    assert "no data are shown" not in Path(shlex.split(line)[-1], "inspect.html").read_text()


def test_a_studys_figure_is_not_shown_again(run, tmp_path):
    run(f"study=quickstart {SMALL} train.steps=2 seed=0 report=true", out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    plain = base64.b64encode((tmp_path / "figures" / "error_vs_params.png").read_bytes()).decode()
    assert plain not in page and "<img" in page


def test_for_a_paper(run, tmp_path):
    table = run(
        "target=runge model=polynomial,spline model.params=9 data.n_train=20,40,80 seed=0,1,2", out=tmp_path / "out"
    )
    figure = uat.plot(tmp_path / "out", x="data.n_train")
    lines = {line.get_label(): line.get_xydata() for line in figure.axes[0].lines}
    wanted = table[table.model == "spline"].groupby("data.n_train").test_rmse.median().reset_index()
    assert len(figure.axes) == 1 and set(lines) == {"polynomial", "spline"}
    np.testing.assert_allclose(lines["spline"], wanted)

    options = "--x", "data.n_train", "--lines", "model", "--latex", "--width", "3.25in", "--out", "paper"
    assert "paper/figures/error_vs_key.pdf" in command("report", "out", *options, cwd=tmp_path).stdout
    pdf = (tmp_path / "paper" / "figures" / "error_vs_key.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 234 " in pdf and b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert (tmp_path / "paper" / "tables" / "verdicts.tex").read_text().startswith("\\begin{tabular}")
    for arguments, message in (
        (["--x", "data.n_trian"], "'data.n_train'"),
        (["--x", "data.noise"], "two numbers"),
        (["--width", "wide"], "such as 3.25in"),
    ):
        assert message in command("report", "out", *arguments, cwd=tmp_path).stderr


def test_latex_keeps_text_as_text():
    lines = to_latex(["name", "1e-05"], [["[a]_50% & \\input{x}", 2.5e-7], ["b", None]]).decode().splitlines()
    assert lines[0] == r"\begin{tabular}{lr}" and lines[2] == r"name & $1 \times 10^{-5}$ \\"
    assert lines[4] == r"{}[a]\_50\% \& \textbackslash{}input\{x\} & $2.5 \times 10^{-7}$ \\"


def test_any_column_is_plotted_against_any_keys(run, tmp_path):
    table = run(f"{SWEEP} optim.schedule=cosine,constant", out=tmp_path)
    best = table.loc[table.groupby(["model.params", "optim.schedule", "seed"]).val_rmse.idxmin()]
    medians = best.groupby(["optim.schedule", "model.params"]).train_rmse.median().unstack()
    heat = uat.plot(tmp_path, y="train_rmse", heat=["model.params", "optim.schedule"])
    np.testing.assert_allclose(heat.axes[0].collections[0].get_array(), medians)
    lines = uat.plot(tmp_path, x="model.params", y="train_rmse", lines="optim.schedule").axes[0].lines
    np.testing.assert_allclose([line.get_ydata() for line in lines], medians)
    assert "two keys" in command("report", ".", "--heat", "depth", cwd=tmp_path).stderr
    assert "is for classes" in command("report", ".", "--metric", "accuracy", cwd=tmp_path).stderr


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="it needs pdflatex, booktabs and pdftotext")
def test_the_tables_compile_and_the_figures_open(run, tmp_path):
    x = np.linspace(0, 1, 80)
    pd.DataFrame({"x": x, "y": np.exp(3 * x)}).to_csv(tmp_path / "50%_&_#1.csv", index=False)
    sweep = "target=table target.y=y model=mlp,spline model.depth=1,2 model.params=20,40,80 train.steps=20 seed=0,1"
    run(f"{sweep} optim.lr=0.01", f"target.path='{tmp_path}/50%_&_#1.csv'", out=tmp_path / "out")
    command(
        "report", "out", "--latex", "--width", "3.25in", "--heat", "depth,model.params", "-o", "paper", cwd=tmp_path
    )
    paper = tmp_path / "paper"
    tables, pdfs = sorted(paper.glob("tables/*.tex")), sorted(paper.glob("figures/*.pdf"))
    assert {path.stem for path in tables} == {"answers", "architectures", "exponents", "levels", "verdicts"}
    body = [rf"\resizebox{{\linewidth}}{{!}}{{\input{{{path}}}}}\par" for path in tables]
    body += [rf"\includegraphics{{{path}}}\par" for path in pdfs]
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (paper / "paper.tex").write_text("\n".join([preamble, *body, r"\end{document}"]))
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=paper, check=True, stdin=subprocess.DEVNULL)

    def text_of(path):
        return subprocess.run(["pdftotext", path, "-"], capture_output=True, text=True, check=True).stdout

    assert "relu, depth 2" in text_of(paper / "paper.pdf")
    assert len(pdfs) >= 4
    assert all(re.search("RMSE|loss", text_of(path)) for path in pdfs)
