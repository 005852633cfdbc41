"""Fitting a pack into a sweep's folder: its checkpoints, events and records."""

from collections.abc import Iterator, Sequence

import numpy as np

from uat import usercode
from uat.data.sample import Sample
from uat.fitting.fit import FitProgress, draw_samples, fit, score_on_cpu
from uat.fitting.loop import Training
from uat.fitting.search import Search
from uat.optim.search import with_choice
from uat.records.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from uat.records.events import EventLog
from uat.records.record import CODE
from uat.records.store import DamagedError
from uat.sweep.folder import SweepFolder
from uat.sweep.plan import Plan
from uat.sweep.progress import Progress, Unscored
from uat.sweep.search_run import after_search, run_search
from uat.sweep.tensorboard import Curves, TensorBoardWriter
from uat.sweep.worker import Timer, Worker


def fit_pack(plan: Plan, folder: SweepFolder, worker: Worker) -> Iterator[Progress]:
    """Yields often, so that the caller can show progress."""
    for paths, code_hash in {tuple(trial.code_paths): trial.applicable.get(CODE, "") for trial in plan.trials}.items():
        usercode.check_unchanged(paths, code_hash)
    if plan.unscored:
        yield from _score_each(plan, folder)
        return
    if plan.place.engine is None:
        yield from _solve_each(plan, folder, worker)
        return

    checkpoints: dict[int, Checkpoint] = {}
    for index, trial in enumerate(plan.trials):
        try:
            if checkpoint := read_checkpoint(folder.path / trial.name):
                checkpoints[index] = checkpoint
        except DamagedError as error:
            yield Progress(message=f"{error} The trial starts again.")
    samples = list(draw_samples(plan.trials, keep=None))
    timer = Timer(folder.checkpoint_seconds)
    if any(trial.needs_search for trial in plan.trials):
        search = Search(plan.trials, samples, checkpoints)
        yield from run_search(search, plan, folder, worker, timer)
        if search.unfinished():
            return
        plan, checkpoints = after_search(plan, search), search.resumed

    by_step: dict[int | None, list[int]] = {}
    for index in range(len(plan.trials)):
        by_step.setdefault(checkpoints[index].step if index in checkpoints else None, []).append(index)
    for indices in by_step.values():
        if not worker.stopping():
            saved = [checkpoints[index] for index in indices if index in checkpoints]
            run = NetworkRun(plan.only(indices), saved, folder, worker)
            yield from run.run([samples[index] for index in indices], timer)


def _solve_each(plan: Plan, folder: SweepFolder, worker: Worker) -> Iterator[Progress]:
    for progress in fit(plan.trials):
        for index, result in zip(progress.ended, progress.results, strict=True):
            yield Progress(plan.costs[index], (folder.finish(folder.begin(plan.trials[index]), result),))
        if worker.stopping():
            return


def _score_each(plan: Plan, folder: SweepFolder) -> Iterator[Progress]:
    trials = [with_choice(trial, each.probes) for trial, each in zip(plan.trials, plan.unscored, strict=True)]
    results = score_on_cpu(trials, [each.trained for each in plan.unscored])
    for trial, unscored, result in zip(trials, plan.unscored, results, strict=True):
        log = folder.begin(trial, unscored.event_bytes)
        unscored.curves.write(log)
        yield Progress(finished=(folder.finish(log, result),))


class NetworkRun:
    def __init__(self, plan: Plan, checkpoints: Sequence[Checkpoint], folder: SweepFolder, worker: Worker) -> None:
        """`checkpoints` is empty, or has one from the same step for every trial."""
        self._plan, self._checkpoints, self._folder, self._worker = plan, checkpoints, folder, worker
        self._event_bytes = [each.event_bytes for each in checkpoints] or [0] * len(plan.trials)
        self._logs: dict[int, EventLog] = {}
        self._unscored: dict[str, Unscored] = {}
        if not plan.place.on_gpu:  # a GPU would wait while thousands of folders are made
            for index in range(len(plan.trials)):
                self._log(index)

    def run(self, samples: Sequence[Sample], timer: Timer) -> Iterator[Progress]:
        plan, worker = self._plan, self._worker
        costs = np.array(plan.costs)
        total_steps = plan.trials[0].settings.train.steps or 1
        reported_step = 0
        writer = None
        for progress in fit(plan.trials, worker.device_for(plan), plan.place.engine, self._checkpoints, samples):
            if not (training := progress.training):
                yield Progress(message=progress.message)
                continue
            writer = writer or TensorBoardWriter(training, self._log)
            if progress.observation:
                yield from self._finish(progress, writer.add(progress.observation, list(progress.ended)))
            writer.flush_if_due()
            must_stop = worker.stopping()
            if must_stop or timer.is_due():
                writer.flush()
                self._save(training)
                if len(training.active):  # those that have ended must not wait for the rest to be safe
                    yield from self._score_here()
                timer.restart()
            work = costs[training.active].sum() * (training.step - reported_step) / total_steps
            yield Progress(work + costs[list(progress.ended)].sum() * (1 - reported_step / total_steps))
            reported_step = training.step
            if must_stop:
                break
        if self._unscored:
            yield Progress(unscored=self._unscored)

    def _log(self, index: int) -> EventLog:
        """The first call makes the trial's folder."""
        if index not in self._logs:
            self._logs[index] = self._folder.begin(self._plan.trials[index], self._event_bytes[index])
        return self._logs[index]

    def _finish(self, progress: FitProgress, last_curves: Sequence[Curves]) -> Iterator[Progress]:
        assert progress.training
        if not (progress.ended and self._plan.place.on_gpu and self._worker.hands_over):
            for index, curves, result in zip(progress.ended, last_curves, progress.results, strict=True):
                curves.write(self._log(index))
                yield Progress(finished=(self._folder.finish(self._log(index), result),))
            return
        trained = progress.training.trained(list(progress.ended))
        for index, curves, network in zip(progress.ended, last_curves, trained, strict=True):
            if log := self._logs.get(index):
                log.flush()
            event_bytes = log.size if log else self._event_bytes[index]
            trial = self._plan.trials[index]
            self._unscored[trial.name] = Unscored(network, curves, event_bytes, trial.probes or ())

    def _score_here(self) -> Iterator[Progress]:
        unscored, self._unscored = self._unscored, {}
        for plan in self._plan.scoring(unscored):
            yield from _score_each(plan, self._folder)

    def _save(self, training: Training) -> None:
        for index in training.active.tolist():
            trial, state, event_bytes = self._plan.trials[index], training.state_dict(index), self._log(index).size
            where = training.engine.name, training.device
            checkpoint = Checkpoint(training.step, state, event_bytes, *where, list(trial.probes or ()))
            write_checkpoint(self._folder.path / trial.name, checkpoint)
