"""Turning what happened to a trial into its files."""

import dataclasses
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uat.models.classical.base import Task
from uat.models.families import Design
from uat.records.environment import environment
from uat.records.events import EventLog
from uat.records.record import Curve, Profile, Record, Status
from uat.records.store import write_config, write_result
from uat.records.table import SETTING_COLUMNS, cell
from uat.sweep.anchors import anchors
from uat.sweep.trials import Trial

_ERROR_FILE = "error.txt"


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

    def begin(self, trial: Trial) -> EventLog:
        """Make the trial's folder, with its configuration."""
        folder = self.folder / trial.name
        write_config(folder, trial.job.config, trial.job.overrides)
        return EventLog(folder, _hparams(trial))

    def finish(self, trial: Trial, log: EventLog, outcome: Outcome) -> Record:
        results, folder, scaling = outcome.results, self.folder / trial.name, outcome.task.scaling
        if outcome.arrays is None:
            log.flush()
            reason = f"The loss blew up by step {results['steps']}." + " Try a lower optim.lr." * (
                "optim.lr" in trial.keys
            )
            return write_result(folder, self._record(trial, "diverged", reason, outcome))
        scores = {key: value for key, value in results.items() if key.startswith(("train_", "val_", "test_"))}
        log.scalars([f"final/{key}" for key in scores], [(results["steps"], time.time(), list(scores.values()))])
        log.flush()
        arrays = outcome.arrays | {"scaling.shift": scaling.shift, "scaling.scale": scaling.scale}
        outcome = dataclasses.replace(
            outcome, results={**results, **anchors(outcome.design, outcome.arrays, outcome.task)}
        )
        return write_result(folder, self._record(trial, "ok", "", outcome), arrays)

    def skip(self, trial: Trial) -> Record:
        write_config(self.folder / trial.name, trial.job.config, trial.job.overrides)
        return write_result(self.folder / trial.name, self._record(trial, "skipped", trial.obstacle))

    def fail(self, trial: Trial, reason: str, traceback: str) -> Record:
        write_config(self.folder / trial.name, trial.job.config, trial.job.overrides)
        (self.folder / trial.name / _ERROR_FILE).write_text(traceback, encoding="utf-8")
        return write_result(self.folder / trial.name, self._record(trial, "failed", reason))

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
            spread=float(outcome.task.scaling.scale[outcome.task.scaling.inputs :].max()) if outcome else 1.0,
            profile=outcome.profile if outcome else None,
            inputs=source.inputs if source else (),
            outputs=source.outputs if source else (),
            notes=source.notes if source else (),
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
