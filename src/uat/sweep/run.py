"""Running a sweep. The command line, the Python API and Hydra's launchers all end up here."""

import collections
import contextlib
import errno
import math
import shlex
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import filelock

from uat.data.dataset import Source
from uat.data.functions import FunctionTarget
from uat.data.simulator import Simulator
from uat.errors import UatError
from uat.process import is_multirun
from uat.records.store import DamagedError
from uat.records.study import Study, write_study
from uat.records.table import write_results
from uat.settings import DataSettings
from uat.sweep.dry_run import describe
from uat.sweep.executors.base import Executor, Lost
from uat.sweep.executors.choice import open_executor
from uat.sweep.folder import SweepFolder
from uat.sweep.placement import Earlier, choose_placements
from uat.sweep.plan import Plan, plan_packs
from uat.sweep.progress import Finished, Progress, ProgressBar
from uat.sweep.signals import Interrupted, catching_signals
from uat.sweep.trials.build import Sweep, none_can_run
from uat.trial import Skipped, Trial

_DEATHS = 3
"""A trial fails once it has been in so many packs of one that were lost."""


def run_sweep(
    sweep: Sweep,
    folder: Path,
    command: Sequence[str],
    study: Study | None = None,
    variables: Mapping[str, str] | None = None,
    earlier: Mapping[str, Earlier] | None = None,
) -> dict[str, Finished]:
    """Fit the trials that `folder` does not hold yet.

    `command` is what the user typed. `variables` are those of the environment that workers need on any machine.
    `earlier` says where trials were fitted in another folder.
    """
    if sweep.options.dry_run:
        with _opened(sweep, folder, command, variables) as (executor, sweep_folder):
            done = _finished(sweep, sweep_folder)
            plans, too_large = _plan(sweep, done, executor, sweep_folder, earlier or {})
            _refuse_if_none_fits(sweep, too_large)
            names = {each.name for each in too_large}
            fitting = [trial for trial in sweep.trials if trial.name not in names]
            print(describe(fitting, sweep.skipped + too_large, plans, executor.machine))
            return done
    with running(sweep, folder, command, variables) as runner:
        if study:
            write_study(folder, study, list(dict.fromkeys(sweep.trial_of_job)))
        done = runner.run(sweep, earlier or {})
    if poor := [name for name, finished in done.items() if finished.is_worse_than_a_constant]:
        others = f" So do {len(poor) - 1:,} more: see the column reason." if len(poor) > 1 else ""
        print(f"{poor[0]} fits its own training rows worse than a constant does.{others}", file=sys.stderr)
    return done


@contextlib.contextmanager
def _opened(
    sweep: Sweep, folder: Path, command: Sequence[str], variables: Mapping[str, str] | None
) -> Iterator[tuple[Executor, SweepFolder]]:
    options = sweep.options
    with contextlib.closing(open_executor(options)) as executor:
        about_data = (note for trial in sweep.trials for note in trial.source.notes(trial.settings.data))
        for note in dict.fromkeys([*about_data, *sweep.notes]):
            print(note, file=sys.stderr)
        shared = sweep.swept, list(options.tune), shlex.join(command), options.checkpoint_seconds
        yield executor, SweepFolder(folder.absolute(), *shared, dict(variables or {}))


@contextlib.contextmanager
def running(
    sweep: Sweep, folder: Path, command: Sequence[str], variables: Mapping[str, str] | None = None
) -> Iterator[Runner]:
    """Workers and a folder for this sweep, and for any more with its options."""
    with _opened(sweep, folder, command, variables) as (executor, sweep_folder):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with _locked(folder, sweep):
                yield Runner(executor, sweep_folder)
        except KeyboardInterrupt:
            executor.close()
            write_results(folder)
            with contextlib.suppress(OSError):  # after SIGHUP there is no terminal
                advice = f"What was done is saved. To go on:\n  {_resuming(command, folder)}"
                print(f"\nInterrupted. {advice}", file=sys.stderr)
            raise
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            advice = f"Finished trials are whole. Make room, and go on with:\n  {_resuming(command, folder)}"
            raise UatError(f"The disk is full ({error.strerror}). {advice}") from None


def _resuming(command: Sequence[str], folder: Path) -> str:
    kept = [word for word in command if not word.startswith(("hydra.run.dir=", "hydra.sweep.dir="))]
    return shlex.join([*kept, f"hydra.{'sweep' if is_multirun(kept) else 'run'}.dir={folder}"])


