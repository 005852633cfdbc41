import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, command, needs

import uat
from uat.models.activations import ACTIVATIONS

RUNNER = """
import runpy, sys
import numpy as np
sys.modules["uat"] = None  # importing it now fails
for path in sys.argv[1:]:
    x = np.load("x.npy")
    if path.endswith(".pt2"):
        import torch
        module = torch.export.load(path).module()
        y = module(torch.tensor(x)).numpy()
        assert module(torch.tensor(x[:1]).float()).shape == y[:1].shape
    elif path.endswith(".onnx"):
        import onnxruntime
        y = onnxruntime.InferenceSession(path).run(["y"], {"x": x})[0]
    else:
        predict = runpy.run_path(path)["predict"]
        y = np.array([predict(*row) for row in x.tolist()]).reshape(len(x), -1)
    np.save(path + ".npy", y)
"""


def check_exports(tmp_path, folders, formats, x, trust=False):
    np.save(tmp_path / "x.npy", x)
    options = {"trust": True} if trust else {}
    paths = [uat.export(folder, kind, **options) for folder in folders for kind in formats]
    subprocess.run([sys.executable, "-I", "-c", RUNNER, *paths], cwd=tmp_path, check=True)
    for path in paths:
        model = uat.load(path.parent, **options)
        wanted, tolerance = model(x).numpy(), 1e-10 if model.record.settings["dtype"] == "float64" else 2e-5
        np.testing.assert_allclose(
            np.load(f"{path}.npy"), wanted, atol=tolerance * np.abs(wanted).max(), rtol=0, err_msg=str(path)
        )


X = np.random.default_rng(0).uniform([9, -1], [13, 1], (50, 2))
TARGET = "target=formula", "target.expr=[x0*sin(x1),x0]", "target.domain=[[10,12],[-1,1]]"


ONNX = pytest.param("onnx", marks=needs("onnxruntime"))


@pytest.mark.parametrize("kind", ["torch", ONNX, "formula"])
def test_networks_and_polynomials_in_every_format(run, tmp_path, kind):
    nets = run(f"{SMALL} train.steps=5 model.width=4 model.activation=gelu,swiglu dtype=float64", *TARGET)
    others = run("model=mlp,polynomial model.width=4 model.degree=9 train.steps=5", *TARGET)
    ball = run("target=ball train.loss=logistic model=linear")
    check_exports(tmp_path, pd.concat([nets, others, ball]).folder, [kind], X)


def test_every_other_formula(run, tmp_path):
    table = run(
        f"{SMALL} train.steps=5 model=mlp,linear_stack,random_features,polynomial model.width=3,450 model.depth=1 "
        "model.activation=relu,tanh,sigmoid,silu,reglu model.degree=0,2 dtype=float64",
        *TARGET,
    )
    check_exports(tmp_path, table.folder, ["formula"], X)


@pytest.mark.parametrize("kind", ["torch", ONNX])
def test_grids_and_trees_as_graphs(run, tmp_path, kind):
    table = run("model=piecewise_linear,spline,boosted_trees model.params=60", *TARGET)
    check_exports(tmp_path, table.folder, [kind], X)
    with pytest.raises(uat.UatError, match="no short formula"):
        uat.export(table.folder[0], "formula")


def test_a_columns_name_stays_a_comment(run, tmp_path):
    pd.DataFrame({"a\nimport os #": range(2, 40, 2), "y": range(19)}).to_parquet(tmp_path / "t.parquet")
    folder = run(f"target=table target.path={tmp_path}/t.parquet target.y=y model=linear").folder[0]
    assert "Wrote out.py" in command("export", folder, "-o", "out.py", cwd=tmp_path).stdout
    assert [line.split()[0] for line in (tmp_path / "out.py").read_text().splitlines()] == ["#", "def", "#", "return"]
    (tmp_path / "sim.py").write_text("mine")
    assert "did not write it" in command("export", folder.parent, "-o", "sim.py", cwd=tmp_path).stderr


def test_every_activation_plain_and_gated_as_a_formula(run, tmp_path):
    names = ",".join(name for name, activation in ACTIVATIONS.items() if activation.python)
    table = run(f"{SMALL} train.steps=2 model.width=3 model.activation={names} model.gated=false,true dtype=float64")
    check_exports(tmp_path, table.folder, ["formula"], X)


@needs("onnxruntime")
def test_softplus_and_classes_in_onnx(run, tmp_path):
    classes = "target=formula", "target.expr=(x0>0)+(x1>0)", "train.loss=cross_entropy"
    table = run(f"{SMALL} train.steps=2 model.width=3 model.activation=softplus dtype=float32,float64", *classes)
    check_exports(tmp_path, table.folder, ["onnx"], X)
