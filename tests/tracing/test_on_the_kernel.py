import ctypes

import numpy as np
import pytest
import torch
from against_autograd import check_with_module, traced_net
from helpers import SMALL, command, pack_of
from torch import nn

import uat
from uat.engines.numba.activating import compiled_activation
from uat.engines.numba.mlp_trainer import MlpTrainer
from uat.engines.numba.products import STRIDE, TILE
from uat.models.activation_modules import _Function
from uat.records.store import read_record
from uat.tracing.operations import formula_of
from uat.tracing.trace import Tracer

MODULES = [
    *(nn.ReLU6(), nn.LeakyReLU(0.2), nn.SELU(), nn.CELU(0.5), nn.GELU("tanh"), nn.Mish(), nn.Softplus(2.0, 10.0)),
    *(nn.Softsign(), nn.Hardswish(), nn.Softshrink(), nn.Tanhshrink(), nn.LogSigmoid(), nn.Threshold(0.1, -1.0)),
]


def on_the_kernel(module, z):
    """The compiled activation's values and slopes."""
    compiled = compiled_activation(formula_of(Tracer().trace(module, 2).source), 0, 0, z.dtype)
    values, slopes = np.zeros((2, -(-len(z) // TILE), STRIDE), z.dtype)
    slopes[:, :TILE] = np.resize(z, (len(slopes), TILE))
    kinds = compiled.ctypes.argtypes
    pointers = (ctypes.cast(array.ctypes.data, kinds[0]) for array in (values, slopes))
    compiled.ctypes(*pointers, None, None, None, None, len(slopes), TILE)
    return [each[:, :TILE].ravel()[: len(z)] for each in (values, slopes)]


def both_signs(dtype, largest):
    sizes = np.concatenate([np.arange(0, 12, 1 / 64), np.geomspace(1e-18, largest, 600)])
    return np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)


@pytest.mark.parametrize("module", MODULES, ids=lambda module: type(module).__name__)
def test_torchs_activations_match_autograd_at_large_inputs_and_nan(module):
    z = both_signs(np.float32, 1e12)
    leaf = torch.tensor(z).double().requires_grad_()
    expected = module(leaf)
    (expected_slopes,) = torch.autograd.grad(expected.sum(), leaf)
    values, slopes = on_the_kernel(module, z)
    np.testing.assert_allclose(values, expected.detach(), rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(slopes[:-1], expected_slopes[:-1], rtol=1e-6, atol=3e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "expm1", "log1p", "erf", "atan"])
def test_functions_are_accurate_to_rounding_over_their_whole_range(name, dtype):
    limits = np.finfo(dtype)
    z = np.concatenate(
        [both_signs(dtype, limits.max / 2), np.log(limits.max) * np.linspace(-0.98, 1.01, 200), [np.inf]]
    )
    z = z.astype(dtype)
    values, _ = on_the_kernel(_Function(getattr(torch, name), {}), z)
    exact = getattr(torch, name)(torch.tensor(z).double()).to(torch.tensor(z).dtype)
    np.testing.assert_allclose(values, exact, rtol=4 * limits.eps, atol=2 * limits.tiny)


@pytest.mark.parametrize("name", ["Snake", "Rational", "Mixture", "Grouped", "Frozen", "torch.nn.PReLU"])
def test_learnable_activations_match_autograd_in_every_kind_of_layer(name):
    kinds = [{}, {"gated": True}, {"residual": True, "norm": "rms"}, {"gated": True, "residual": True, "norm": "layer"}]
    nets = [traced_net(name, (6, 6, 4), **options) for options in kinds]
    check_with_module(MlpTrainer(pack_of(nets, 300)))


def engines(table):
    return [read_record(folder).environment["backend"] for folder in table.folder]


@pytest.mark.parametrize("name", ["Snake", "RandomSnake", "Frozen", "RandomCap"])
def test_training_gives_what_torch_gives(run, name):
    sweep = f"{SMALL} model.activation=own_activations.{name} model.width=6 model.residual=true dtype=float64"
    table = run(f"{sweep} optim=adam,lm train.steps=5 backend=auto,torch workers=1")
    table = table.assign(engine=engines(table)).sort_values(["optim", "engine"])
    assert table.engine.tolist() == ["kernel", "torch"] * 2
    np.testing.assert_allclose(table.test_rmse[::2], table.test_rmse[1::2], rtol=1e-6)
    uat.load(table.folder.iloc[0], trust=True)  # which checks the probe that the kernel has saved


def test_values_from_the_users_own_generator_are_drawn_for_each_trial():
    assert traced_net("Snake", (4,)).traced.initial and traced_net("OwnGenerator", (4,)).traced.initial is None


def test_the_points_that_fill_a_vector_bring_no_nan(run):
    table = run(
        f"{SMALL} model.activation=own_activations.undefined_at_zero model.init=he model.init_gain=1 train.steps=3"
    )
    assert engines(table) == ["kernel"] and table.status[0] == "ok"


def test_an_activation_may_overwrite_its_input_in_a_gated_layer(run):
    sweep = f"{SMALL} model.activation=own_activations.overwriting model.gated=true train.steps=3 optim.lr=0.01"
    table = run(f"{sweep} dtype=float64 backend=auto,torch workers=1")
    assert engines(table) == ["kernel", "torch"] and table.test_rmse[0] == pytest.approx(table.test_rmse[1], rel=1e-9)


def test_what_cannot_be_traced_trains_in_torch_and_says_why_once(run, capsys):
    table = run(f"{SMALL} model.activation=own_activations.softmax model.width=3,4 train.steps=3 workers=1")
    assert engines(table) == ["torch"] * 2 and set(table.status) == {"ok"}
    assert capsys.readouterr().err.count("softmax runs in torch, which is slower than the kernel, because a unit") == 1


def test_no_edit_is_served_from_a_cache(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "edited.py").write_text("def unit(z):\n    return z.tanh() * float(open('gain').read())\n")
    errors = []
    for edit in ("gain", "gain", "edited.py"):
        (tmp_path / "gain").write_text(str(2 + len(errors) % 2))
        (tmp_path / edit).write_text((tmp_path / edit).read_text().replace("tanh", "atan"))
        table = run(f"{SMALL} model.activation=edited.unit train.steps=3 dtype=float64 backend=auto,torch workers=1")
        assert engines(table) == ["kernel", "torch"] and table.test_rmse[0] == pytest.approx(table.test_rmse[1], 1e-9)
        errors.append(table.test_rmse[0])
    assert len(set(errors)) == 3


def test_workers_need_neither_torch_nor_the_users_code(tmp_path):
    code = "import os\nopen('importers', 'a').write(f'{os.getpid()} ')\ndef unit(z):\n    return z.sin()\n"
    (tmp_path / "logged.py").write_text(code)
    result = command(
        "train", "-m", *f"{SMALL} model.activation=logged.unit seed=0,1 report=false".split(), cwd=tmp_path
    )
    assert result.returncode == 0 and len(set((tmp_path / "importers").read_text().split())) == 1
