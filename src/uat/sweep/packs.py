"""Running one pack into a sweep's folder: its checkpoints, events and records. This is all that a worker does."""

import os
import time
import traceback
from collections.abc import Iterator

import msgspec
import numpy as np
import threadpoolctl

from uat import usercode
from uat.fitting.fit import Event, Fit, score_on_cpu
from uat.records.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from uat.records.events import EventLog
from uat.records.record import CODE
from uat.records.store import DamagedError
from uat.search import expected_steps, next_probe, with_choice
from uat.sweep.folder import SweepFolder
from uat.sweep.plan import Plan
from uat.sweep.pools import ONE_THREAD
from uat.sweep.progress import Progress, Unscored, Worker
from uat.sweep.tensorboard import FLUSH_SECONDS, TensorBoardWriter, log_probes
from uat.threads import using_cores

if any(os.environ.get(name) != count for name, count in ONE_THREAD.items()):  # a worker starts with these
    import scipy.linalg  # noqa: F401 (a limit on threads reaches only the libraries that are loaded)
_LIBRARIES = threadpoolctl.ThreadpoolController()


def run_pack(plan: Plan, folder: SweepFolder, worker: Worker) -> Iterator[Progress]:
    """Fit each trial that has no record yet. An error in writing is raised; any other fails its trial alone."""
    left = []
    for index, trial in enumerate(plan.trials):
        if finished := folder.finished(trial.name):  # by an earlier attempt at this pack
            yield Progress(plan.costs[index], (finished,))
        else:
            left.append(index)
    if not left:
        return
    plan, done = plan.only(left), set[str]()
    try:
        steps = _score(plan, folder) if plan.unscored else _PackRun(plan, folder, worker).run()
        for paths, code_hash in {tuple(each.code_paths): each.hashes.get(CODE, "") for each in plan.trials}.items():
            usercode.check_unchanged(paths, code_hash)
        while True:
            # With one BLAS thread a trial rounds the same wherever it runs.
            with np.errstate(all="ignore"), _LIBRARIES.limit(limits=1, user_api="blas"), using_cores(worker.cores()):
                progress = next(steps, None)
            if progress is None:
                return
            done.update((each.trial for each in progress.finished), progress.unscored)
            yield progress
    except Exception as error:
        if isinstance(error, OSError) and not usercode.own_traceback(error):
            raise
        if plan.placement.on_gpu and worker.hands_over and _gpu_is_lost(worker.gpu):
            traceback.print_exc()
            os._exit(1)  # the driver starts another worker, and runs the pack again in halves
        if len(plan.trials) == 1:
            reason = traceback.format_exception_only(error)[-1].strip()
            failed = folder.fail(plan.trials[0], reason, traceback.format_exc())
            message = f"{failed.trial} failed. {usercode.own_traceback(error) or reason}"
            yield Progress(plan.costs[0], (failed,), message)
            return
    # The halves run apart, which finds the trial at fault, and also suits a pack that ran out of memory.
    for half in plan.without(done).halves():
        yield from run_pack(half, folder, worker)


def _gpu_is_lost(gpu: str) -> bool:
    """After an error such as an illegal access, every later CUDA call of the process fails too."""
    import torch

    try:
        torch.zeros(1, device=gpu).item()
    except torch.OutOfMemoryError:
        return False
    except RuntimeError:
        return True
    return False


def _score(plan: Plan, folder: SweepFolder) -> Iterator[Progress]:
    trials = [with_choice(trial, each.probes) for trial, each in zip(plan.trials, plan.unscored, strict=True)]
    results = score_on_cpu(trials, [each.trained for each in plan.unscored])
    for trial, unscored, result in zip(trials, plan.unscored, results, strict=True):
        log = folder.begin(trial, unscored.event_bytes)
        unscored.curves.write(log)
        yield Progress(finished=(folder.finish(log, result),))


