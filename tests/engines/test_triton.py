"""The Triton engine: on a GPU if there is one, and otherwise in Triton's interpreter."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from against_autograd import (
    LOSSES_ON_KERNELS,
    ON_KERNELS,
    autograd,
    check,
    check_with_module,
    largest_spread,
    traced_net,
)
from helpers import ROOT, SMALL, pack_of, saved_weights
from hypothesis import given, settings
from hypothesis import strategies as st

import uat
from uat.engines.triton import self_test
from uat.models.activations import ACTIVATIONS
from uat.models.architecture import Architecture
from uat.optim.rules import RULES
from uat.records.store import read_record

pytest.importorskip("triton")
from uat.engines.triton import variant
from uat.engines.triton.trainer import TritonTrainer

DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda"
TRITON = f"backend=triton device={DEVICE}"
TINY = "data.n_train=40 data.n_val=10 data.n_test=10 model.width=5 model.activation=tanh train.steps=2 optim.lr=0.01"


def engines_of(table):
    return {read_record(folder).environment["backend"] for folder in table.folder}


@pytest.mark.parametrize("loss", LOSSES_ON_KERNELS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_activation_and_loss_matches_autograd(loss, dtype):
    nets = [Architecture(3, 2, (7, 5), activation) for activation in ON_KERNELS]
    check(TritonTrainer(pack_of(nets, 37, dtype, loss), DEVICE), loss)


@pytest.mark.parametrize(
    ("inputs", "outputs", "widths", "rows"),
    [
        (1, 1, (1,), 1),
        (4, 1, (64, 64), 130),
        (5, 2, (32,), 64),
        (15, 3, (16, 3, 9), 65),
        (16, 1, (17, 32), 33),
        (35, 7, (33, 64, 2), 70),
    ],
)
def test_shapes_at_the_edges_of_tiles_match_autograd(inputs, outputs, widths, rows):
    nets = [Architecture(inputs, outputs, widths, activation) for activation in ("gelu", "swiglu")]
    check(TritonTrainer(pack_of(nets, rows), DEVICE))


@settings(max_examples=10)
@given(
    inputs=st.integers(1, 20),
    outputs=st.integers(1, 4),
    shapes=st.lists(
        st.tuples(st.lists(st.integers(1, 16), min_size=1, max_size=4), st.sampled_from(ON_KERNELS)),
        min_size=1,
        max_size=3,
    ),
    rows=st.integers(1, 130),
    loss=st.sampled_from(LOSSES_ON_KERNELS),
)
def test_any_mix_of_shapes_matches_autograd(inputs, outputs, shapes, rows, loss):
    nets = [Architecture(inputs, outputs, tuple(widths), name) for widths, name in shapes]
    check(TritonTrainer(pack_of(nets, rows, loss=loss), DEVICE), loss)


@pytest.mark.parametrize("activation", ON_KERNELS)
def test_saturating_inputs_and_nan(activation):
    net = Architecture(2, 1, (9,), activation)
    check(trainer := TritonTrainer(pack_of([net], 30, spread=largest_spread(activation)), DEVICE))
    trainer.set_weights(0, np.r_[np.nan, np.ones(net.params - 1)])
    assert np.isnan(float(trainer.losses(next(trainer.batches(0, 1)), np.arange(1))[0]))


@pytest.mark.parametrize("activation", ["tanh", "gelu", "silu", "sin"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_tiny_inputs_keep_their_relative_accuracy(activation, dtype):
    """With no biases, the output weight's gradient is in proportion to the one unit's value."""
    net, sizes = Architecture(1, 1, (1,), activation), np.logspace(-12, 0, 25)
    trainer = TritonTrainer(pack_of([net] * len(sizes), 1, dtype), DEVICE)
    pack = trainer.pack
    for index, size in enumerate(sizes):
        trainer.set_weights(index, np.array([size, 0.0, 0.0, 0.0]))
    trainer.losses(next(trainer.batches(0, 1)), np.arange(len(sizes)), backward=True)
    for index in range(len(sizes)):
        _, expected, _ = autograd(net, trainer.get_weights(index), pack.x, pack.y, "mse")
        found = trainer.to_host(trainer.gradients[pack.span(index)])
        assert found[2] == pytest.approx(expected[2], rel=10 * float(np.finfo(dtype).eps), abs=0)


def test_one_pack_takes_every_width():
    nets = [Architecture(2, 1, widths, "tanh") for widths in [(3,), (40, 9), (20, 20, 20), (16, 16), (64,)]]
    check(TritonTrainer(pack_of(nets, 50, "float32"), DEVICE))


@pytest.mark.parametrize("activation", ["Snake", "Rational", "Grouped", "Frozen", "every_operation"])
def test_traced_activations_match_autograd(activation):
    nets = [traced_net(activation, (6, 4), gated=gated) for gated in (False, True)]
    check_with_module(TritonTrainer(pack_of(nets, 70), DEVICE))


def test_a_learnable_activation_trains_as_on_the_cpu(run):
    sweep = f"{TINY} dtype=float64 model.activation=own_activations.Rational,tanh optim.lr=0.01 train.steps=4"
    ours, kernels = (run(f"{sweep} {where}").sort_values("activation") for where in (TRITON, ""))
    assert engines_of(ours) == {"triton"} and engines_of(kernels) == {"kernel"}
    np.testing.assert_allclose(ours.test_rmse, kernels.test_rmse, rtol=1e-9)


@pytest.mark.parametrize("optim", RULES)
def test_training_gives_the_cpu_kernels_results(run, optim):
    sweep = (
        f"{SMALL} dtype=float64 model.width=[6,5] model.activation=gelu optim={optim} optim.lr=0.01,0.6 "
        "optim.weight_decay=0.01 optim.schedule=cosine optim.warmup=0.2 train.batch_size=32 train.patience=2 "
        "train.steps=12 train.log_every=2 seed=0,1"
    )
    ours, kernels = (run(f"{sweep} {where}").sort_values(["lr", "seed"]) for where in (TRITON, ""))
    assert engines_of(ours) == {"triton"} and engines_of(kernels) == {"kernel"}
    assert ours.steps.tolist() == kernels.steps.tolist() and ours.steps.nunique() > 1
    np.testing.assert_allclose(ours.test_rmse, kernels.test_rmse, rtol=1e-9)
    for one, other in zip(*(table.folder[table.status == "ok"] for table in (ours, kernels)), strict=True):
        for name, weights in saved_weights(one).items():
            np.testing.assert_allclose(weights, saved_weights(other)[name], rtol=0, atol=1e-9)


def test_a_result_depends_neither_on_its_pack_nor_on_its_launches(run, monkeypatch):
    sweep = f"{TINY} {TRITON} train.steps=4 train.log_every=4 train.batch_size=16"
    together = run(f"{sweep} model.depth=1,3 seed=0,1").set_index("trial")
    monkeypatch.setattr("uat.engines.triton.trainer._STAGED_VALUES", 1)
    alone = run(f"{sweep} model.depth=1 seed=1").iloc[0]
    for name, weights in saved_weights(alone.folder).items():
        assert np.array_equal(weights, saved_weights(together.folder[alone.trial])[name])


def test_what_it_lacks_goes_to_the_graph_or_to_torch(run):
    assert engines_of(run(f"{TINY} {TRITON} model.width=65")) == {"graph"}
    assert engines_of(run(f"{TINY} {TRITON} model.residual=true")) == {"graph"}
    assert engines_of(run(f"{TINY} {TRITON} optim=lbfgs optim.lr=auto")) == {"torch"}


def spoil_gradients(monkeypatch):
    launch = variant.Variant.launch

    def imprecise(self, *arguments, **options):
        launch(self, *arguments, **options)
        self._gradients *= 1 + 3e-4  # as plain TF32 products would

    monkeypatch.setattr(variant.Variant, "launch", imprecise)
    return "differs from torch in a trial step's gradient"


def compile_another(monkeypatch, formula, other):
    compiled = variant.for_tensors
    monkeypatch.setattr(variant, "for_tensors", lambda asked: compiled(other if asked is formula else asked))


def climbing(weight, gradient, momentum_buffer, momentum, weight_decay, lr):
    return weight + gradient * lr, gradient


def spoil_the_update(monkeypatch):
    compile_another(monkeypatch, RULES["sgd"].update, climbing)
    return "differs from torch in a trial step's weights"


def spoil_the_activation(monkeypatch):
    compile_another(monkeypatch, ACTIVATIONS["tanh"].formula, ACTIVATIONS["gelu"].formula)
    return "differs from torch in a trial step's loss"


def misspelt(z):
    return z.no_such_method(), z


def spoil_the_source(monkeypatch):
    compile_another(monkeypatch, ACTIVATIONS["tanh"].formula, misspelt)
    return "no_such_method"


def remove_triton(monkeypatch):
    monkeypatch.setitem(sys.modules, "uat.engines.triton.trainer", None)
    return "ModuleNotFoundError"


@pytest.mark.parametrize(
    "spoil", [spoil_gradients, spoil_the_update, spoil_the_activation, spoil_the_source, remove_triton]
)
def test_a_wrong_or_missing_kernel_is_named_and_the_graph_trains_instead(run, monkeypatch, capsys, spoil):
    monkeypatch.setattr(self_test, "_verdicts", {})
    reason = spoil(monkeypatch)
    table = run(f"{TINY} {TRITON} optim=sgd")
    assert reason in capsys.readouterr().err and engines_of(table) == {"graph"}
    assert table.test_rmse[0] == pytest.approx(run(f"{TINY} optim=sgd").test_rmse[0], rel=1e-5)


def test_without_a_gpu_or_the_interpreter_it_is_refused(run, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(uat.UatError, match="backend=triton needs a CUDA GPU"):
        run("backend=triton")


def compile_for_a_gpu(*arguments):
    """Returns the variants' lines."""
    compiling = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = [sys.executable, ROOT / "scripts" / "compile_triton.py", *map(str, arguments)]
    result = subprocess.run(script, env=compiling, cwd=ROOT / "tests", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()


def test_a_traced_activation_compiles():
    assert compile_for_a_gpu(
        90, "--activations", "own_activations.Everything", "--widths", 16, "--dtypes", "float32", "--may-spill"
    )


@pytest.mark.parametrize("capability", [75, 86, 89, 90, 120])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.slow
def test_every_width_compiles_within_shared_memory_and_registers(capability, dtype):
    lacks_tf32 = capability < 80 and dtype == "float32"
    assert len(compile_for_a_gpu(capability, "--dtypes", dtype, *["--may-spill"] * lacks_tf32)) == 3


@pytest.mark.slow
def test_every_activation_compiles():
    lines = compile_for_a_gpu(86, "--activations", *ON_KERNELS, "--widths", 32, "--may-spill")
    assert len(lines) == 2 * len(ON_KERNELS)


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "optim"), list(zip(LOSSES_ON_KERNELS, itertools.cycle(RULES))))
def test_every_loss_and_rule_compiles(loss, optim):
    target = {"logistic": "breast_cancer", "cross_entropy": "digits"}.get(loss, "exp_sin")
    assert compile_for_a_gpu(90, "--loss", loss, "--optim", optim, "--target", target, "--widths", 16)
