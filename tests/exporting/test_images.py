"""A model fitted to images takes images, with their constant pixels, wherever it is used."""

import io
import runpy
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import command, needs

import uat

IMAGES = np.random.default_rng(0).integers(0, 256, (120, 2, 3, 4)).astype(np.uint8)
IMAGES[:, :, 0] = 0
NEW = np.random.default_rng(1).integers(0, 256, (3, 2, 3, 4)).astype(np.float64)


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    out = tmp_path_factory.mktemp("images")
    words = "model.width=4 model.activation=tanh train.loss=cross_entropy train.steps=9 optim.lr=0.01 dtype=float64"
    return out / uat.run([*words.split(), "report=false"], out, data=(IMAGES, IMAGES[:, 1, 2, 3] // 90)).trial[0]


def with_torch(path):
    return torch.export.load(path).module()(torch.tensor(NEW)).numpy()


def with_onnx(path):
    import onnxruntime

    return onnxruntime.InferenceSession(path).run(["y"], {"x": NEW})[0]


def with_numpy(path):
    return runpy.run_path(path)["predict"](NEW)


def with_formula(path):
    return [runpy.run_path(path)["predict"](image) for image in NEW.astype(np.uint8)]


def with_c(path):
    images = str(NEW.tolist()).replace("[", "{").replace("]", "}")
    calls = 'for (int n = 0; n < 3; n++) { predict(x[n], y); printf("%.17g %.17g %.17g\\n", y[0], y[1], y[2]); }'
    main = f"const double x[3][2][3][4] = {images}; int main(void) {{ double y[3]; {calls} }}"
    (path.parent / "main.c").write_text(f'#include <stdio.h>\n#include "model.c"\n{main}\n')
    subprocess.run(["cc", "-std=c99", "-pedantic", "-Wall", "-Werror", "main.c", "-lm"], cwd=path.parent, check=True)
    return np.loadtxt(io.BytesIO(subprocess.check_output(path.parent / "a.out")))


@pytest.mark.parametrize(
    "predict",
    [
        with_torch,
        pytest.param(with_onnx, marks=needs("onnxruntime")),
        with_numpy,
        with_formula,
        pytest.param(with_c, marks=pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")),
    ],
)
def test_every_export(trial, tmp_path, predict):
    path = uat.export(trial, predict.__name__.removeprefix("with_"), tmp_path)
    np.testing.assert_allclose(predict(path), uat.load(trial)(NEW), rtol=1e-9)


def test_the_loaded_model_refuses_other_axes_and_is_not_swamped_by_a_pixel_that_was_dark(trial):
    model = uat.load(trial)
    assert model.standardise(torch.tensor(NEW)).abs().max() < 5
    with pytest.raises(uat.UatError, match=r"\(rows, 2, 3, 4\)"):
        model(NEW.transpose(0, 2, 3, 1))


def test_predict_and_inspect(trial, tmp_path):
    np.savez(tmp_path / "new.npz", x=NEW)
    predicted = pd.read_csv(io.StringIO(command("predict", trial, "new.npz", cwd=tmp_path).stdout))
    np.testing.assert_allclose(predicted.iloc[:, :3], uat.load(trial)(NEW))
    np.savez(tmp_path / "new.npz", x=NEW.transpose(0, 2, 3, 1))
    assert "has rows of shape (3, 4, 2)" in command("predict", trial, "new.npz", cwd=tmp_path).stderr
    assert command("inspect", trial, cwd=tmp_path).returncode == 0
    assert "no data are shown" not in (trial / "inspect.html").read_text()
