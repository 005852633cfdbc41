"""Scoring a fitted model, in the target's own units."""

import math
from collections.abc import Callable

import numpy as np

from uat.data.dataset import Dataset, Scaling, chunks

Predict = Callable[[np.ndarray], np.ndarray]
"""Row numbers -> the model's raw outputs for those rows, as (rows, outputs)."""


def outputs(raw: np.ndarray, scaling: Scaling, logistic: bool) -> np.ndarray:
    """Raw outputs as values of the target; under the logistic loss, as probabilities."""
    return np.exp(-np.logaddexp(0, -raw)) if logistic else scaling.unscale_y(raw)


def _rms(errors: np.ndarray) -> float:
    unit = float(np.abs(errors).max())
    return unit * math.sqrt(np.square(errors / unit).mean()) if unit else 0.0


def score(predict: Predict, dataset: Dataset, scaling: Scaling, logistic: bool) -> dict[str, float]:
    scores = {}
    for split, rows in (("train", dataset.train), ("val", dataset.val), ("test", dataset.test)):
        if not len(rows):
            continue
        raw, y = np.concatenate([predict(chunk) for chunk in chunks(rows)]), dataset.y[rows]
        predicted = outputs(raw, scaling, logistic)
        scores[f"{split}_rmse"] = _rms(predicted - y)
        if split != "train":
            scores[f"{split}_max_error"] = float(np.abs(predicted - y).max())
        if split == "test" and dataset.clean is not None:
            scores["test_clean_rmse"] = _rms(predicted - dataset.clean[rows])
        if logistic:
            scores[f"{split}_log_loss"] = float((np.logaddexp(0, raw) - raw * y).mean())
            scores[f"{split}_accuracy"] = float(((raw > 0) == (y > 0.5)).mean())
    return scores
