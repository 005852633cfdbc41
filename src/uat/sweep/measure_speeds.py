"""Timing one GPU. It runs as a process of its own, so that a sweep's driver never starts CUDA, nor dies with it.

Usage: python -m uat.sweep.measure_speeds INDEX RESULT.json
"""

import dataclasses
import sys
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from uat.engines.choice import ENGINES
from uat.engines.engine import Engine
from uat.engines.triton.layout import PADDED_WIDTHS
from uat.errors import root_cause
from uat.fitting.fit import fit
from uat.sweep.machine import Card, Speeds, speed_key
from uat.sweep.trials.freeze import freeze
from uat.trial import Job


class _Workload(NamedTuple):
    networks: int
    """Of each width."""
    widths: tuple[int, ...]
    steps: int


PROBES = {
    "kernel": _Workload(8, (32,), 200),
    "triton": _Workload(528, PADDED_WIDTHS, 30),
    "graph": _Workload(8, (256,), 100),
}
_DTYPES = ("float32", "float64")
_LOADING_A_KERNEL = 2.0
"""Seconds to import Triton, read a compiled kernel and test it. This run compiles, so it cannot time that."""


def _slowdown(engine: Engine, device: str, dtype: str) -> tuple[float, str]:
    """Measured seconds over estimated ones, and any message. The first half of the steps only warms up."""
    workload = PROBES[engine.name]
    config = {
        "model.depth": 2,
        "model.activation": "gelu",
        "train.steps": 2 * workload.steps,
        "train.log_every": workload.steps,
        "train.batch_size": None,
        "data.n_train": 1024,
        "optim.lr": 1e-2,
        "dtype": dtype,
    }
    jobs = [Job.from_defaults(config | {"model.width": width}) for width in workload.widths]
    trials = freeze(jobs, is_full_sweep=False).trials * workload.networks
    times = []
    for progress in fit(trials, device, engine):
        if progress.message:
            return 1.0, progress.message
        if progress.observation:
            times.append(time.perf_counter())
    return (times[2] - times[1]) / (sum(engine.seconds(trials, device)) / 2), ""


def measure_speeds(device: str) -> Speeds:
    speeds = Speeds({"cpu": _slowdown(ENGINES["kernel"], "cpu", "float32")[0]})
    for engine in (ENGINES["graph"], ENGINES["triton"]):  # a kernel that crashes takes CUDA with it, so it comes last
        for dtype in _DTYPES:
            speeds.slowdowns[speed_key(engine, True, dtype)], problem = _slowdown(engine, device, dtype)
            if problem:
                speeds.triton_problems[dtype] = problem
    return speeds


def measure_card(index: int) -> Card:
    started = time.perf_counter()
    import torch

    if not torch.version.cuda:
        return Card(index, count=0, problem=f"torch {torch.__version__} is a build without CUDA", lasts=True)
    name = f"cuda:{index}"
    try:
        torch.cuda.init()
        square = torch.ones(8, 8, device=name)
        (square @ square).sum().item()
        start_seconds = time.perf_counter() - started + _LOADING_A_KERNEL
        memory = torch.cuda.get_device_properties(name).total_memory
        uuid = f"GPU-{torch.cuda.get_device_properties(name).uuid}"
        speeds = dataclasses.replace(measure_speeds(name), gpu_start_seconds=start_seconds)
    except Exception as error:
        return Card(index, torch.cuda.device_count(), problem=root_cause(error))
    return Card(index, torch.cuda.device_count(), uuid, memory, speeds, lasts=True)


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(msgspec.json.encode(measure_card(int(sys.argv[1]))))
