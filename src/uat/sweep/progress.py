"""What passes between a running pack and its executor, and the progress bar."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from uat.fitting.loop import Trained
from uat.progress_bar import Bar
from uat.records.record import Probe, Record, Status
from uat.sweep.tensorboard import Curves


@dataclass(frozen=True)
class Worker:
    """What a pack needs of the process that runs it."""

    stopping: Callable[[], bool]
    """Whether to save the pack's state and end."""
    gpu: str = "cuda:0"
    """The one to use, if the pack is for a GPU."""
    hands_over: bool = False
    """Whether other workers score what a GPU has trained."""
    cores: Callable[[], int] = lambda: 1
    """How many it may use now. It gets those of workers that have nothing to do."""


class Finished(NamedTuple):
    """The little of a record that a running sweep needs."""

    trial: str
    status: Status
    val_rmse: float
    is_worse_than_a_constant: bool = False

    @classmethod
    def of(cls, record: Record) -> Finished:
        error = record.results.get("val_rmse")
        return cls(
            record.trial, record.status, math.inf if error is None else float(error), record.is_worse_than_a_constant
        )


@dataclass(frozen=True)
class Unscored:
    """A network that a GPU has trained. A worker on the CPU scores it and writes its files."""

    trained: Trained
    curves: Curves
    """Those that are not in its event file yet."""
    event_bytes: int
    probes: tuple[Probe, ...]


@dataclass(frozen=True, slots=True)
class Progress:
    """What a pack has done since it last reported."""

    work: float = 0.0
    """In estimated seconds."""
    finished: tuple[Finished, ...] = ()
    message: str = ""
    unscored: Mapping[str, Unscored] = field(default_factory=dict)
    """By trial name, the networks that are left for other workers to score."""


class ProgressBar:
    """Advances by estimated work, not by trials, so that the time left is right when their sizes differ."""

    def __init__(self, label: str, work: float, trials: int, shown: bool) -> None:
        self._work, self._trials = work, trials
        self._said: set[str] = set()
        self._bar = Bar(
            desc=label,
            total=work,
            disable=not shown,
            smoothing=0.05,
            mininterval=0.1 if sys.stderr.isatty() else 5.0,
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left{postfix}",
        )

    def show(self, progress: Progress, finished: int) -> None:
        if progress.message and progress.message not in self._said:
            self._said.add(progress.message)
            Bar.write(progress.message, file=sys.stderr)
        self._bar.set_postfix_str(f"{finished} of {self._trials} done", refresh=False)
        # A pack that is run again reports some of its work twice.
        self._bar.update(max(0.0, min(progress.work, 0.9999 * self._work - self._bar.n)))
        if finished == self._trials:
            self._bar.n = self._work

    def close(self) -> None:
        self._bar.close()
