"""Running a sweep. The command line, the Python API and Hydra's launchers all end up here."""

import collections
import contextlib
import errno
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import filelock

from uat.data.functions import FunctionTarget
from uat.data.simulator import Simulator
from uat.errors import UatError
from uat.records.store import DamagedError
from uat.records.study import Study, write_study
from uat.records.table import write_results
from uat.sweep.executors import Executor, Lost, open_executor
from uat.sweep.outcomes import Brief, Destination, News
from uat.sweep.plan import Plan, describe, plan
from uat.sweep.progress import Progress
from uat.sweep.signals import Interrupted, catching_signals
from uat.sweep.trials import Sweep, Trial

_DEATHS = 3
"""A trial fails once it has been in so many packs of one that were lost."""


def run_sweep(
    sweep: Sweep,
    folder: Path,
    command: Sequence[str],
    study: Study | None = None,
    variables: Mapping[str, str] | None = None,
) -> dict[str, Brief]:
    """Fit the trials that `folder` does not hold yet.

    `command` is what the user typed. `variables` are those of the environment that workers need on any machine.
    """
    options = sweep.options
    with contextlib.closing(open_executor(options)) as executor:
        destination = Destination(
            folder.absolute(),
            sweep.swept,
            executor.device,
            list(options.tune),
            shlex.join(command),
            options.checkpoint_seconds,
            dict(variables or {}),
        )
        for note in dict.fromkeys(
            note for trial in sweep.trials if trial.source for note in trial.source.notes(trial.settings.data)
        ):
            print(note, file=sys.stderr)
        if options.dry_run:
            done = _finished(sweep, destination)
            print(describe(sweep.trials, len(done), _remaining(sweep, done, executor)[1], executor.workers))
            return done
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with _locked(folder, sweep):
                if study:
                    write_study(folder, study, [trial.name for trial in sweep.trials])
                return _run(sweep, executor, destination)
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
    sweeps = any(word in ("-m", "--multirun") or word.startswith("study=") for word in kept)
    return shlex.join([*kept, f"hydra.{'sweep' if sweeps else 'run'}.dir={folder}"])


@contextlib.contextmanager
def _locked(folder: Path, sweep: Sweep) -> Iterator[None]:
    """Sweeps take turns, to do nothing twice. Single trials, as other launchers run them, go side by side.

    Two that do fit one trial write the same bytes to the same places, so nothing rests on the lock.
    """
    if len(sweep.trials) == 1:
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


def _finished(sweep: Sweep, destination: Destination) -> dict[str, Brief]:
    done = {}
    for trial in sweep.trials:
        try:
            if brief := destination.finished(trial.name, strict=True):
                done[trial.name] = brief
        except DamagedError as error:
            print(f"{error} The trial is run again.", file=sys.stderr)
    return done


def _remaining(sweep: Sweep, done: dict[str, Brief], executor: Executor) -> tuple[list[Trial], list[Plan]]:
    """The trials still to fit, and their packs."""
    todo = [trial for trial in sweep.trials if trial.name not in done and not trial.obstacle]
    return todo, plan(todo, executor.device, executor.workers, executor.memory)


def _simulate(trials: list[Trial]) -> None:
    """Fill the cache with the values of the user's functions, so that their errors come before any training."""
    samples = {(trial.source, trial.settings.data): trial for trial in trials if trial.settings.target.fn}
    simulators: dict[Simulator, None] = {}
    for trial in samples.values():
        assert isinstance(trial.source, FunctionTarget) and isinstance(trial.source.function, Simulator)
        simulators[trial.source.function] = None
        y = trial.source.draw(trial.settings.data).y
        if trial.settings.train.loss == "logistic" and (other := y[(y != 0) & (y != 1)]).size:
            raise UatError(
                f"train.loss=logistic needs zeros and ones, but {trial.settings.target.fn} gave {other[0]:g}."
            )
    for simulator in simulators:
        print(simulator.account(), file=sys.stderr)


def _run(sweep: Sweep, executor: Executor, destination: Destination) -> dict[str, Brief]:
    options, done = sweep.options, _finished(sweep, destination)
    if done and options.progress:
        print(f"{len(done):,} of {len(sweep.trials):,} trials are finished already.", file=sys.stderr)
    todo, plans = _remaining(sweep, done, executor)
    _simulate(todo)
    done |= {trial.name: destination.skip(trial) for trial in sweep.trials if trial.obstacle}
    if not plans:
        return done

    deaths, stopped = collections.Counter[str](), False
    progress = Progress(
        f"Training on {executor.where}", sum(sum(each.costs) for each in plans), len(todo), options.progress
    )
    with contextlib.closing(progress), catching_signals(executor.stop) as caught:
        executor.start(plans, destination)
        for event in executor.events():
            if isinstance(event, Lost):
                event = News() if caught or stopped else _recover(event, executor, destination, deaths)
            done |= {brief.trial: brief for brief in event.finished}
            progress(event, len(todo) - len(sweep.trials) + len(done))
            if options.fail_fast and any(brief.status == "failed" for brief in event.finished):
                stopped = True
                executor.stop()
    if caught and len(done) < len(sweep.trials):
        raise Interrupted(caught[0])
    return done


def _recover(lost: Lost, executor: Executor, destination: Destination, deaths: collections.Counter[str]) -> News:
    """Run a lost pack again in halves, from its checkpoints. That needs less memory, and isolates a crash."""
    again: list[Plan] = lost.plan.halves()
    if len(again) == 1:
        (trial,) = lost.plan.trials
        deaths[trial.name] += 1
        if deaths[trial.name] >= _DEATHS:
            return News(
                lost.plan.costs[0], (destination.fail(trial, lost.why, lost.why),), f"{trial.name} failed. {lost.why}"
            )
    executor.start(again, destination)
    return News(message=f"A pack was lost, and is run again. {lost.why}")
