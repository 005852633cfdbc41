"""Timing one GPU. It runs as a process of its own, so that a sweep's driver never starts CUDA, nor dies with it.

Usage: python -m uat.sweep.measure_speeds INDEX RESULT.json
"""

import dataclasses
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from uat.engines.choice import ENGINES
from uat.engines.engine import Engine
from uat.engines.triton.layout import PADDED_WIDTHS
from uat.errors import root_cause
from uat.fitting.fit import Fit
from uat.process import write_atomically
from uat.sweep.machine import Card, Speeds, speed_key
from uat.sweep.trials.build import build_sweep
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
    trials = build_sweep(jobs, is_full_sweep=False).trials * workload.networks
    times = []
    for event in Fit(trials, device, engine):
        if event.message:
            return 1.0, event.message
        if event.observation:
            times.append(time.perf_counter())
    return (times[2] - times[1]) / (sum(engine.seconds(trials, device)) / 2), ""


def measure_speeds(device: str) -> Iterator[Speeds]:
    """What is known before Triton runs, since a kernel that crashes takes CUDA or the process with it; then all."""
    slowdowns = {"cpu": _slowdown(ENGINES["kernel"], "cpu", "float32")[0]}
    graph, triton = ENGINES["graph"], ENGINES["triton"]
    for dtype in _DTYPES:
        slowdowns[speed_key(graph, True, dtype)] = _slowdown(graph, device, dtype)[0]
        slowdowns[speed_key(triton, True, dtype)] = 1.0
    problems = dict.fromkeys(_DTYPES, f"The Triton kernel is not used on {device}: it crashed or hung in a first run.")
    for dtype in _DTYPES:
        yield Speeds(dict(slowdowns), triton_problems=dict(problems))
        slowdowns[speed_key(triton, True, dtype)], problems[dtype] = _slowdown(triton, device, dtype)
        problems = {name: problem for name, problem in problems.items() if problem}
    yield Speeds(slowdowns, triton_problems=problems)


def measure_card(index: int) -> Iterator[Card]:
    """Each says more than the one before."""
    started = time.perf_counter()
    import torch

    if not torch.version.cuda:
        yield Card(index, count=0, problem=f"torch {torch.__version__} is a build without CUDA", lasts=True)
        return
    name, card = f"cuda:{index}", None
    try:
        torch.cuda.init()
        square = torch.ones(8, 8, device=name)
        (square @ square).sum().item()
        start_seconds = time.perf_counter() - started + _LOADING_A_KERNEL
        properties = torch.cuda.get_device_properties(name)
        for speeds in measure_speeds(name):
            speeds = dataclasses.replace(speeds, gpu_start_seconds=start_seconds)
            uuid = f"GPU-{properties.uuid}"
            yield (card := Card(index, torch.cuda.device_count(), uuid, properties.total_memory, speeds, lasts=True))
    except Exception as error:
        yield card or Card(index, torch.cuda.device_count(), problem=root_cause(error))


if __name__ == "__main__":
    for measured in measure_card(int(sys.argv[1])):
        write_atomically(Path(sys.argv[2]), msgspec.json.encode(measured))
