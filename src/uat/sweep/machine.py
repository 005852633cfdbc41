"""What a sweep may run on, and how fast that is."""

from dataclasses import dataclass, field

import msgspec

from uat.engines.engine import Engine


@dataclass(frozen=True)
class Speeds:
    """Engines estimate their times for a reference machine: an H200, and the cores of a Xeon. This corrects them."""

    slowdowns: dict[str, float] = field(default_factory=dict)
    """Measured seconds over estimated ones, by `speed_key`."""
    gpu_start_seconds: float = 8.0
    """To load torch, start CUDA and load a kernel."""
    triton_problems: dict[str, str] = field(default_factory=dict)
    """For each dtype in which the Triton kernel cannot be used here, why not."""

    def slowdown(self, engine: Engine | None, on_gpu: bool, dtype: str) -> float:
        return self.slowdowns.get(speed_key(engine, on_gpu, dtype), 1.0)


def speed_key(engine: Engine | None, on_gpu: bool, dtype: str) -> str:
    """One measurement stands for all work on the cores, and the graph's for eager torch on a GPU."""
    if not (engine and on_gpu):
        return "cpu"
    return f"{'triton' if engine.name == 'triton' else 'graph'} {dtype}"


class Card(msgspec.Struct, frozen=True):
    """One GPU, as it was measured."""

    index: int
    count: int
    """How many GPUs torch finds."""
    uuid: str = ""
    memory: float = 0.0
    """Bytes in all."""
    speeds: Speeds = Speeds()
    problem: str = ""
    """Why it cannot be used."""
    lasts: bool = False
    """Whether this is worth keeping. An error may pass."""

    @property
    def name(self) -> str:
        return f"cuda:{self.index}"


class Gpus(msgspec.Struct, frozen=True):
    names: tuple[str, ...] = ()
    """Such as `cuda:0`. Each has a worker of its own."""
    memory: float = 0.0
    """The bytes that packs may take on each."""
    speeds: Speeds = Speeds()


REFERENCE_GPU = Gpus(("cuda:0",), 8e10)
"""Stands for a GPU that has not been measured."""


@dataclass(frozen=True)
class Machine:
    workers: int
    """How many packs run at once on the cores."""
    memory: float
    """Bytes for each of those."""
    gpus: Gpus = field(default_factory=Gpus)
    gpus_only: bool = False
    """Whether every network is to be trained on a GPU."""
