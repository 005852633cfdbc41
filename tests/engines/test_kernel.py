import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from against_autograd import LOSSES_ON_KERNELS, ON_KERNELS, TOLERANCE, check, check_with_module, largest_spread
from helpers import pack_of, saved_weights
from hypothesis import given
from hypothesis import strategies as st

from uat.engines.numba.mlp_trainer import MlpTrainer
from uat.engines.one_network import OneNetwork
from uat.engines.torch.trainer import TorchTrainer
from uat.models.activation_modules import built_in
from uat.models.activations import ACTIVATIONS
from uat.models.architecture import Architecture
from uat.models.init import initial_weights
from uat.records.store import read_record
from uat.threads import run_in_threads


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("activation", ON_KERNELS)
@pytest.mark.parametrize("rows", [1, 63, 257, 600])
@pytest.mark.parametrize("loss", LOSSES_ON_KERNELS)
def test_loss_and_gradient_match_autograd(activation, dtype, rows, loss):
    nets = [Architecture(3, 2, widths, activation) for widths in [(1,), (7, 5), (4, 13, 9), (33, 16)]]
    check(MlpTrainer(pack_of(nets, rows, dtype, loss)), loss)


@given(
    inputs=st.integers(1, 9),
    outputs=st.integers(1, 6),
    shapes=st.lists(
        st.tuples(st.lists(st.integers(1, 21), min_size=1, max_size=5), st.sampled_from(ON_KERNELS)),
        min_size=1,
        max_size=4,
    ),
    rows=st.integers(1, 530),
    loss=st.sampled_from(LOSSES_ON_KERNELS),
)
def test_both_engines_match_autograd_on_any_mix_of_shapes(inputs, outputs, shapes, rows, loss):
    nets = [Architecture(inputs, outputs, tuple(widths), name) for widths, name in shapes for _ in range(2)]
    check(MlpTrainer(pack_of(nets, rows, loss=loss)), loss)
    check(TorchTrainer(pack_of(nets, rows, loss=loss), "cpu"), loss)


@given(
    shapes=st.lists(
        st.tuples(
            st.lists(st.sampled_from([2, 5, 8]), min_size=1, max_size=5).map(tuple),
            st.sampled_from(["gelu", "swiglu", "sin"]),
            st.booleans(),
            st.sampled_from(["none", "layer", "rms"]),
        ),
        min_size=1,
        max_size=3,
    ),
    rows=st.integers(1, 530),
)
def test_skips_and_norms_match_autograd(shapes, rows):
    nets = [Architecture(3, 2, widths, name, residual=skips, norm=norm) for widths, name, skips, norm in shapes]
    check_with_module(MlpTrainer(pack_of(nets, rows)))


@pytest.mark.parametrize("rows", [1, 130, 1300])
@pytest.mark.parametrize(
    "model",
    [
        "model.width=[9,9,3] model.activation=own_activations.Snake model.gated=true model.residual=true model.norm=rms",
        "model.width=6 train.batch_size=300 optim=sgd",
        "model=fourier model.width=7",
        "model=kan model.width=5",
    ],
)
def test_the_number_of_cores_changes_no_bit(run, monkeypatch, model, rows):
    monkeypatch.setattr("uat.engines.numba.kernel._WORTH_A_THREAD", 1)
    monkeypatch.setattr("uat.engines.numba.kernel._IN_A_WAVE", 1)
    threads = set()
    monkeypatch.setattr("uat.engines.numba.kernel.run_in_threads", lambda w, n: threads.add(n) or run_in_threads(w, n))
    sweep = f"target=exp_sin {model} data.n_train={rows + 1} data.n_val=300 data.n_test=9 train.steps=4 optim.lr=0.01"
    alone, shared = (run(f"{sweep} workers={cores}").folder[0] for cores in (1, 3))
    assert threads == {3} and read_record(alone).curve == read_record(shared).curve
    for name, weights in saved_weights(alone).items():
        assert np.array_equal(weights, saved_weights(shared)[name])


@pytest.mark.parametrize("activation", ON_KERNELS)
@pytest.mark.parametrize("spread", [1e-8, 30.0, 1e6])
def test_tiny_and_saturating_inputs(activation, spread):
    spread = min(spread, largest_spread(activation))
    check(MlpTrainer(pack_of([Architecture(2, 1, (9,), activation)], 100, spread=spread)))


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", [name for name in ON_KERNELS if not ACTIVATIONS[name].gated])
def test_activations_are_accurate_to_rounding(name, dtype):
    sizes = np.concatenate([np.linspace(0, 12, 2001), np.geomspace(1e-20, 1e30, 400)])
    z = np.concatenate([sizes, -sizes]).astype(dtype).astype(np.float64)
    pack = pack_of([Architecture(1, 1, (1,), name)], len(z), dtype)
    pack.x = z[:, None]
    trainer = MlpTrainer(pack)
    ours = trainer.predict(0, np.array([1.0, 0, 1, 0]), OneNetwork(trainer, 0).load_batch(np.arange(len(z))))[:, 0]
    exact, eps = built_in(ACTIVATIONS[name])(torch.tensor(z)).numpy(), np.finfo(dtype).eps
    allowed = 4 * eps * np.maximum(np.abs(exact), np.minimum(np.abs(z), 1))
    if name == "sin":  # far out, as much as the last bit of z itself changes it
        allowed = np.where(np.abs(z) > 100, np.minimum(eps * np.abs(z), 2), allowed)
    assert np.all(np.abs(ours - exact) <= allowed)


@pytest.mark.parametrize("activation", ON_KERNELS)
def test_nan_reaches_the_loss(activation):
    net = Architecture(2, 1, (5, 5), activation)
    trainer = MlpTrainer(pack_of([net], 10, "float32"))
    weights = initial_weights(net, "auto", 0)
    weights[0] = np.nan
    trainer.set_weights(0, weights)
    assert np.isnan(trainer.losses(OneNetwork(trainer, 0).load_batch(np.arange(10)), np.arange(1))[0])


def test_the_kernel_leaves_denormals_on():
    check(MlpTrainer(pack_of([Architecture(1, 1, (3,), "relu")], 5)))
    assert sys.float_info.min / float("4") > 0


WIDE = [(70, 130), (200, 64, 97), (24, 128, 3)]


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("rows", [50, 300])
def test_wide_layers_match_autograd(dtype, rows):
    nets = [Architecture(67, 2, widths, name) for widths in WIDE for name in ("tanh", "swiglu")]
    check(MlpTrainer(pack_of(nets, rows, dtype)))


@pytest.mark.parametrize(
    "features", ["+avx512f", *(pytest.param(each, marks=pytest.mark.slow) for each in ("+avx", "+neon", "+sse2"))]
)
def test_other_processors_registers_give_the_same_gradients(tmp_path, features):
    """LLVM runs vectors of any width on any processor."""
    script = f"""
from numba import config
own, config.CPU_FEATURES = config.CPU_FEATURES, {features!r}
import uat.engines.numba.simd
config.CPU_FEATURES = own
import test_kernel
test_kernel.test_wide_layers_match_autograd("float32", 300)
"""
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path]),
    }
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
