"""The Triton engine: on a GPU if there is one, and otherwise in Triton's interpreter."""

import os
import subprocess
import sys

import numpy as np
import pytest
from against_autograd import LOSSES_ON_KERNELS, ON_KERNELS, check, check_with_module, largest_spread, traced_net
from helpers import ROOT, SMALL, pack_of, saved_weights
from hypothesis import given, settings
from hypothesis import strategies as st

import uat
from uat.engines.triton import self_test
from uat.models.activations import FORMULAS
from uat.models.architecture import Architecture
from uat.optim.rules import RULES
from uat.records.store import read_record

pytest.importorskip("triton")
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
    [(1, 1, (1,), 1), (15, 3, (16, 3, 9), 65), (16, 1, (17, 32), 33), (35, 7, (33, 64, 2), 70)],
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
    launch = TritonTrainer._launch

    def imprecise(self, *arguments):
        losses = launch(self, *arguments)
        self._padded_gradients *= 1 + 3e-4  # as plain TF32 products would
        return losses

    monkeypatch.setattr(TritonTrainer, "_launch", imprecise)
    return "differs from torch in a trial step's gradient"


def spoil_a_table(monkeypatch, name, spoil):
    from uat.engines.triton import kernel

    tables = kernel.tables(tuple(FORMULAS))
    monkeypatch.setitem(tables, name, spoil(tables[name]))


def spoil_the_update(monkeypatch):
    spoil_a_table(monkeypatch, "RULES", lambda rules: rules[:1])  # it knows only Adam
    return "differs from torch in a trial step's weights"


def spoil_the_activations(monkeypatch):
    spoil_a_table(monkeypatch, "ACTIVATIONS", lambda formulas: (*formulas[1:], formulas[0]))
    return "differs from torch in a trial step's loss"


def remove_triton(monkeypatch):
    monkeypatch.setitem(sys.modules, "uat.engines.triton.trainer", None)
    return "ModuleNotFoundError"


@pytest.mark.parametrize("spoil", [spoil_gradients, spoil_the_update, spoil_the_activations, remove_triton])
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


def test_the_largest_variant_compiles_within_the_smallest_shared_memory():
    assert compile_for_a_gpu(86, "--widths", 64, "--dtypes", "float64")


def test_a_traced_activation_compiles():
    assert compile_for_a_gpu(90, "--activation", "own_activations.Everything", "--widths", 16, "--dtypes", "float32")


@pytest.mark.slow
@pytest.mark.parametrize("capability", [80, 86, 90])
def test_every_variant_compiles_within_shared_memory(capability):
    assert len(compile_for_a_gpu(capability)) == 6
