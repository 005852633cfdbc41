"""Where packs run. Planning, resuming, progress and failures are the same for all of these."""

import importlib
import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from uat.errors import UatError
from uat.settings import Options
from uat.sweep.outcomes import Destination, News
from uat.sweep.plan import Plan

TICK = 0.1
"""Seconds between two looks at the workers."""


@dataclass(frozen=True)
class Lost:
    """A pack whose worker died."""

    plan: Plan
    why: str


class Executor(ABC):
    workers: int
    """How many packs run at once."""
    memory: float
    """Bytes for each."""
    device: str
    where: str
    """For the progress bar."""

    @abstractmethod
    def start(self, plans: Sequence[Plan], destination: Destination) -> None:
        """Queue more packs, the costliest first."""

    @abstractmethod
    def events(self) -> Iterator[News | Lost]:
        """Yields at least every second or so, until nothing is queued or running."""

    @abstractmethod
    def stop(self) -> None:
        """Start no more, and have the running packs save their state."""

    @abstractmethod
    def close(self) -> None:
        """End whatever still runs."""


def open_executor(options: Options) -> Executor:
    engine = {"ray": "ray", "slurm": "submitit"}.get(options.executor)
    if engine and not importlib.util.find_spec(engine):
        extra = options.executor
        raise UatError(f'executor={extra} needs the {extra} extra: run pip install ".[{extra}]" in the uat checkout.')
    return importlib.import_module(f"{__name__}.{options.executor}").open_executor(options)
