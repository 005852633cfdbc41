"""What a pack needs of the process that runs it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from uat.sweep.plan import Plan


@dataclass(frozen=True)
class Worker:
    stopping: Callable[[], bool]
    """Whether to save the pack's state and end."""
    gpu: str = "cuda:0"
    """The one to use, if the pack is for a GPU."""
    hands_over: bool = False
    """Whether other workers score what a GPU has trained."""
    cores: Callable[[], int] = lambda: 1
    """How many it may use now. It gets those of workers that have nothing to do."""

    def device_for(self, plan: Plan) -> str:
        return self.gpu if plan.place.on_gpu else "cpu"


class Timer:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.restart()

    def restart(self) -> None:
        self._started_at = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._started_at > self._seconds
