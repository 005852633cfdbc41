"""Running a sweep. The command line, the Python API and Hydra's launchers all end up here."""

import sys
from pathlib import Path

import msgspec
import yaml

from uat.records.record import Record
from uat.records.store import RECORD, DamagedError, read_record, read_weights, write_atomically
from uat.records.study import STUDY, Study
from uat.sweep.local import run_locally, usable_cores
from uat.sweep.outcomes import Destination
from uat.sweep.plan import plan
from uat.sweep.progress import Progress
from uat.sweep.trials import Sweep, Trial
from uat.training.devices import resolve_device


def run_sweep(sweep: Sweep, folder: Path, command: str, study: Study | None = None) -> list[Record]:
    """Fit the trials that `folder` does not hold yet, and return a record for each trial of the sweep."""
    options = sweep.options
    destination = Destination(
        folder.absolute(), sweep.swept, resolve_device(options.device), list(options.tune), command
    )
    for note in dict.fromkeys(note for trial in sweep.trials if trial.source for note in trial.source.notes):
        print(note, file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    if study:
        write_atomically(
            folder / STUDY, yaml.safe_dump(msgspec.json.decode(msgspec.json.encode(study)), sort_keys=False).encode()
        )
    records = {trial.name: record for trial in sweep.trials if (record := _finished(trial, folder))}
    if records and options.progress:
        print(f"{len(records)} of {len(sweep.trials)} trials are already in {folder}.", file=sys.stderr)
    records |= {trial.name: destination.skip(trial) for trial in sweep.trials if trial.obstacle}

    if todo := [trial for trial in sweep.trials if trial.name not in records]:
        _simulate(todo)
        workers = options.workers or (usable_cores() if destination.device == "cpu" else 1)
        if any("__main__" in f"{trial.settings.model.activation}{trial.settings.model.factory}" for trial in todo):
            workers = 1  # no other process can import what a notebook defines
        plans = plan(todo, destination.device, workers)
        work = sum(sum(each.costs) for each in plans)
        progress = Progress(f"Training on {destination.device}", work, len(todo), options.progress)
        try:
            for record in run_locally(plans, destination, workers, progress):
                records[record.trial] = record
        finally:
            progress.close(complete=len(records) == len(sweep.trials))
    return [records[trial.name] for trial in sweep.trials]


def _simulate(trials: list[Trial]) -> None:
    """Fill the cache with the values of the user's functions, so that their errors come before any training."""
    for source, data in dict.fromkeys(
        (trial.source, trial.settings.data) for trial in trials if trial.settings.target.fn
    ):
        assert source
        source.draw(data)


def _finished(trial: Trial, folder: Path) -> Record | None:
    """The trial's record, unless it is missing, damaged or from a run that failed."""
    if not (folder / trial.name / RECORD).exists():
        return None
    try:
        record = read_record(folder / trial.name)
        if record.status == "ok":
            read_weights(folder / trial.name, record)
    except DamagedError as error:
        print(f"{error} The trial is run again.", file=sys.stderr)
        return None
    return record if record.status in ("ok", "diverged") else None
