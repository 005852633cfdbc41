"""Timing this machine's engines. It runs as a process of its own, so that a sweep's driver never starts CUDA."""

import dataclasses
import itertools
import sys
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from uat.engines.choice import ENGINES
from uat.engines.engine import Engine
from uat.engines.triton.layout import TILES
from uat.fitting.fit import fit
from uat.sweep.machine import Gpus, Speeds, speed_key
from uat.sweep.trials.freeze import freeze
from uat.trial import Job


class _Workload(NamedTuple):
    networks: int
    width: int
    steps: int


PROBES = {"kernel": _Workload(8, 32, 200), "triton": _Workload(528, 32, 100), "graph": _Workload(8, 256, 100)}
_DTYPES = ("float32", "float64")
_LOADING_A_KERNEL = 2.0
"""Seconds to import Triton, read a compiled kernel and test it. This run compiles, so it cannot time that."""


def _slowdown(engine: Engine, workload: _Workload, device: str, dtype: str) -> tuple[float, str]:
    """Measured seconds over estimated ones, and any message. The first half of the steps only warms up."""
    config = {
        "model.width": workload.width,
        "model.depth": 2,
        "model.activation": "gelu",
        "train.steps": 2 * workload.steps,
        "train.log_every": workload.steps,
        "train.batch_size": None,
        "data.n_train": 1024,
        "optim.lr": 1e-2,
        "dtype": dtype,
    }
    trials = freeze([Job.from_defaults(config)], is_full_sweep=False).trials * workload.networks
    times = []
    for progress in fit(trials, device, engine):
        if progress.message:
            return 1.0, progress.message
        if progress.observation:
            times.append(time.perf_counter())
    return (times[2] - times[1]) / (sum(engine.seconds(trials, device)) / 2), ""


def measure_speeds(device: str) -> Speeds:
    kernel, graph, triton = ENGINES["kernel"], ENGINES["graph"], ENGINES["triton"]
    speeds = Speeds({"cpu": _slowdown(kernel, PROBES["kernel"], "cpu", "float32")[0]})
    for engine in (graph, triton):  # a kernel that crashes takes CUDA with it, so it comes last
        for dtype in _DTYPES:
            speeds.slowdowns[speed_key(engine, True, dtype)], _ = _slowdown(engine, PROBES[engine.name], device, dtype)
    for dtype, width in itertools.product(_DTYPES, TILES):  # each variant is compiled, and tests itself
        if problem := _slowdown(triton, _Workload(1, width, 1), device, dtype)[1]:
            speeds.triton_problems.setdefault(dtype, problem)
    return speeds


def measure_gpus() -> Gpus:
    """The first GPU's speed stands for all."""
    started = time.perf_counter()
    import torch

    if not torch.version.cuda:
        return Gpus()
    torch.cuda.init()  # its error may pass, so it must not become a result that is kept
    names = tuple(f"cuda:{index}" for index in range(torch.cuda.device_count()))
    square = torch.ones(8, 8, device=names[0])
    (square @ square).sum().item()
    start_seconds = time.perf_counter() - started + _LOADING_A_KERNEL
    memory = min(torch.cuda.get_device_properties(name).total_memory for name in names)
    return Gpus(names, 0.9 * memory, dataclasses.replace(measure_speeds(names[0]), gpu_start_seconds=start_seconds))


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(msgspec.json.encode(measure_gpus()))
