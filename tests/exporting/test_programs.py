"""The C and NumPy files against the model itself, in float64."""

import ctypes
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, command

import uat
from uat.exporting.formula import rounded_formula
from uat.exporting.program import operations
from uat.models.activations import ACTIVATIONS
from uat.records.store import read_record, read_weights

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Wmissing-prototypes", "-Werror"]
TARGET = "target=formula", "target.expr=[x0*sin(x1),x0*x2]", "target.domain=[[10,12],[-1,1],[2000,2020]]"
# Beyond the domain too, and on a lattice, where the piecewise-linear walk has ties.
X = np.concatenate(
    [
        np.random.default_rng(0).uniform([9, -1.5, 1995], [13, 1.5, 2025], (200, 3)),
        [[11, 0, 2010], [10, -1, 2000], [12, 1, 2020]],
    ]
)

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def compiled(path, outputs):
    library = path.with_suffix(".so")
    subprocess.run(["cc", *STRICT, "-O1", "-shared", "-fPIC", path, "-o", library, "-lm"], check=True)
    function = ctypes.CDLL(str(library)).predict
    function.argtypes, function.restype = [np.ctypeslib.ndpointer(np.float64)] * 2, None

    def predict(x):
        y = np.empty((len(x), outputs))
        for row, result in zip(np.ascontiguousarray(x, np.float64), y, strict=True):
            function(row, result)
        return y

    return predict


def check(folders, x):
    for folder in folders:
        wanted = uat.load(folder).double()(x).numpy()
        with_nan = np.array(x[:2], float)
        with_nan[0, -1] = np.nan
        in_c = compiled(uat.export(folder, "c"), wanted.shape[1])
        for predict in (in_c, runpy.run_path(uat.export(folder, "numpy"))["predict"]):
            errors = np.abs(predict(x) - wanted) / np.abs(wanted).max(axis=0)
            assert errors.max() < 1e-12, folder
            assert np.isnan(predict(with_nan)).all(axis=1).tolist() == [True, False]


def test_every_activation_plain_and_gated(run):
    names = ",".join(ACTIVATIONS)
    check(
        run(
            f"{SMALL} train.steps=2 optim=lm model.width=[3,4] model.activation={names} model.gated=false,true", *TARGET
        ).folder,
        X,
    )


def test_other_networks(run):
    common = f"{SMALL} train.steps=20 optim.lr=0.03 model.width=3"
    check(
        run(f"{common} model.residual=true model.norm=none,layer,rms model.activation=tanh,swiglu", *TARGET).folder, X
    )
    check(
        run(
            f"{common} model=siren,fourier,linear_stack,kan model.frequency=2 model.spline_degree=1,3,6", *TARGET
        ).folder,
        X,
    )
    check(run(f"{SMALL} model=kan model.width=[] train.steps=0", *TARGET).folder, X)


def test_every_classical_family(run):
    families = "linear,polynomial,piecewise_linear,spline,random_features,boosted_trees"
    check(run(f"model={families} model.degree=0,2,7 model.knots=2,5 model.trees=7 data.n_train=500", *TARGET).folder, X)
    check(
        run("model=polynomial,spline,piecewise_linear,boosted_trees,construction target=runge model.params=40").folder,
        X[:, 1:2],
    )


def test_classes_and_logarithms(run):
    classes = run(
        "target=formula target.expr=(x0>0)+(x1>0) train.loss=cross_entropy model=linear data.n_train=200 model.weight_decay=0.01"
    )
    two_classes = run("target=ball train.loss=logistic model=boosted_trees model.trees=3 data.n_train=200")
    logs = run("target=formula target.expr=x0^3/x1+1 target.domain=[1,3000] data.log=[x1,y] model=polynomial")
    check([*classes.folder, *two_classes.folder], X[:, :2] - [11, 0])
    check(logs.folder, X[:, ::2])


def test_the_ending_chooses_the_format_and_neither_needs_torch(run, tmp_path):
    (spline,), (line,) = run("model=spline").folder, run("model=linear").folder
    assert "call predict(x, y)" in command("export", spline, "-o", "m.c", cwd=tmp_path).stdout
    assert "a row for each point" in command("export", spline, "-o", "m.py", cwd=tmp_path).stdout
    assert "def predict(x0, x1)" in uat.export(line, out=tmp_path / "line.py").read_text()
    assert "names no format" in command("export", spline, "-o", "m.cpp", cwd=tmp_path).stderr
    script = f"import sys, uat; uat.export({str(line)!r}, 'c'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
    with pytest.raises(ValueError, match=r"Expected shape \(rows, 2\)"):
        runpy.run_path(tmp_path / "m.py")["predict"]([1.0, 2.0])


def test_column_names_stay_comments(run, tmp_path):
    names = ["*/ int broken; /*", "a\nimport os", "ends in \\", "??/", "größe\r\0"]
    values = np.random.default_rng(0).random((40, len(names) + 1))
    frame = pd.DataFrame(values, columns=[*names, "y */"])
    table = uat.run(["model=linear", "target.y='y */'", "report=false", "progress=false"], tmp_path, data=frame)
    check([tmp_path / table.trial[0]], values[:, :-1])
    comments, code = (tmp_path / table.trial[0] / "model.c").read_text().split("#include")
    assert "broken" in comments and "broken" not in code and comments.count("*/") == comments.count("\n") - 1


def test_operations_are_those_of_the_arithmetic(run):
    (folder,) = run(f"{SMALL} train.steps=0 model.width=[5,4] model.activation=tanh").folder
    record = read_record(folder)
    multiplications_and_additions, activations = 2 * (2 * 5 + 5 * 4 + 4), 5 + 4
    scaling = 2 * 3 + 3
    assert operations(record, read_weights(folder, record)) == multiplications_and_additions + activations + scaling


@pytest.mark.parametrize(
    "model", ["model=polynomial", "model=polynomial model.degree=6", "model.activation=tanh model.width=2 optim=lm"]
)
def test_a_formula_in_calendar_years_keeps_its_value(run, model):
    cubic = "target=formula", "target.expr=(x-2003)^3/50+x", "target.domain=[1990,2020]", "data.noise=0.3"
    (row,) = run(f"{model} data.n_train=200", *cubic).itertuples()
    fitted, years = uat.load(row.folder), np.linspace(1990, 2020, 301)
    wanted = fitted(years[:, None]).numpy()[:, 0]
    shown = rounded_formula(fitted)[0]
    for source, error in ((shown, 0.03), (uat.export(row.folder, "formula").read_text(), 1e-10)):
        names = {}
        exec(source, names)
        np.testing.assert_allclose([names["predict"](year) for year in years], wanted, rtol=0, atol=error)
    assert "x = x - 2000.0" in shown or "x = x - 2010.0" in shown
