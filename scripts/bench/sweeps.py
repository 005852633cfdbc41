"""Whole sweeps in uat and its peers, side by side."""

import json
import statistics
from dataclasses import replace
from typing import Any

import safetensors.numpy

from bench.measure import measure, print_table, scratch, sweep
from bench.workloads import WORKLOADS
from uat.records.store import WEIGHTS, read_records

_JAX = "bench.jax_peer"
_TORCH = "bench.torch_peers"
PEERS = {
    "JAX, a process a core": (_JAX, "sharded"),
    "JAX": (_JAX, "whole"),
    "stock Hydra": (_TORCH, "hydra"),
    "torch.func": (_TORCH, "func"),
    "PyTorch script": (_TORCH, "script"),
}
_USUAL = ("JAX, a process a core",)
_CHOSEN = {
    "reference": (*_USUAL, "stock Hydra"),
    "small": (*_USUAL, "stock Hydra"),
    "large": (*_USUAL, "JAX", "torch.func", "stock Hydra"),
    "custom": (*_USUAL, "torch.func"),
    "single-large": ("PyTorch script", "JAX"),
    "single": ("PyTorch script",),
}


def scaled(seconds: float, result: dict[str, Any], seeds: int) -> float:
    """Stock Hydra is timed on one seed. All of that but its start-up is multiplied by the seeds."""
    return result["startup"] + (seconds - result["startup"]) * seeds if "startup" in result else seconds


def _rows(name: str) -> list[list[object]]:
    work = WORKLOADS[name]
    with scratch() as folder:
        sweep(replace(work, seeds=1, steps=2).overrides(), folder / "warm")
        ours = sweep(work.overrides(), folder / "timed")
        error = statistics.median(
            float(record.results["train_rmse"] or 0)
            / safetensors.numpy.load_file(folder / "timed" / record.trial / WEIGHTS)["scaling.scale"][-1]
            for record in read_records(folder / "timed")[0]
        )
    rate = f"{work.gflop() / ours.seconds:.0f} GFLOP/s"
    rows: list[list[object]] = [[name, "**uat**", f"{ours.seconds:.1f}", rate, f"{ours.gigabytes:.2f}", f"{error:.3f}"]]
    for peer in _CHOSEN.get(name, _USUAL):
        if PEERS[peer][0] == _JAX:
            measure("-m", *PEERS[peer], name, "compile")  # fills its compilation cache
        theirs = measure("-m", *PEERS[peer], name)
        result, seconds = json.loads(theirs.output), theirs.seconds
        seconds = scaled(seconds, result, work.seeds)
        shown = f"{statistics.median(result['losses']) ** 0.5:.3f}" if "losses" in result else ""
        rows.append(
            [
                "",
                peer,
                f"{seconds:.1f}",
                f"**{seconds / ours.seconds:.1f}x**",
                f"{theirs.gigabytes:.2f}",
                shown,
            ]
        )
    return rows


def run(names: list[str]) -> None:
    header = "Sweep", "Tool", "Seconds", "uat's rate; its lead", "Peak GB", "Median error"
    print_table(header, (row for name in names for row in _rows(name)))
