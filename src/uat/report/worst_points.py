"""Before a model is named for a largest error, its worst point is searched for."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from uat.data.catalogue import open_target
from uat.data.dataset import Request, chunks
from uat.data.extremes import worst_points
from uat.data.functions import FunctionTarget
from uat.data.logs import from_logs
from uat.records.record import Record
from uat.report.answers import smallest
from uat.report.groups import WORST_ERROR, is_table, panels
from uat.settings import code_paths


def with_worst_points(records: Sequence[Record], tune: Sequence[str], tolerance: float, folder: Path) -> list[Record]:
    """The records, with a `WORST_ERROR` for each architecture that would be named, until one of them holds."""
    by_trial, searched = {record.trial: record for record in records}, set[str]()
    while True:
        named = (smallest(panel.points, tolerance) for panel in panels(list(by_trial.values()), tune, "max"))
        due = [each for point in filter(None, named) for each in point.chosen.values() if each.trial not in searched]
        if not due:
            return list(by_trial.values())
        for record in due:
            searched.add(record.trial)
            if _can_be_searched(record):
                worst = _worst_error(record, folder / record.trial)
                results = record.results | {WORST_ERROR: worst}
                by_trial[record.trial] = msgspec.structs.replace(record, results=results)


def _can_be_searched(record: Record) -> bool:
    """A report runs none of the user's code."""
    runs_code = "target.fn" in record.settings or code_paths(record.settings)
    return record.status == "ok" and not (is_table(record) or runs_code) and record.typed_settings().data.fills_domain


def _worst_error(record: Record, folder: Path) -> float:
    from uat.models.fitted import load  # it loads torch

    model, target = load(folder), open_target(Request.of(record.typed_settings()))
    assert isinstance(target, FunctionTarget)

    def error_at(unit_points: np.ndarray) -> np.ndarray:
        x = target.place(unit_points)
        predicted = np.concatenate([model(from_logs(some, target.inputs)).numpy() for some in chunks(x)])
        errors = np.abs(predicted - from_logs(target.truth(x), target.outputs))
        return np.nan_to_num(errors).max(axis=1)

    return float(worst_points(error_at, len(target.box))[1].max())
