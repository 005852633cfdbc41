"""Small things that tests in several folders need."""

import importlib.util
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from uat.data.catalogue import open_target
from uat.data.dataset import Dataset, Request
from uat.data.sample import Sample, Scaling
from uat.engines.pack import Pack
from uat.losses import find_loss
from uat.models.architecture import Architecture
from uat.models.starting import initial_arrays
from uat.records.store import WEIGHTS, read_record
from uat.settings import Settings, TargetSettings, TrainSettings
from uat.sweep.machine import Gpus
from uat.trial import Trial

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
needs_public_data = pytest.mark.skipif(not SHARED.is_dir(), reason="the public test data are not beside the checkout")


def needs(package):
    """For the two packages that Python 3.15 lacks. Under 3.14 they must be there."""
    is_missing = sys.version_info >= (3, 15) and not importlib.util.find_spec(package)
    return pytest.mark.skipif(is_missing, reason=f"{package} has no build for Python 3.15 yet")


SMALL = "data.n_train=70 data.n_val=30 data.n_test=40"


def choices(group):
    """Every option of a config group, so that a new one cannot miss its contract tests."""
    return sorted(path.stem for path in (ROOT / "conf" / group).glob("*.yaml"))


def command(*arguments, cwd, **options):
    """Pytest's own filter for warnings does not reach another process."""
    result = subprocess.run(
        [sys.executable, "-m", "uat", *map(str, arguments)],
        cwd=cwd,
        capture_output=True,
        text=True,
        **options,
    )
    assert not re.search(r"(Deprecation|Future|Migration)Warning", result.stderr), result.stderr
    return result


def saved_weights(folder):
    return safetensors.numpy.load_file(folder / WEIGHTS)


def settings_of(folder):
    return read_record(folder).typed_settings()


def dataset_of(folder):
    settings = settings_of(folder)
    return open_target(Request.of(settings)).draw(settings.data)


def opened(path, content=None, group=None, **target):
    """A table with the output y, from a file that is first given this content."""
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return open_target(Request(TargetSettings("table", path=str(path), **{"y": "y"} | target), group))


def pack_of(nets, rows, dtype="float64", loss="mse", seed=0, spread=1.0):
    """A pack of networks on random, unscaled data."""
    rng, net = np.random.default_rng(seed), nets[0]
    x, y = spread * rng.standard_normal((rows, net.inputs)), rng.standard_normal((rows, net.outputs))
    none, columns = np.arange(0), net.inputs + net.outputs
    targets = {"identity": y, "sigmoid": y > 0, "softmax": y == y.max(axis=1, keepdims=True)}[find_loss(loss).link]
    dataset = Dataset(x, targets.astype(float), np.arange(rows), none, none)
    sample = Sample(None, dataset, Scaling(np.zeros(columns), np.ones(columns), net.inputs), find_loss(loss))
    settings = Settings(dtype=dtype, train=TrainSettings(loss=loss))
    trials = [Trial(settings, None, net) for net in nets]
    initial = [
        initial_arrays(net, sample, settings)
        if isinstance(net, Architecture)
        else net.unpack(np.zeros(net.trainable_params))
        for net in nets
    ]
    return Pack(trials, [sample] * len(nets), initial)


def torch_loss(name):
    """Torch's own mean loss. A loss that is new to this table is held to its own definition."""
    from torch import nn

    known = {
        "mse": nn.MSELoss(),
        "l1": nn.L1Loss(),
        "huber": nn.HuberLoss(),
        "logistic": nn.BCEWithLogitsLoss(),
        "cross_entropy": nn.CrossEntropyLoss(),
    }
    return known.get(name) or (lambda raw, targets: find_loss(name).terms(raw, targets).mean())


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def use_gpus(monkeypatch, *names):
    """Give the machine these GPUs. `cpu:0`, torch's other name for the CPU, stands in for one."""
    gpus = Gpus(names, 1e9)
    monkeypatch.setattr("uat.sweep.executors.local.has_driver", lambda: True)
    monkeypatch.setattr("uat.sweep.executors.local.measured_gpus", lambda: gpus)
    monkeypatch.setattr("uat.sweep.executors.local.named_gpus", lambda _: gpus)
