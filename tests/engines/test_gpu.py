"""What a GPU must do, and as much of that as a CPU can check."""

import os
import subprocess
import sys
import textwrap
import types

import numpy as np
import pytest
import torch
from against_autograd import check
from helpers import ROOT, SMALL, choices, pack_of, use_gpus
from torch.utils._python_dispatch import TorchDispatchMode

from uat.engines.torch.trainer import TorchTrainer
from uat.fitting.loop import Training
from uat.fitting.steppers import RuleStepper
from uat.models.architecture import Architecture
from uat.records.store import read_record
from uat.seeding import seeded

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
MIXED = f"{SMALL} model.width=4,6 model.activation=relu,swiglu seed=0,1 dtype=float64"


def test_the_hosts_code_on_a_second_device():
    """A process can have only one such device, and never loses it."""
    pytest.importorskip("triton")
    tests = [sys.executable, "-m", "pytest", "-q", "tests/engines/on_a_second_device.py"]
    without_cuda = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
    result = subprocess.run(tests, cwd=ROOT, env=without_cuda, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@needs_gpu
@pytest.mark.parametrize("optim", choices("optim"))
def test_gpu_and_cpu_agree_over_a_short_run(run, optim):
    sweep = f"{MIXED} optim={optim} model.activation=relu,gelu,sigmoid,tanh,swiglu,reglu,silu,identity train.steps=3"
    cpu, gpu = (run(f"{sweep} device={device}") for device in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu.train_rmse, cpu.train_rmse, rtol=1e-6)


@pytest.mark.filterwarnings("error:A step cannot be a CUDA graph")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("optim", ["adam", "sgd"])
def test_replayed_steps_agree_with_eager_ones_under_schedules_batches_and_stops(run, device, optim):
    sweep = f"{MIXED} optim={optim} optim.lr=0.01,0.2 optim.warmup=0.1 train.batch_size=32 train.patience=null,4 train.steps=40 train.log_every=4"
    eager, replayed = (run(f"{sweep} device={device} backend={backend}") for backend in ("torch", "graph"))
    assert replayed.steps.tolist() == eager.steps.tolist() and eager.steps.nunique() > 1
    np.testing.assert_allclose(replayed.test_rmse, eager.test_rmse, rtol=1e-7)


@pytest.mark.parametrize("backend", ["torch", "graph"])
def test_a_step_never_reads_a_value_back(run, monkeypatch, backend):
    operations, advance = set(), RuleStepper.run

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            operations.add(operation.overloadpacket.__name__)
            return operation(*arguments, **(options or {}))

    def watched(self, *arguments):
        with Watch(), monkeypatch.context() as patch:
            for name in ("numpy", "tolist", "cpu"):
                patch.setattr(torch.Tensor, name, lambda *_, name=name: pytest.fail(f"Tensor.{name} was called"))
            return advance(self, *arguments)

    monkeypatch.setattr(RuleStepper, "run", watched)
    assert run(f"{MIXED} train.batch_size=16 train.steps=6 train.log_every=3 backend={backend}").status.eq("ok").all()
    assert "bmm" in operations and not operations & {"_local_scalar_dense", "nonzero", "equal", "is_nonzero"}


@needs_gpu
def test_float32_means_float32(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    check(TorchTrainer(pack_of([Architecture(3, 2, (256, 256), "tanh")] * 2, 600, "float32"), "cuda"))


@pytest.mark.parametrize("device", ["cpu:0", pytest.param("cuda:0", marks=needs_gpu)])
def test_a_sweep_checkpointed_on_another_device_resumes_on_the_kernel(run, tmp_path, monkeypatch, device):
    sweep, advance = f"{MIXED} train.steps=12 train.log_every=3 optim.lr=0.01 workers=1", Training.advance

    def interrupted_at_step_3(self, most):
        if self.step == 3:
            raise KeyboardInterrupt
        return advance(self, 3)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        use_gpus(patch, device)
        patch.setattr(Training, "advance", interrupted_at_step_3)
        patch.setattr("uat.sweep.executors.local._WORTH_A_POOL", np.inf)  # other processes would not be interrupted
        run(f"{sweep} device=cuda checkpoint_seconds=0", out=tmp_path / "out")
    assert len(list(tmp_path.glob("out/*/checkpoint.msgpack"))) == 8
    np.testing.assert_allclose(run(sweep, out=tmp_path / "out").test_rmse, run(sweep).test_rmse, rtol=1e-8)


UNCAPTURABLE = {
    "copying": "torch.ones(1).to(z.device)",
    "waiting": "z.is_cuda and torch.cuda.current_stream().record_event().synchronize()",
    "refusing": "torch._check(not (z.is_cuda and torch.cuda.is_current_stream_capturing()))",
}


@needs_gpu
@pytest.mark.parametrize("name", UNCAPTURABLE)
def test_a_module_that_cannot_be_captured_still_trains(run, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    code = f"""
        import torch
        class Net(torch.nn.Linear):
            def __init__(self, in_features, out_features, width, depth):
                super().__init__(in_features, out_features)
            def forward(self, z):
                {UNCAPTURABLE[name]}
                return super().forward(z)
    """
    (tmp_path / f"{name}.py").write_text(textwrap.dedent(code))
    sweep = f"{SMALL} dtype=float64 train.steps=5 model=custom model.factory={name}.Net"
    with pytest.warns(UserWarning, match="cannot be a CUDA graph"):
        on_the_gpu = run(f"{sweep} device=cuda")
    assert on_the_gpu.test_rmse[0] == pytest.approx(run(sweep).test_rmse[0], rel=1e-9)
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    assert torch.rand(3, device="cuda").lt(1).all()  # a capture also takes the generator over


@needs_gpu
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_full_gpu_gives_each_network_the_weights_that_it_gets_alone(run, dtype):
    """The interpreter has one thread, so only this can show a race."""
    sweep = f"device=cuda backend=triton dtype={dtype} model.width=9,24,64 model.depth=3 train.steps=50"
    together = run(f"{sweep} model.activation=gelu,swiglu seed=range(300)").set_index("trial")
    for alone in run(f"{sweep} model.activation=swiglu seed=7").itertuples():
        ours, theirs = read_record(alone.folder), read_record(together.folder[alone.trial])
        assert ours.environment["backend"] == "triton" and ours.weights_crc32c == theirs.weights_crc32c


@pytest.mark.parametrize("device", DEVICES)
def test_dropout_follows_the_seed(device):
    def mask(*seed):
        with seeded(*seed, device=torch.device(device)):
            return torch.nn.functional.dropout(torch.ones(99, device=device))

    assert torch.equal(mask(1, 5), mask(1, 5)) and not torch.equal(mask(1, 5), mask(2, 5))


def test_no_launch_is_long_on_a_slow_card_that_returns_before_it_has_finished(run, monkeypatch):
    clock, launches, run_steps = types.SimpleNamespace(now=0.0, queued=0.0), [], TorchTrainer.run_steps

    def launch(self, active, start, coefficients):
        launches.append(0.02 * len(coefficients))
        clock.queued += launches[-1]
        run_steps(self, active, start, coefficients)

    def wait(self):
        clock.now, clock.queued = clock.now + clock.queued, 0.0

    monkeypatch.setattr(TorchTrainer, "run_steps", launch)
    monkeypatch.setattr(TorchTrainer, "wait", wait)
    monkeypatch.setattr("uat.fitting.fit.time", types.SimpleNamespace(perf_counter=lambda: clock.now))
    run(f"{SMALL} backend=torch optim.lr=0.01 train.steps=200 train.log_every=200")
    assert 0.2 < max(launches) <= 0.25
