"""Turning what happened to a trial into its files."""

import dataclasses
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uat.models.classical.base import Task
from uat.models.families import Design
from uat.records.checkpoint import CHECKPOINT
from uat.records.environment import environment
from uat.records.events import EventLog
from uat.records.record import Curve, Profile, Record, Status
from uat.records.store import (
    RECORD,
    DamagedError,
    read_record,
    read_weights,
    sweep_drafts,
    write_atomically,
    write_config,
    write_result,
)
from uat.records.table import SETTING_COLUMNS, cell
from uat.sweep.anchors import anchors
from uat.sweep.trials import Trial

_ERROR_FILE = "error.txt"


@dataclass(frozen=True, slots=True)
class Brief:
    """What a sweep needs to remember of a trial that has ended."""

    trial: str
    status: Status
    val_rmse: float

    @classmethod
    def of(cls, record: Record) -> "Brief":
        error = record.results.get("val_rmse")
        return cls(record.trial, record.status, math.inf if error is None else float(error))


@dataclass(frozen=True, slots=True)
class News:
    """From a running pack: estimated seconds of work done since its last news, and the trials that have ended."""

    work: float = 0.0
    finished: tuple[Brief, ...] = ()
    message: str = ""


@dataclass(frozen=True)
class Outcome:
    design: Design
    results: Mapping[str, Any]
    backend: str
    arrays: dict[str, np.ndarray] | None
    """None if it diverged."""
    task: Task
    profile: Profile | None
    curve: Curve = dataclasses.field(default_factory=Curve)


@dataclass(frozen=True)
class Destination:
    """Where a sweep's trials go, and what all their records share."""

    folder: Path
    swept: list[str]
    device: str
    tune: list[str]
    command: str
    checkpoint_seconds: float
    variables: dict[str, str]
    """Environment variables for workers that do not inherit this process's."""

    def finished(self, trial: str, strict: bool = False) -> Brief | None:
        """None if the trial has yet to run, or failed. Also if it is damaged, unless `strict` raises that."""
        if not (self.folder / trial / RECORD).exists():
            return None
        try:
            record = read_record(self.folder / trial)
            if record.status == "ok":
                read_weights(self.folder / trial, record)
        except DamagedError:
            if strict:
                raise
            return None
        return Brief.of(record) if record.status in ("ok", "diverged") else None

    def begin(self, trial: Trial, logged: int = 0) -> EventLog:
        """Make the trial's folder, with its configuration. Of an earlier attempt, `logged` bytes of events stay."""
        folder = self.folder / trial.name
        if folder.exists():
            for stale in (folder / RECORD, folder / _ERROR_FILE):
                stale.unlink(missing_ok=True)
            sweep_drafts(folder)
        write_config(folder, trial.job.config, trial.job.overrides)
        return EventLog(folder, _hparams(trial), logged)

    def finish(self, trial: Trial, log: EventLog, outcome: Outcome) -> Brief:
        results, scaling = outcome.results, outcome.task.scaling
        if outcome.arrays is None:
            log.flush()
            advice = " Try a lower optim.lr." * ("optim.lr" in trial.keys)
            return self._write(
                self._record(trial, "diverged", f"The loss blew up by step {results['steps']}.{advice}", outcome)
            )
        scores = {key: value for key, value in results.items() if key.startswith(("train_", "val_", "test_"))}
        log.scalars([f"final/{key}" for key in scores], [(results["steps"], time.time(), list(scores.values()))])
        log.flush()
        arrays = outcome.arrays | {"scaling.shift": scaling.shift, "scaling.scale": scaling.scale}
        anchored = {**results, **anchors(outcome.design, outcome.arrays, outcome.task)}
        return self._write(self._record(trial, "ok", "", dataclasses.replace(outcome, results=anchored)), arrays)

    def skip(self, trial: Trial) -> Brief:
        write_config(self.folder / trial.name, trial.job.config, trial.job.overrides)
        return self._write(self._record(trial, "skipped", trial.obstacle))

    def fail(self, trial: Trial, reason: str, traceback: str) -> Brief:
        write_config(self.folder / trial.name, trial.job.config, trial.job.overrides)
        write_atomically(self.folder / trial.name / _ERROR_FILE, traceback.encode(errors="replace"))
        return self._write(self._record(trial, "failed", reason))

    def _write(self, record: Record, arrays: dict[str, np.ndarray] | None = None) -> Brief:
        write_result(self.folder / record.trial, record, arrays)
        if record.status != "failed":  # another attempt goes on from it
            (self.folder / record.trial / CHECKPOINT).unlink(missing_ok=True)
        return Brief.of(record)

    def _record(self, trial: Trial, status: Status, reason: str, outcome: Outcome | None = None) -> Record:
        design, source = outcome.design if outcome else trial.design, trial.source
        sizes = {**design.columns, "params": design.params} if design else {}
        data = outcome.task.dataset if outcome else None
        return Record(
            trial=trial.name,
            status=status,
            reason=reason,
            settings=trial.applicable,
            swept=self.swept,
            tune=self.tune,
            command=self.command,
            time=round(time.time(), 3),
            spread=float(outcome.task.scaling.scale[outcome.task.scaling.inputs :].max()) if outcome else 1.0,
            profile=outcome.profile if outcome else None,
            inputs=source.inputs if source else (),
            outputs=source.outputs if source else (),
            notes=source.notes(trial.settings.data) if source else (),
            conventions=source.conventions if source else None,
            rows=(len(data.train), len(data.val), len(data.test)) if data else None,
            extent=outcome.task.extent.tolist() if outcome else [],
            design={"kind": design.kind, **dataclasses.asdict(design)} if design else {},
            results={**sizes, **(outcome.results if outcome else {})},
            curve=outcome.curve if outcome else Curve(),
            environment=environment() | {"device": self.device, "backend": outcome.backend if outcome else ""},
        )


def _hparams(trial: Trial) -> dict[str, str | float | bool]:
    assert trial.design
    named = {SETTING_COLUMNS.get(key, key): cell(value) for key, value in trial.applicable.items()}
    sizes = {key: value for key, value in trial.design.columns.items() if key == "width" and isinstance(value, int)}
    return named | sizes | {"params": trial.design.params}