class _PackRun:
    """On a GPU, a trial's folder is made as late as can be, or the GPU would wait for thousands of them."""

    def __init__(self, plan: Plan, folder: SweepFolder, worker: Worker) -> None:
        self._plan, self._folder, self._worker = plan, folder, worker
        self._work_left = np.array(plan.costs)
        self._work_a_step = self._work_left / [max(expected_steps(trial), 1) for trial in plan.trials]
        self._checkpoints: dict[int, Checkpoint] = {}
        self._logs: dict[int, EventLog] = {}
        """Of real runs."""
        self._search_logs: dict[int, tuple[EventLog, int]] = {}
        """Each with the number of probes in it."""
        self._unscored: dict[str, Unscored] = {}
        self._writer: TensorBoardWriter | None = None
        self._saved_at, self._probes_logged_at = time.monotonic(), -np.inf

    def run(self) -> Iterator[Progress]:
        """Yields often, so that the caller can show progress."""
        plan, worker = self._plan, self._worker
        for index, trial in enumerate(plan.trials if plan.placement.engine else ()):
            try:
                if checkpoint := read_checkpoint(self._folder.path / trial.name):
                    self._checkpoints[index] = checkpoint
            except DamagedError as error:
                yield Progress(message=f"{error} The trial starts again.")
        self._fit = Fit(
            plan.trials, worker.gpu if plan.placement.on_gpu else "cpu", plan.placement.engine, self._checkpoints
        )
        self._searching = [
            index for index, trial in enumerate(plan.trials) if next_probe(trial, self._fit.probes[index])
        ]

        for event in self._fit:
            if not event.is_probe:
                yield from self._record(event)
            elif not plan.placement.on_gpu and time.monotonic() - self._probes_logged_at > FLUSH_SECONDS:
                self._log_probes()
            must_stop = worker.stopping()
            if event.training and (must_stop or time.monotonic() - self._saved_at > self._folder.checkpoint_seconds):
                self._save(event)
                if len(event.training.active):  # those that have ended must not wait for the rest to be safe
                    unscored, self._unscored = self._unscored, {}
                    for scoring in plan.scoring(unscored):
                        yield from _score(scoring, self._folder)
            yield Progress(self._work_done(event), message=event.message)
            if must_stop:
                break
        if self._unscored:
            yield Progress(unscored=self._unscored)

    def _work_done(self, event: Event) -> float:
        indices = np.array(event.indices)
        running = indices[event.training.active] if event.training else indices[:0]
        before = self._work_left.sum()
        self._work_left[running] = np.maximum(self._work_left[running] - event.steps * self._work_a_step[running], 0)
        if not event.is_probe:
            self._work_left[indices[list(event.ended)]] = 0
        return float(before - self._work_left.sum())

    def _log(self, index: int) -> EventLog:
        """The first call makes the trial's folder."""
        if index not in self._logs:
            self._logs[index] = self._folder.begin(self._fit.trials[index], self._event_bytes(index))
        return self._logs[index]

    def _event_bytes(self, index: int) -> int:
        if index in self._logs:
            return self._logs[index].size
        return self._checkpoints[index].event_bytes if index in self._checkpoints else 0

    def _log_probes(self) -> None:
        """A trial that needed none may have the curves of its real run already."""
        for index in self._searching:
            log, logged = self._search_logs.get(index) or (self._folder.begin(self._plan.trials[index]), 0)
            log_probes(log, self._fit.probes[index], start=logged)
            if self._fit.probes[index]:
                log.flush()
            self._search_logs[index] = log, len(self._fit.probes[index])
        self._probes_logged_at = time.monotonic()

    def _record(self, event: Event) -> Iterator[Progress]:
        """Log what a real run has done, and finish the trials that have ended."""
        training, ended, on_gpu = event.training, list(event.ended), self._plan.placement.on_gpu
        last_curves = []
        if training:
            if not (self._writer and self._writer.training is training):
                self._writer = TensorBoardWriter(training, lambda place: self._log(event.indices[place]))
                for index in () if on_gpu else event.indices:
                    self._log(index)
            last_curves = self._writer.add(event.observation, ended) if event.observation else []
            self._writer.flush_if_due()

        if training and ended and on_gpu and self._worker.hands_over:
            for place, curves, trained in zip(ended, last_curves, training.trained(ended), strict=True):
                index = event.indices[place]
                if index in self._logs:
                    self._logs[index].flush()
                trial = self._fit.trials[index]
                self._unscored[trial.name] = Unscored(trained, curves, self._event_bytes(index), trial.probes)
            return
        for number, (place, result) in enumerate(zip(ended, event.results, strict=True)):
            log = self._log(event.indices[place])
            if training:
                last_curves[number].write(log)
            yield Progress(finished=(self._folder.finish(log, result),))

    def _save(self, event: Event) -> None:
        if event.is_probe:
            self._log_probes()
        elif self._writer:
            self._writer.flush()
        for index, checkpoint in self._fit.checkpoints().items():
            event_bytes = self._log(index).size if checkpoint.state and not event.is_probe else 0
            saved = msgspec.structs.replace(checkpoint, event_bytes=event_bytes)
            write_checkpoint(self._folder.path / self._plan.trials[index].name, saved)
        self._saved_at = time.monotonic()
