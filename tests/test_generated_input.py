"""Whatever is typed either runs or gets a clear message."""

import operator
import tempfile
from pathlib import Path

import pytest
from helpers import choices
from hypothesis import given, settings
from hypothesis import strategies as st

import uat
from uat.data.catalogue import open_target
from uat.data.dataset import Request
from uat.data.formula import FUNCTIONS
from uat.records.store import read_records
from uat.report.answers import answer_to
from uat.report.groups import panels
from uat.report.judge import judge
from uat.settings import KEY_TYPES, OPTION_KEYS, DataSettings, TargetSettings

TINY = "data.n_train=12 data.n_val=4 data.n_test=4 train.steps=2 model.width=3 model.knots=2"


def trains(*overrides):
    """False if it is refused."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            table = uat.run([*overrides, "report=false", "progress=false", "device=cpu"], folder)
        except uat.UatError:
            return False
        assert "failed" not in set(table.status), table.reason.tolist()
        for panel, verdicts in judge(panels(read_records(Path(folder))[0], ["optim.lr"])).of_panel.items():
            assert answer_to(panel, verdicts, None).statements
            assert all(verdict.row() for verdict in verdicts)
        return "ok" in set(table.status)


def share_that_works(examples, strategy, works):
    """A property that holds whenever the input is refused shows nothing unless much gets through."""
    outcomes = []

    @settings(max_examples=examples)
    @given(strategy)
    def check(case):
        outcomes.append(works(case))

    check()
    return sum(outcomes) / len(outcomes)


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
    cases = st.tuples(targets, st.sampled_from(choices("optim")), st.lists(st.tuples(keys, values), max_size=2))
    assert share_that_works(examples, cases, configuration_trains) > 0.15


def configuration_trains(case):
    target, optim, changes = case
    models = "model=mlp,polynomial,piecewise_linear,random_features"
    typed = (f"{key}={value}" for key, value in changes)
    return trains(f"target={target}", f"optim={optim}", models, *TINY.split(), *typed)


atoms = st.sampled_from(["x", "x0", "x1", "pi", "0", "2", "1e308", "1e-320", "9" * 400, "y"])
formulas = st.recursive(
    atoms,
    lambda inner: (
        st.builds("({}{}{})".format, inner, st.sampled_from(["+", "-", "*", "/", "^", "%", "<", ",", " if "]), inner)
        | st.builds("{}({})".format, st.sampled_from(list(FUNCTIONS)), inner)
    ),
)


def formula_is_sampled(text):
    try:
        data = open_target(Request(TargetSettings("formula", expr=text))).draw(DataSettings(5, 5, 5, seed=0))
    except uat.UatError:
        return False
    assert len(data.test) == 5
    assert abs(data.y).max() < float("inf")
    return True


def test_formulas():
    texts = formulas | st.text("x01(),.[]+-*^e_'\\\0 é", max_size=12)
    assert share_that_works(400, texts, formula_is_sampled) > 0.1


def test_hostile_formulas_are_refused():
    deep, long = "(" * 1500 + "x" + ")" * 1500, "x" + "+x" * 1900
    for text in ("9**9**9", deep, long, "__import__('os').system('echo no')", "x" * 10**6):
        assert not formula_is_sampled(text)


def test_formulas_through_a_sweep():
    def formula_trains(text):
        models = "model=mlp,spline,boosted_trees", "model.trees=2"
        return trains("target=formula", f"target.expr={text}", *models, *TINY.split())

    assert share_that_works(40, formulas, formula_trains) > 0.15


cells = st.sampled_from(
    ["1", "2", "3.5", "-4e2", "1,5", "1e400", "1e300", "", " ", "NA", "a", "b", '"', '"x,y"', "y", "#", "é", "1.000"]
)


numbers = st.integers(-999, 999).map(lambda number: str(number / 8))
odd_rows = st.lists(cells, min_size=2, max_size=2) | st.lists(cells, max_size=4)
files = st.tuples(
    st.sampled_from(["x,y", "y", "x,y,z", ",y", "", "title\nx,y"]),
    st.builds(operator.add, st.lists(st.tuples(numbers, numbers), max_size=12), st.lists(odd_rows, max_size=4)).flatmap(
        st.permutations
    ),
    st.sampled_from([",", ";", "\t", " "]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)


def test_tables(tmp_path):
    def table_trains(case):
        header, rows, delimiter, newline, encoding = case
        path = tmp_path / "t.csv"
        path.write_bytes(newline.join([header.replace(",", delimiter), *map(delimiter.join, rows)]).encode(encoding))
        try:
            open_target(Request(TargetSettings("table", path=str(path), y="y"))).sizes(DataSettings())
        except uat.UatError:
            return False
        return trains("target=table", f"target.path={path}", "target.y=y", "model=mlp,linear", "train.steps=2")

    assert share_that_works(400, files, table_trains) > 0.1
