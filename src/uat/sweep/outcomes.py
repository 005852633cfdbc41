"""Turning what happened to a trial into its files."""

import dataclasses
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uat.data.dataset import Scaling
from uat.records.environment import environment
from uat.records.events import EventLog
from uat.records.record import Curve, Record, Status
from uat.records.store import write_config, write_result
from uat.records.table import SETTING_COLUMNS, cell
from uat.sweep.trials import Trial

_TEXT_HPARAMS = ("model.width",)  # a number in one trial and a list in another; `width` holds the number
_ERROR_FILE = "error.txt"


@dataclass(frozen=True)
class Destination:
    """Where a sweep's trials go, and what all their records share."""

    folder: Path
    swept: list[str]
    device: str

    def begin(self, trial: Trial) -> EventLog:
        """Make the trial's folder, with its configuration."""
        folder = self.folder / trial.name
        write_config(folder, trial.job.config, trial.job.overrides)
        return EventLog(folder, _hparams(trial))

    def succeed(
        self,
        trial: Trial,
        log: EventLog,
        results: Mapping[str, Any],
        weights: dict[str, np.ndarray],
        scaling: Scaling,
        backend: str,
        curve: Curve,
    ) -> Record:
        scores = {key: value for key, value in results.items() if key.startswith(("train_", "val_", "test_"))}
        log.scalars(
            [f"final/{key}" for key in scores],
            [(results.get("steps", 0), time.time(), list(scores.values()))],
        )
        log.flush()
        record = self._record(trial, "ok", "", results, backend, curve)
        weights = weights | {"scaling.shift": scaling.shift, "scaling.scale": scaling.scale}
        return write_result(self.folder / trial.name, record, weights)

    def diverge(self, trial: Trial, log: EventLog, results: Mapping[str, Any], backend: str, curve: Curve) -> Record:
        log.flush()
        reason = f"The loss blew up by step {results['steps']}. Try a lower optim.lr."
        return write_result(self.folder / trial.name, self._record(trial, "diverged", reason, results, backend, curve))

    def skip(self, trial: Trial) -> Record:
        write_config(self.folder / trial.name, trial.job.config, trial.job.overrides)
        return write_result(self.folder / trial.name, self._record(trial, "skipped", trial.obstacle))

    def fail(self, trial: Trial, reason: str, traceback: str) -> Record:
        write_config(self.folder / trial.name, trial.job.config, trial.job.overrides)
        (self.folder / trial.name / _ERROR_FILE).write_text(traceback, encoding="utf-8")
        return write_result(self.folder / trial.name, self._record(trial, "failed", reason))

    def _record(
        self,
        trial: Trial,
        status: Status,
        reason: str,
        results: Mapping[str, Any] | None = None,
        backend: str = "",
        curve: Curve | None = None,
    ) -> Record:
        design, source = trial.design, trial.source
        sizes = {**design.columns, "params": design.params} if design else {}
        return Record(
            trial=trial.name,
            status=status,
            reason=reason,
            settings=trial.applicable,
            swept=self.swept,
            input_names=list(source.input_names) if source else [],
            output_names=list(source.output_names) if source else [],
            design={"kind": design.kind, **dataclasses.asdict(design)} if design else {},
            results={**sizes, **(results or {})},
            curve=curve or Curve(),
            environment=environment() | {"device": self.device, "backend": backend},
        )


def _hparams(trial: Trial) -> dict[str, str | float | bool]:
    assert trial.design
    named = {SETTING_COLUMNS.get(key, key): cell(value) for key, value in trial.applicable.items()}
    named |= {key: str(named[key]) for key in _TEXT_HPARAMS if key in named}
    sizes = {key: value for key, value in trial.design.columns.items() if key == "width" and isinstance(value, int)}
    return named | sizes | {"params": trial.design.params}
