"""Scoring a fitted model, in the target's own units."""

import math
from collections.abc import Callable

import numpy as np

from uat.data.dataset import chunks, thinned
from uat.data.logs import from_logs
from uat.data.sample import Sample
from uat.records.record import Profile

Predict = Callable[[np.ndarray], np.ndarray]
"""Row numbers -> the model's raw outputs for those rows, as (rows, outputs)."""

_MOST_OUTPUTS = 64
"""Up to so many, each output gets scores of its own."""


def _rms(errors: np.ndarray) -> float:
    unit = float(np.abs(errors).max())
    return unit * math.sqrt(np.square(errors / unit).mean()) if unit else 0.0


def _errors(predicted: np.ndarray, true: np.ndarray, held_out: bool) -> dict[str, float]:
    """Relative errors are by each point's own true value, so there are none if one of those is 0."""
    errors = predicted - true
    found = {"rmse": _rms(errors)}
    if held_out:
        found["max_error"] = float(np.abs(errors).max())
        if true.all():
            found |= {"relative_error": _rms(errors / true), "max_relative_error": float(np.abs(errors / true).max())}
    return found


def score(predict: Predict, sample: Sample) -> dict[str, float]:
    data, outputs, scores = sample.dataset, sample.source.outputs, dict[str, float]()
    for split, rows in (("train", data.train), ("val", data.val), ("test", data.test)):
        if not len(rows):
            continue
        raw, true = np.concatenate([predict(chunk) for chunk in chunks(rows)]), from_logs(data.y[rows], outputs)
        predicted = from_logs(sample.predictions(raw), outputs)
        found = _errors(predicted, true, split != "train")
        if split == "test" and data.clean is not None:
            found["clean_rmse"] = _rms(predicted - from_logs(data.clean[rows], outputs))
        found |= sample.loss.metrics(raw, true)
        if 1 < len(outputs) <= _MOST_OUTPUTS:
            for index, column in enumerate(outputs):
                of_output = _errors(predicted[:, index], true[:, index], split != "train")
                found |= {f"{name}_{column.name}": value for name, value in of_output.items()}
        scores |= {f"{split}_{name}": value for name, value in found.items()}
    if data.beyond is not None:
        x, true, (low, high) = data.x[data.beyond], from_logs(data.y[data.beyond], outputs), sample.extent
        outside = ((x < low) | (x > high)).any(axis=1) & np.isfinite(true).all(axis=1)
        if outside.any():
            predicted = from_logs(sample.predictions(predict(data.beyond)), outputs)
            scores["test_beyond_rmse"] = _rms((predicted - true)[outside])
    return scores


def profile(predict: Predict, sample: Sample) -> Profile | None:
    """With `data.beyond` and one input, the first output's fit, for the report to draw."""
    data = sample.dataset
    if data.beyond is None or data.x.shape[1] > 1:
        return None
    fit, shown = sample.predictions(predict(data.beyond)), thinned(data.train, 100)
    columns = data.x[data.beyond], fit, data.y[data.beyond], data.x[shown], data.y[shown]
    return Profile(*([float(f"{value:.5g}") for value in column[:, 0]] for column in columns))
