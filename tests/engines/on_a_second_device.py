"""The host's code, on a device whose memory is not the host's. `test_gpu.py` runs this in a process of its own."""

import copy

import numpy as np
import pytest
import second_device
import torch
from helpers import SMALL, choices, use_gpus
from second_device import DEVICE, OnDevice

import uat
from uat.engines.choice import ENGINES
from uat.engines.triton import kernel
from uat.fitting.loop import Training
from uat.records.store import read_record

SWEEP = f"{SMALL} dtype=float64 model.width=4 model.activation=gelu train.steps=4 train.log_every=2 workers=1"


@pytest.fixture(autouse=True)
def second_device_as_the_gpu(monkeypatch):
    """Triton's interpreter needs the values, so it gets them once each tensor is known to be on the device."""
    use_gpus(monkeypatch, str(DEVICE))
    monkeypatch.setattr("uat.sweep.executors.local._WORTH_A_POOL", np.inf)  # other processes lack the device
    interpret = kernel.run_steps.run

    def launch(**arguments):
        tensors = {name: value for name, value in arguments.items() if isinstance(value, torch.Tensor)}
        assert all(isinstance(tensor, OnDevice) and tensor.is_contiguous() for tensor in tensors.values())
        return interpret(**arguments | {name: tensor.host for name, tensor in tensors.items()})

    monkeypatch.setattr(kernel.run_steps, "run", launch)
    second_device.operations.clear()


def assert_as_on_the_cpu(run, sweep, backend, **options):
    on_the_device = run(f"{sweep} device=cuda backend={backend}", **options)
    assert on_the_device.status.eq("ok").all()
    for folder in on_the_device.folder:
        environment = read_record(folder).environment
        assert (environment["backend"], environment["device"]) == (backend, str(DEVICE))
    np.testing.assert_allclose(on_the_device.test_rmse, run(sweep).test_rmse, rtol=1e-6)


def test_the_stand_in_refuses_what_cuda_does():
    on_the_device = torch.ones(3, device=DEVICE)
    assert (on_the_device * 2).cpu().tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="same device"):
        on_the_device + torch.ones(3)
    with pytest.raises((TypeError, RuntimeError), match="numpy"):
        on_the_device.numpy()


@pytest.mark.parametrize("backend", ["triton", "graph", "torch"])
@pytest.mark.parametrize(
    "more", ["seed=0,1 train.log_weights=true train.log_fit=true", "train.batch_size=32 train.patience=2"]
)
def test_every_engine(run, backend, more):
    assert_as_on_the_cpu(run, f"{SWEEP} optim.lr=0.01 {more}", backend)


@pytest.mark.parametrize("optim", choices("optim"))
def test_every_optimiser_and_its_search(run, optim):
    assert_as_on_the_cpu(run, f"{SWEEP} optim={optim}", "torch")


@pytest.mark.parametrize(
    "model",
    [
        "model.residual=true model.norm=layer",
        "model.activation=own_activations.Rational",
        "model=siren",
        "model=kan",
    ],
)
def test_other_networks(run, model):
    sweep = SWEEP.replace("model.activation=gelu", "") + " " + model
    assert_as_on_the_cpu(run, f"{sweep} optim.lr=0.01", "graph")


@pytest.mark.parametrize(
    ("optim", "backend"), [("adam", "triton"), ("adam", "graph"), ("muon", "torch"), ("precise", "torch")]
)
def test_a_checkpoint(run, tmp_path, monkeypatch, optim, backend):
    sweep = f"{SWEEP} optim={optim} {'' if optim == 'precise' else 'optim.lr=0.01'} checkpoint_seconds=0"
    advance = Training.advance

    def interrupted_at_step_2(self, most):
        if self.step == 2:
            raise KeyboardInterrupt
        return advance(self, most)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Training, "advance", interrupted_at_step_2)
        run(f"{sweep} device=cuda backend={backend}", out=tmp_path / "out")
    assert list(tmp_path.glob("out/*/checkpoint.msgpack"))
    assert_as_on_the_cpu(run, sweep, backend, out=tmp_path / "out")


@pytest.mark.parametrize("optim", ["adam", "precise", torch.optim.NAdam])
@pytest.mark.parametrize("activation", [torch.nn.Tanh, lambda: torch.nn.Softmax(dim=1)])
def test_a_module_on_the_device_is_fitted_in_place(monkeypatch, optim, activation):
    torch.manual_seed(0)
    x = torch.rand(40, 2, dtype=torch.float64)
    on_the_cpu = torch.nn.Sequential(torch.nn.Linear(2, 4), activation(), torch.nn.Linear(4, 1)).double()
    module = copy.deepcopy(on_the_cpu).to(DEVICE)
    options = {"optim": optim, "steps": 5, "lr": None if optim == "precise" else 0.01, "progress": False}
    expected = uat.fit(on_the_cpu, x, x.prod(1), **options)

    monkeypatch.setattr("uat.in_place.rows._TRAINS_ON", DEVICE.type)
    result = uat.fit(module, x.to(DEVICE), x.prod(1).to(DEVICE), **options)
    assert result.rmse == pytest.approx(expected.rmse, rel=1e-6)
    assert {parameter.device for parameter in module.parameters()} == {DEVICE}
    assert ("segment_reduce" in second_device.operations) == (optim != "precise")  # solvers stay on the host


def test_a_fit_names_the_engine_that_took_over(monkeypatch, capsys):
    monkeypatch.setattr("uat.in_place.rows._TRAINS_ON", DEVICE.type)
    monkeypatch.setattr("uat.in_place.training.engine_for_one", lambda *_: ENGINES["triton"])
    monkeypatch.setattr("uat.engines.triton.self_test.problem_with", lambda *_: "there is no C compiler")
    module = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1)).to(DEVICE)
    x = torch.rand(40, 2, device=DEVICE)
    assert uat.fit(module, x, x.prod(1), optim="adam", steps=2, lr=0.01, progress=False).backend == "graph"
    assert capsys.readouterr().err.count("there is no C compiler") == 1
