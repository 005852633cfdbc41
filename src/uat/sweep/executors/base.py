"""Where packs run. Planning, resuming, progress and failures are the same for all of these."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from uat.sweep.folder import SweepFolder
from uat.sweep.machine import Machine
from uat.sweep.plan import Plan
from uat.sweep.progress import Progress

TICK = 0.1
"""Seconds between two looks at the workers."""


@dataclass(frozen=True)
class Lost:
    """A pack whose worker died."""

    plan: Plan
    why: str


class Executor(ABC):
    machine: Machine
    cluster: str = ""
    """Its name, unless the packs run on this machine."""

    def measure(self) -> None:
        """Replace what `machine` assumes of its GPUs by the truth, where that can be found out."""
        return

    @abstractmethod
    def start(self, plans: Sequence[Plan], sweep_folder: SweepFolder) -> None:
        """Queue more packs, the costliest first."""

    @abstractmethod
    def events(self) -> Iterator[Progress | Lost]:
        """Yields at least every second or so, until nothing is queued or running."""

    @abstractmethod
    def stop(self) -> None:
        """Start no more, and have the running packs save their state."""

    @abstractmethod
    def close(self) -> None:
        """End whatever still runs."""
