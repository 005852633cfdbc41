"""The GPU sweep beside JAX, the choice of device on four commands, and the host's share of the work."""

import json
import math
import resource
from collections.abc import Iterator

import pandas as pd

from bench.measure import measure, print_table, scratch, sweep
from bench.workloads import WORKLOADS
from uat.sweep.devices import measured_gpus

GPU_SWEEP = WORKLOADS["gpu"].overrides()
COMMANDS = {
    "`study=quickstart`": ["study=quickstart"],
    "The README's `precise` sweep": [
        *("target=compositional", "model.activation=gelu", "model.depth=1,4", "model.params=100,400"),
        *("optim=precise", "seed=range(5)"),
    ],
    "The reference sweep": WORKLOADS["reference"].overrides(),
    "The GPU sweep": GPU_SWEEP,
}


def _against_jax() -> Iterator[list[str]]:
    jax = measure("-m", "bench.jax_peer", "whole", "gpu")
    training = json.loads(jax.output)["training"]
    yield ["JAX, `jit(vmap(scan))`", f"{training:.1f}", f"{jax.seconds:.1f}", ""]
    with scratch() as folder:
        whole = sweep([*GPU_SWEEP, "device=cuda"], folder).seconds
        ours = pd.read_csv(folder / "results.csv").seconds.sum()
    yield ["uat, `device=cuda`", f"{ours:.1f}", f"{whole:.1f}", f"{training / ours:.1f}x"]


def _by_device() -> Iterator[list[str]]:
    """A forced device is stopped once it is slower than the default, which keeps the run short."""
    for name, overrides in COMMANDS.items():
        seconds: dict[str, float] = {}
        for device in ("auto", "cpu", "cuda"):
            limit = seconds.get("auto")
            with scratch() as folder:
                seconds[device] = sweep([*overrides, f"device={device}"], folder, limit).seconds
        cells = [f"{each:.1f}" if each < math.inf else f"over {limit:.0f}" for each in seconds.values()]
        ratio = seconds["auto"] / min(seconds["cpu"], seconds["cuda"])
        yield [name, *cells, f"{ratio:.2f}" if ratio else "under 1"]


def probe() -> None:
    """The first sweep on a GPU times the machine and compiles the kernels."""
    with scratch() as folder:
        first = sweep([*GPU_SWEEP, "seed=0", "device=cuda", "backend=triton"], folder)
    print(f"\nThe first command took {first.seconds:.0f} s, and measured:\n{measured_gpus()}")


def against_jax() -> None:
    print_table(["Tool", "Training, seconds", "Whole command", "Training against JAX"], _against_jax())


def by_device() -> None:
    print_table(
        ["Command", "Default, seconds", "`device=cpu`", "`device=cuda`", "Default over the better"], _by_device()
    )


def _host_run(overrides: list[str]) -> tuple[int, float, float]:
    """Its trials, its seconds, and the CPU seconds of all its processes."""

    def cpu_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    with scratch() as folder:
        before = cpu_seconds()
        whole = measure("-m", "bench.stand_in", *overrides, f"hydra.sweep.dir={folder}").seconds
        return int(pd.read_csv(folder / "results.csv").status.eq("ok").sum()), whole, cpu_seconds() - before


def host() -> None:
    """It needs no GPU. A sweep of 5 seeds starts the same processes, so the difference leaves their start-up out."""
    few, _, cpu_for_few = _host_run([*GPU_SWEEP, "seed=range(5)"])
    trials, whole, cpu = _host_run(GPU_SWEEP)
    milliseconds = 1000 * cpu / trials, 1000 * (cpu - cpu_for_few) / (trials - few)
    print_table(
        ["Trials on a GPU that takes no time", "Whole command, seconds", "CPU ms a trial", "... without start-up"],
        [[f"{trials:,}", f"{whole:.1f}", *(f"{each:.2f}" for each in milliseconds)]],
    )
