"""Taking a pack of networks from their start, or their checkpoints, to their records."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from uat.models.architecture import Architecture
from uat.models.classical.base import Task
from uat.models.constructed import start_state
from uat.models.network import Network
from uat.records.checkpoint import Checkpoint, write_checkpoint
from uat.settings import MAX_ROWS
from uat.sweep.curves import Curves
from uat.sweep.outcomes import Brief, Destination, News, Outcome
from uat.sweep.plan import Plan
from uat.sweep.scores import profile, score
from uat.training.loop import Ending, Training
from uat.training.methods import METHODS
from uat.training.pack import Member, Pack

_STRIDE_SECONDS = 0.25
"""About how long the loop runs before it looks up, whatever `train.log_every` is."""


def as_member(net: Any, task: Task) -> Member:
    assert isinstance(net, Network)
    return Member(task.settings, net, task.dataset, task.scaling, *start_state(net, task))


class NetworkRun:
    def __init__(self, plan: Plan, tasks: list[Task], saved: Sequence[Checkpoint], destination: Destination) -> None:
        """`saved` is empty, or has a checkpoint from one and the same step for every trial."""
        self._plan, self._tasks, self._destination = plan, tasks, destination
        members = [as_member(trial.design, task) for trial, task in zip(plan.trials, tasks, strict=True)]
        self._training = Training(Pack(members), destination.device)
        if saved:
            self._training.restore(saved[0].step, [each.learning for each in saved])
        logged = [each.event_bytes for each in saved] or [0] * len(members)
        self._logs = [destination.begin(trial, size) for trial, size in zip(plan.trials, logged, strict=True)]
        self._curves = Curves(self._training, self._logs, saved)
        self._seconds = np.array([each.seconds for each in saved] or [0.0] * len(members))

    def go(self, stopping: Callable[[], bool]) -> Iterator[News]:
        training, costs = self._training, np.array(self._plan.costs)
        total, saved_at = training.pack.settings.train.steps or 1, time.monotonic()
        stride, reported = max(1, int(_STRIDE_SECONDS / 4 * total / costs.sum())), 0
        while len(live := training.live):
            before, started = training.step, time.perf_counter()
            seen = training.advance(stride)
            took = time.perf_counter() - started
            if before >= 0:  # the first call loads the kernel, and may compile it
                self._seconds[live] += took * costs[live] / costs[live].sum()
                stride = max(1, int((training.step - before) * min(4.0, _STRIDE_SECONDS / (took + 1e-9))))
            if seen:
                self._curves.add(seen)
                for index, ending in seen.ended.items():
                    yield News(costs[index] * (1 - seen.step / total), (self._finish(index, ending),))
            stop = stopping()
            if stop or time.monotonic() - saved_at > self._destination.checkpoint_seconds:
                self._save()
                saved_at = time.monotonic()
            yield News(costs[live].sum() * (training.step - reported) / total)
            reported = training.step
            if stop:
                return

    def _save(self) -> None:
        training, curves = self._training, self._curves
        curves.flush()
        for index in training.live.tolist():
            marks = curves.history(index), curves.fades[index], self._seconds[index], self._logs[index].size
            write_checkpoint(
                self._destination.folder / self._plan.trials[index].name,
                Checkpoint(training.step, training.learning(index), *marks),
            )

    def _finish(self, index: int, ending: Ending) -> Brief:
        training, task = self._training, self._tasks[index]
        net, backend, weights = training.pack.members[index].net, training.backend, training.result(index)

        def predict(rows: np.ndarray) -> np.ndarray:
            return backend.predict(index, weights, backend.stage_for(index, rows))

        scores, rows = score(predict, task), min(task.settings.train.batch_size or MAX_ROWS, len(task.dataset.train))
        flop = ending.steps * METHODS[task.settings.optim.name].step_flop(net.trained, rows, net.outputs)
        results: dict[str, Any] = {
            "steps": ending.steps,
            "seconds": round(float(self._seconds[index]), 4),
            "flop": flop,
        }
        results |= {"ended": "diverged", "gradient_fade": self._curves.fades[index]}
        arrays = None
        # Test rows never choose anything, not even the status.
        if ending.reason != "diverged" and math.isfinite(scores["train_rmse"]):
            results, arrays = scores | results | {"ended": ending.reason}, net.unpack(weights) | backend.fixed(index)
            if isinstance(net, Architecture):
                results["dead_units"] = training.dead_units(index, weights)
            if net.code:
                from uat.models.survey import saved_probe

                arrays["scaling.probe"] = saved_probe(net, arrays)
        outcome = Outcome(net, results, backend.name, arrays, task, profile(predict, task), self._curves.curve(index))
        return self._destination.finish(self._plan.trials[index], self._logs[index], outcome)
