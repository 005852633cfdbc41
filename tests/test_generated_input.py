"""Whatever is typed either runs or gets a clear message."""

import contextlib
import tempfile
from pathlib import Path

import pytest
from helpers import choices
from hypothesis import example, given, settings
from hypothesis import strategies as st

import uat
from uat.data.catalogue import open_target
from uat.data.dataset import Request
from uat.data.formula import FUNCTIONS
from uat.records.store import read_records
from uat.report.answers import answer
from uat.report.groups import panels
from uat.report.judge import judge
from uat.settings import KEY_TYPES, OPTION_KEYS, DataSettings, TargetSettings

TINY = "data.n_train=12 data.n_val=4 data.n_test=4 train.steps=2 model.width=3 model.knots=2"


def runs_or_refuses(*overrides):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(uat.UatError):
        table = uat.run([*overrides, "report=false", "progress=false", "device=cpu"], folder)
        assert "failed" not in set(table.status), table.reason.tolist()
        for panel, verdicts in judge(panels(read_records(Path(folder))[0], ["optim.lr"])).of_panel.items():
            assert answer(panel, verdicts) and all(verdict.row() for verdict in verdicts)


values = st.sampled_from(
    [
        "0",
        "1",
        "2",
        "3",
        "-1",
        "0.5",
        "1e-300",
        "1e300",
        "nan",
        "null",
        "true",
        "x",
        "y",
        "x0",
        "''",
        "[]",
        "[1,2]",
        "[[0,1]]",
        "[[1,[2]]]",
        "{a:1}",
        "${seed}",
        "${nope}",
        "???",
        "1,2",
        "range(2)",
        "interval(0,1)",
        "é",
        "a.b",
        "auto",
        "grid",
        "sobol",
        "ordered",
        "logistic",
        "float64",
        "torch",
        "layer",
        "swiglu",
        "construction",
        "sawtooth",
    ]
)
keys = st.sampled_from([key for key in KEY_TYPES if key not in OPTION_KEYS] + ["tune", "model", "data", "~seed", "+x"])


@pytest.mark.parametrize("examples", [50, pytest.param(150, marks=pytest.mark.slow)])
def test_configurations(examples):
    targets = st.sampled_from(["runge", "ball", "radial", "sawtooth", "teacher"])
    generated = given(targets, st.sampled_from(choices("optim")), st.lists(st.tuples(keys, values), max_size=2))
    settings(max_examples=examples)(generated(runs_or_refuses_with))()


def runs_or_refuses_with(target, optim, changes):
    models = "model=mlp,polynomial,piecewise_linear,random_features"
    runs_or_refuses(
        f"target={target}", f"optim={optim}", models, *TINY.split(), *(f"{key}={value}" for key, value in changes)
    )


atoms = st.sampled_from(["x", "x0", "x1", "pi", "0", "2", "1e308", "1e-320", "9" * 400, "y"])
formulas = st.recursive(
    atoms,
    lambda inner: (
        st.builds("({}{}{})".format, inner, st.sampled_from(["+", "-", "*", "/", "^", "%", "<", ",", " if "]), inner)
        | st.builds("{}({})".format, st.sampled_from(list(FUNCTIONS)), inner)
    ),
)


@settings(max_examples=400)
@given(formulas | st.text("x01(),.[]+-*^e_'\\\0 é", max_size=12))
@example("9**9**9")
@example("(" * 1500 + "x" + ")" * 1500)
@example("x" + "+x" * 1900)
@example("__import__('os').system('echo no')")
@example("x" * 10**6)
def test_formulas(text):
    with contextlib.suppress(uat.UatError):
        data = open_target(Request(TargetSettings("formula", expr=text))).draw(DataSettings(5, 5, 5, seed=0))
        assert len(data.test) == 5 and abs(data.y).max() < float("inf")


@settings(max_examples=25)
@given(formulas)
def test_formulas_through_a_sweep(text):
    runs_or_refuses(
        "target=formula", f"target.expr={text}", "model=mlp,spline,boosted_trees", "model.trees=2", *TINY.split()
    )


cells = st.sampled_from(
    ["1", "2", "3.5", "-4e2", "1,5", "1e400", "1e300", "", " ", "NA", "a", "b", '"', '"x,y"', "y", "#", "é", "1.000"]
)


@settings(max_examples=400)
@given(
    st.sampled_from(["x,y", "y", "x,y,z", ",y", "", "title\nx,y"]),
    st.lists(st.lists(cells, min_size=2, max_size=2) | st.lists(cells, max_size=4), max_size=9),
    st.sampled_from([",", ";", "\t", " "]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
def test_tables(header, rows, delimiter, newline, encoding):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(uat.UatError):
        path = Path(folder, "t.csv")
        path.write_bytes(newline.join([header.replace(",", delimiter), *map(delimiter.join, rows)]).encode(encoding))
        open_target(Request(TargetSettings("table", path=str(path), y="y"))).sizes(DataSettings())
        runs_or_refuses("target=table", f"target.path={path}", "target.y=y", "model=mlp,linear", "train.steps=2")
