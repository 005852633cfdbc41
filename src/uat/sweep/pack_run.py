"""Fitting a pack into a sweep's folder: its checkpoints, events and records."""

import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from uat import usercode
from uat.engines.choice import ENGINES
from uat.fitting.fit import fit
from uat.fitting.loop import Training
from uat.records.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from uat.records.record import CODE
from uat.records.store import DamagedError
from uat.sweep.folder import SweepFolder
from uat.sweep.plan import Plan
from uat.sweep.progress import Progress
from uat.sweep.tensorboard import TensorBoardWriter

Stopping = Callable[[], bool]


def fit_pack(plan: Plan, folder: SweepFolder, stopping: Stopping) -> Iterator[Progress]:
    """Yields often, so that the caller can show progress. Once `stopping()`, it saves its state and ends."""
    for paths, code_hash in {tuple(trial.code_paths): trial.applicable.get(CODE, "") for trial in plan.trials}.items():
        usercode.check_unchanged(paths, code_hash)
    if plan.engine is None:
        yield from _solve_each(plan, folder, stopping)
        return

    checkpoints: dict[int, Checkpoint] = {}
    by_step: dict[int | None, list[int]] = {}
    for index, trial in enumerate(plan.trials):
        try:
            if checkpoint := read_checkpoint(folder.path / trial.name):
                checkpoints[index] = checkpoint
        except DamagedError as error:
            yield Progress(message=f"{error} The trial starts again.")
        by_step.setdefault(checkpoints[index].step if index in checkpoints else None, []).append(index)
    for indices in by_step.values():
        if not stopping():
            saved = [checkpoints[index] for index in indices if index in checkpoints]
            yield from NetworkRun(plan.only(indices), saved, folder).run(stopping)


def _solve_each(plan: Plan, folder: SweepFolder, stopping: Stopping) -> Iterator[Progress]:
    for update in fit(plan.trials):
        for index, result in update.finished:
            yield Progress(plan.costs[index], (folder.finish(folder.begin(plan.trials[index]), result),))
        if stopping():
            return


class NetworkRun:
    def __init__(self, plan: Plan, checkpoints: Sequence[Checkpoint], folder: SweepFolder) -> None:
        """`checkpoints` is empty, or has one from the same step for every trial."""
        self._plan, self._checkpoints, self._folder = plan, checkpoints, folder
        event_bytes = [each.event_bytes for each in checkpoints] or [0] * len(plan.trials)
        self._logs = list(map(folder.begin, plan.trials, event_bytes))

    def run(self, stopping: Stopping) -> Iterator[Progress]:
        plan, folder = self._plan, self._folder
        assert plan.engine
        costs = np.array(plan.costs)
        total_steps = plan.trials[0].settings.train.steps or 1
        reported_step, saved_at = 0, time.monotonic()
        writer = None
        for update in fit(plan.trials, folder.device, ENGINES[plan.engine], self._checkpoints):
            training = update.training
            assert training
            writer = writer or TensorBoardWriter(training, self._logs)
            if update.observation:
                writer.add(update.observation)
            for index, result in update.finished:
                finished = folder.finish(self._logs[index], result)
                yield Progress(costs[index] * (1 - reported_step / total_steps), (finished,))
            must_stop = stopping()
            if must_stop or time.monotonic() - saved_at > folder.checkpoint_seconds:
                writer.flush()
                self._save(training)
                saved_at = time.monotonic()
            yield Progress(costs[training.active].sum() * (training.step - reported_step) / total_steps)
            reported_step = training.step
            if must_stop:
                return

    def _save(self, training: Training) -> None:
        for index in training.active.tolist():
            checkpoint = Checkpoint(training.step, training.state_dict(index), self._logs[index].size)
            write_checkpoint(self._folder.path / self._plan.trials[index].name, checkpoint)
