"""Whether a trial meets the tolerance: first by its record, and before it is named by a thorough check."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uat.data.extremes import THOROUGH
from uat.data.functions import FunctionTarget, even_grid
from uat.data.logs import from_logs
from uat.data.sample import Sample
from uat.data.tolerance import Tolerance
from uat.finding.jobs import MARGIN
from uat.fitting.fit import draw_samples
from uat.fitting.minimax import free_function, hunt
from uat.fitting.predicting import Predictor, predictor
from uat.models.families import design_of
from uat.records.record import Record
from uat.records.store import read_weights, without_scaling
from uat.report.groups import value
from uat.trial import Trial

FRESH_POINTS = 2**17
_MOST_VALUES = 2**23
_CHECKING, _REPORTING = 1001, 1002
"""Seeds that no trial hunts with."""
_SAFETY = 0.99
"""Of a check, for what other points may show."""


class Errors(NamedTuple):
    """Each is that of the worst output."""

    rmse: float
    max: float
    relative: float | None

    def excess(self, tolerance: Tolerance) -> float:
        pairs = zip(self, (tolerance.rmse, tolerance.max, tolerance.relative), strict=True)
        return max((math.inf if error is None else error) / allowed for error, allowed in pairs if allowed)


def rmse_on(record: Record, split: str) -> float:
    columns = [key for column in record.outputs if (key := f"{split}_rmse_{column.name}") in record.results]
    return max(value(record, key) for key in columns or [f"{split}_rmse"])


def errors_on(record: Record, split: str) -> Errors:
    relative = value(record, f"{split}_max_relative_error")
    return Errors(
        rmse_on(record, split), value(record, f"{split}_max_error"), relative if relative < math.inf else None
    )


def recorded_excess(trial: Trial, record: Record, tolerance: Tolerance) -> float:
    """From the training and validation rows, and the worst points that the trial has hunted down."""
    if record.status != "ok" or not record.rows:
        return math.inf
    errors = errors_on(record, "val")
    if free_function(trial):
        errors = errors._replace(rmse=max(errors.rmse, rmse_on(record, "train")) / MARGIN)
    else:  # the best of many trials on these rows is lucky, by about a standard error
        errors = errors._replace(rmse=errors.rmse * (1 + 1 / math.sqrt(2 * record.rows[1])))
    hunted = value(record, "excess") * MARGIN if "excess" in record.results else 0.0
    return max(errors.excess(tolerance), hunted / _SAFETY)


def _dense_rmse(target: FunctionTarget, predict: Predictor, unit_points: np.ndarray) -> float:
    x = target.place(unit_points)
    true = from_logs(target.truth(x), target.outputs)
    is_known = np.isfinite(true).all(axis=1)
    return float(np.nan_to_num(np.sqrt(np.square(predict(x) - true)[is_known].mean(axis=0)), nan=np.inf).max())


def _random_points(inputs: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).random((min(FRESH_POINTS, _MOST_VALUES // inputs), inputs))


def _saved_model(trial: Trial, record: Record, folder: Path) -> tuple[Predictor, Sample]:
    (sample,), arrays = draw_samples([trial], keep=1), without_scaling(read_weights(folder / record.trial, record))
    return predictor(trial, design_of(record), arrays, sample), sample


def checked_excess(trial: Trial, record: Record, folder: Path, tolerance: Tolerance) -> float:
    """On a function that can be hunted over, by that; on any other target, on all of its rows but the test rows."""
    predict, sample = _saved_model(trial, record, folder)
    if not (target := free_function(trial)):
        data, rows = sample.dataset, np.concatenate([sample.dataset.train, sample.dataset.val])
        on_rows = tolerance.excess_by_row(predict(data.x[rows]), from_logs(data.y[rows], trial.source.outputs))
        return max(recorded_excess(trial, record, tolerance), float(on_rows.max()))
    inputs = len(target.box)
    excess = float(hunt(target, predict, tolerance, THOROUGH, _CHECKING)[1].max()) if tolerance.is_pointwise else 0.0
    if tolerance.rmse:
        # A grid has more of its points on the faces, where errors are largest.
        dense = [_random_points(inputs, _CHECKING), *([even_grid(2 * FRESH_POINTS, inputs)] if inputs <= 6 else [])]
        excess = max(excess, *(_dense_rmse(target, predict, points) / tolerance.rmse for points in dense))
    return excess / _SAFETY


def fresh_errors(trial: Trial, record: Record, folder: Path, tolerance: Tolerance) -> Errors:
    """On points that choose nothing."""
    if not (target := free_function(trial)):
        return errors_on(record, "test")
    predict, _ = _saved_model(trial, record, folder)

    def largest(of: Tolerance) -> float:
        return float(hunt(target, predict, of, THOROUGH, _REPORTING)[1].max())

    rmse = _dense_rmse(target, predict, _random_points(len(target.box), _REPORTING))
    return Errors(rmse, largest(Tolerance(max=1.0)), largest(Tolerance(relative=1.0)) if tolerance.relative else None)
