"""A sweep's folder: which trials it holds, and writing their files."""

import contextlib
import time
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from uat.fitting.results import Result, bare_record
from uat.process import launch_folder, write_atomically
from uat.records.checkpoint import CHECKPOINT, read_checkpoint
from uat.records.environment import environment
from uat.records.events import EventLog
from uat.records.record import Record, target_label
from uat.records.store import (
    RECORD,
    DamagedError,
    read_record,
    read_weights,
    sweep_drafts,
    write_config,
    write_result,
)
from uat.records.table import SETTING_COLUMNS, cell
from uat.settings import listed
from uat.sweep.placement import Earlier
from uat.sweep.progress import Finished
from uat.sweep.tensorboard import log_probes
from uat.trial import Skipped, Trial

_ERROR_FILE = "error.txt"


@dataclass(frozen=True)
class SweepFolder:
    """Where a sweep's trials go, and what all their records share."""

    path: Path
    swept: list[str]
    tune: list[str]
    command: str
    checkpoint_seconds: float
    variables: dict[str, str]
    """Environment variables for workers that do not inherit this process's."""
    typed_in: str = field(default_factory=lambda: str(launch_folder()))

    def finished(self, trial: str, strict: bool = False) -> Finished | None:
        """None if the trial has yet to run, or failed. Also if it is damaged, unless `strict` raises that."""
        if not (self.path / trial / RECORD).exists():
            return None
        try:
            record = read_record(self.path / trial)
            if record.status == "ok":
                read_weights(self.path / trial, record)
        except DamagedError:
            if strict:
                raise
            return None
        return Finished.of(record) if record.status in ("ok", "diverged") else None

    def earlier(self, trial: str) -> Earlier | None:
        """Where an unfinished trial was trained, if its checkpoint or its record tells."""
        folder = self.path / trial
        with contextlib.suppress(DamagedError):
            if checkpoint := read_checkpoint(folder):
                return Earlier(checkpoint.engine, checkpoint.device) if checkpoint.engine else None
            if (folder / RECORD).exists():
                return Earlier.of(read_record(folder))
        return None

    def begin(self, trial: Trial, event_bytes: int = 0) -> EventLog:
        """Make the trial's folder, with its configuration. Of an earlier attempt's events, so many bytes stay."""
        folder = self.path / trial.name
        if folder.exists():
            for stale in (folder / RECORD, folder / _ERROR_FILE):
                stale.unlink(missing_ok=True)
            sweep_drafts(folder)
        self._write_job(trial)
        log = EventLog(folder, event_bytes)
        if not (log.size or trial.keys_to_search):
            log_probes(log, trial.probes)
            log.hparams(trial.name, _hparams(trial))
        return log

    def finish(self, log: EventLog, result: Result) -> Finished:
        results = result.record.results
        scores = {
            f"final/{key}": value for key, value in results.items() if key.startswith(("train_", "val_", "test_"))
        }
        if scores:
            log.scalars(list(scores), [(results["steps"], time.time(), list(scores.values()))])
        log.flush()
        return self._write(result.record, result.arrays)

    def skip(self, skipped: Skipped) -> Finished:
        self._write_job(skipped)
        record = Record(trial=skipped.name, status="skipped", reason=skipped.reason, settings=dict(skipped.settings))
        return self._write(record)

    def fail(self, trial: Trial, reason: str, traceback: str) -> Finished:
        self._write_job(trial)
        write_atomically(self.path / trial.name / _ERROR_FILE, traceback.encode(errors="replace"))
        return self._write(bare_record(trial, "failed", reason))

    def _write_job(self, trial: Trial | Skipped) -> None:
        assert trial.job
        write_config(self.path / trial.name, trial.job.config, trial.job.overrides)

    def _write(self, record: Record, arrays: dict[str, np.ndarray] | None = None) -> Finished:
        record = msgspec.structs.replace(
            record,
            swept=self.swept,
            tune=self.tune,
            command=self.command,
            typed_in=self.typed_in,
            time=round(time.time(), 3),
            environment=environment() | {"device": "cpu", "backend": ""} | record.environment,
        )
        write_result(self.path / record.trial, record, arrays)
        if record.status != "failed":  # another attempt goes on from it
            (self.path / record.trial / CHECKPOINT).unlink(missing_ok=True)
        return Finished.of(record)


def _hparams(trial: Trial) -> dict[str, str | float | bool]:
    values = {**trial.to_dict(), **trial.tuned}
    hparams = {SETTING_COLUMNS.get(key, key): cell(value) for key, value in values.items()}
    if isinstance(width := trial.design.columns.get("width"), int):
        hparams["width"] = width
    outputs = ", ".join(listed(trial.settings.target.y))
    problem = ": ".join(filter(None, [trial.settings.target.expr or target_label(values), outputs]))
    return hparams | {"problem": problem, "params": trial.design.params}