@contextlib.contextmanager
def _locked(folder: Path, sweep: Sweep) -> Iterator[None]:
    """Sweeps take turns, to do nothing twice. Single trials, as other launchers run them, go side by side.

    Two that do fit one trial write the same bytes to the same places, so nothing rests on the lock.
    """
    if len(sweep.trials) + len(sweep.skipped) == 1:
        yield
        return
    lock = filelock.FileLock(folder / ".sweep.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        print(f"Another sweep is running in {folder}. Waiting for it to end.", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _finished(sweep: Sweep, sweep_folder: SweepFolder) -> dict[str, Finished]:
    done = {}
    for trial in sweep.trials:
        try:
            if finished := sweep_folder.finished(trial.name, strict=True):
                done[trial.name] = finished
        except DamagedError as error:
            print(f"{error} The trial is run again.", file=sys.stderr)
    return done


def _plan(
    sweep: Sweep,
    done: dict[str, Finished],
    executor: Executor,
    sweep_folder: SweepFolder,
    earlier: Mapping[str, Earlier],
) -> tuple[list[Plan], list[Skipped]]:
    """The packs of the trials that are still to fit, and those of them that do not fit in memory."""
    todo = [trial for trial in sweep.trials if trial.name not in done]
    if executor.machine.gpus.names:
        earlier = {trial.name: found for trial in todo if (found := sweep_folder.earlier(trial.name))} | dict(earlier)
    places = choose_placements(todo, executor.machine, earlier)
    if any(each.on_gpu for each in places.values()):
        assumed = executor.machine
        executor.measure()
        if executor.machine is not assumed:
            places = choose_placements(todo, executor.machine, earlier)
        problems = executor.machine.gpus.speeds.triton_problems
        for dtype in problems.keys() & {trial.settings.dtype for trial in todo}:
            print(problems[dtype], file=sys.stderr)
    plans, too_large = plan_packs(todo, places, executor.machine)
    return plans, too_large


def _refuse_if_none_fits(sweep: Sweep, too_large: list[Skipped]) -> None:
    if too_large and len(too_large) == len(sweep.trials):
        raise none_can_run(too_large)


def _draw_doubtful_samples(trials: Iterable[Trial]) -> None:
    """Draw the samples that may be refused, so that this comes before any training. It fills a simulator's cache."""
    simulators: dict[Simulator, None] = {}
    for trial in trials:
        source, data = trial.source, trial.settings.data
        if not isinstance(source, FunctionTarget):
            continue
        if isinstance(source.function, Simulator):
            simulators[source.function] = None
        elif data.fills_domain:
            continue
        y = source.draw(data).y
        if trial.loss.classifies and (other := y[(y != 0) & (y != 1)]).size:
            loss = trial.settings.train.loss
            raise UatError(f"train.loss={loss} needs zeros and ones, but {source.label} gave {other[0]:g}.")
    for simulator in simulators:
        print(simulator.account(), file=sys.stderr)


class Runner:
    def __init__(self, executor: Executor, sweep_folder: SweepFolder) -> None:
        self._executor, self._sweep_folder = executor, sweep_folder
        self._drawn: set[tuple[Source, DataSettings]] = set()

    @property
    def workers(self) -> int:
        return self._executor.machine.workers

    def run(
        self, sweep: Sweep, earlier: Mapping[str, Earlier], deadline: float = math.inf, is_whole: bool = True
    ) -> dict[str, Finished]:
        """At the `deadline`, by `time.monotonic`, running trials save their state, and nothing more can be run.

        Unless the sweep `is_whole`, it is no error that all of its trials are too large.
        """
        executor, sweep_folder = self._executor, self._sweep_folder
        options, done = sweep.options, _finished(sweep, sweep_folder)
        total = len(sweep.trials) + len(sweep.skipped)
        if done and options.progress:
            print(f"{len(done):,} of {total:,} trials are finished already.", file=sys.stderr)
        reused = (trial.settings.train for trial in sweep.trials if trial.name in done)
        if any(train.log_weights or train.log_fit for train in reused):
            print("A finished trial is not trained again to log more. For that, use a new folder.", file=sys.stderr)
        plans, too_large = _plan(sweep, done, executor, sweep_folder, earlier)
        if is_whole:
            _refuse_if_none_fits(sweep, too_large)
        samples = {(trial.source, trial.settings.data): trial for each in plans for trial in each.trials}
        _draw_doubtful_samples(trial for key, trial in samples.items() if key not in self._drawn)
        self._drawn |= samples.keys()
        done |= {skipped.name: sweep_folder.skip(skipped) for skipped in (*sweep.skipped, *too_large)}
        if not plans:
            return done

        done_before, stopped = len(done), False
        deaths = collections.Counter[str]()
        work = sum(sum(each.costs) for each in plans)
        devices = " and ".join(sorted({each.placement.device for each in plans}))
        bar = ProgressBar(f"Training on {executor.cluster or devices}", work, total - done_before, options.progress)
        with contextlib.closing(bar), catching_signals(executor.stop) as caught:
            executor.start(plans, sweep_folder)
            for event in executor.events():
                if isinstance(event, Lost):
                    event = Progress() if caught or stopped else _recover(event, executor, sweep_folder, deaths)
                done |= {each.trial: each for each in event.finished}
                bar.show(event, len(done) - done_before)
                must_fail = options.fail_fast and any(each.status == "failed" for each in event.finished)
                if not stopped and (must_fail or time.monotonic() > deadline):
                    stopped = True
                    executor.stop()
        if caught and len(done) < total:
            raise Interrupted(caught[0])
        return done


def _recover(lost: Lost, executor: Executor, sweep_folder: SweepFolder, deaths: collections.Counter[str]) -> Progress:
    """Run a lost pack again in halves, from its checkpoints. That needs less memory, and isolates a crash."""
    again: list[Plan] = lost.plan.halves()
    if len(again) == 1:
        (trial,) = lost.plan.trials
        deaths[trial.name] += 1
        if deaths[trial.name] >= _DEATHS:
            return Progress(
                lost.plan.costs[0], (sweep_folder.fail(trial, lost.why, lost.why),), f"{trial.name} failed. {lost.why}"
            )
    executor.start(again, sweep_folder)
    return Progress(message=f"A pack was lost, and is run again. {lost.why}")
