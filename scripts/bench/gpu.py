"""The reference sweep at 50 seeds and 1,024 points on one GPU, beside JAX on that GPU and stock Hydra."""

import json
import os
from collections.abc import Iterator

import pandas as pd

from bench.measure import measure, print_table, scratch, sweep
from bench.sweeps import scaled
from bench.workloads import WORKLOADS

DEVICE = os.environ.get("UAT_BENCH_DEVICE", "cuda:0")
WORKLOAD = os.environ.get("UAT_BENCH_WORKLOAD", "gpu")


def _rows() -> Iterator[list[str]]:
    work = WORKLOADS[WORKLOAD]
    jax = measure("-m", "bench.jax_peer", "whole", WORKLOAD)
    training = json.loads(jax.output)["training"]
    yield ["JAX, `jit(vmap(scan))`", f"{training:.1f}", f"{jax.seconds:.1f}", "", ""]
    stock = measure("-m", "bench.torch_peers", "hydra", WORKLOAD)
    hydra = scaled(stock.seconds, json.loads(stock.output), work.seeds)
    yield ["stock Hydra on the CPU", "", f"{hydra:.0f}", "", ""]
    for backend in ("graph", "torch"):
        with scratch() as folder:
            whole = sweep([*work.overrides(), f"device={DEVICE}", f"backend={backend}"], folder).seconds
            ours = pd.read_csv(folder / "results.csv").seconds.sum()
        yield [
            f"uat, `backend={backend}`",
            f"{ours:.1f}",
            f"{whole:.1f}",
            f"{training / ours:.1f}x",
            f"{hydra / whole:.0f}x",
        ]


def run() -> None:
    print_table(
        ["Tool", "Training, seconds", "Whole command", "Training against JAX", "Command against Hydra"], _rows()
    )
