"""Scoring a fitted model, in the target's own units."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from uat.data.dataset import chunks, rows_at_a_time, thinned
from uat.data.logs import from_logs
from uat.data.sample import Sample
from uat.losses import as_classes
from uat.records.record import Profile

type Predict = Callable[[np.ndarray], np.ndarray]
"""Row numbers -> the model's raw outputs for those rows, as (rows, outputs)."""

type Blocks = Literal["random", "in order"]
"""How test rows are put into blocks. Neighbours in a time series are related, and so belong in one."""

_MOST_OUTPUTS = 64
"""Up to so many, each output gets scores of its own."""
_TEST_BLOCKS = 32
_AS_GOOD, _ROUNDING = 1e-3, 1e-12
"""A model whose loss is within this share of a constant's has become that constant, give or take its last steps."""


def _rms(errors: np.ndarray) -> float:
    unit = float(np.abs(errors).max())
    return unit * math.sqrt(np.square(errors / unit).mean()) if unit else 0.0


def _errors(predicted: np.ndarray, true: np.ndarray, largest_elsewhere: np.ndarray | None) -> dict[str, float]:
    """Only the RMSE, unless the largest error on other points is given.

    Relative errors are by each point's own true value, so there are none if one of those is 0.
    """
    errors = predicted - true
    found = {"rmse": _rms(errors)}
    if largest_elsewhere is not None:
        found["max_error"] = float(np.maximum(np.abs(errors).max(), largest_elsewhere.max()))
        if true.all():
            found |= {"relative_error": _rms(errors / true), "max_relative_error": float(np.abs(errors / true).max())}
    return found


def _majority(sample: Sample, true: np.ndarray) -> dict[str, float]:
    """The scores of always guessing the commonest class, with the classes' shares in training as probabilities."""
    data = sample.dataset
    shares = np.sum([data.y[rows].sum(axis=0) for rows in chunks(data.train)], axis=0) / len(data.train)
    guessed, actual = as_classes(np.broadcast_to(shares - 0.5, true.shape), true)
    found = {"majority_rmse": _rms(shares - true), "majority_accuracy": float(np.mean(guessed == actual))}
    for index, column in enumerate(sample.source.outputs) if scores_each_output(sample) else ():
        found[f"majority_rmse_{column.name}"] = _rms(shares[index] - true[:, index])
    return found


def scores_each_output(sample: Sample) -> bool:
    return 1 < len(sample.source.outputs) <= _MOST_OUTPUTS


def _largest_errors(predict: Predict, sample: Sample) -> np.ndarray:
    """Each output's, on the data set's `extremes`."""
    data, outputs = sample.dataset, sample.source.outputs
    largest = np.zeros(data.y.shape[1])
    for rows in () if data.extremes is None else chunks(data.extremes):
        errors = from_logs(sample.predictions(predict(rows)), outputs) - from_logs(data.y[rows], outputs)
        largest = np.maximum(largest, np.abs(errors).max(axis=0))
    return largest


def _error_shares(errors: np.ndarray, blocks: Blocks) -> list[float]:
    """Each block of the rows' share in the squared error."""
    count, unit = min(_TEST_BLOCKS, len(errors)), np.abs(errors).max()
    places = np.arange(len(errors)) if blocks == "in order" else np.random.default_rng(0).permutation(len(errors))
    squares = np.square(errors / unit).sum(axis=1) if 0 < unit < math.inf else np.ones(len(errors))
    totals = np.bincount(places * count // len(errors), squares)
    return np.round(totals / totals.sum(), 7).tolist()


class Scores(NamedTuple):
    columns: dict[str, float]
    test_shares: list[list[float]]
    """See `Record.test_shares`."""
    is_worse_than_a_constant: bool


def is_worse_than_a_constant(train_loss: float, sample: Sample) -> bool:
    return train_loss > sample.constant_loss + _AS_GOOD * abs(sample.constant_loss) + _ROUNDING


def score(predict: Predict, sample: Sample, blocks: Blocks | None) -> Scores:
    """Without `blocks` there are no `test_shares`."""
    data, outputs, scores = sample.dataset, sample.source.outputs, dict[str, float]()
    largest, test_shares = _largest_errors(predict, sample), list[list[float]]()
    for split, rows in (("train", data.train), ("val", data.val), ("test", data.test)):
        if not len(rows):
            continue
        raw = np.concatenate([predict(chunk) for chunk in chunks(rows, rows_at_a_time(data.x.shape[1]))])
        true = from_logs(data.y[rows], outputs)
        predicted, held_out = from_logs(sample.predictions(raw), outputs), split != "train"
        found = _errors(predicted, true, largest if held_out else None)
        if split == "test" and data.clean is not None:
            found["clean_rmse"] = _rms(predicted - from_logs(data.clean[rows], outputs))
        found |= sample.loss.metrics(raw, true)
        if split == "train":
            is_worse = is_worse_than_a_constant(sample.loss.mean(raw, sample.y(rows)), sample)
        if split == "test" and sample.loss.classifies:
            found |= _majority(sample, true)
        if scores_each_output(sample):
            for index, column in enumerate(outputs):
                of_output = _errors(predicted[:, index], true[:, index], largest[index] if held_out else None)
                found |= {f"{name}_{column.name}": value for name, value in of_output.items()}
        if split == "test" and blocks:
            parts = np.hsplit(predicted - true, len(outputs) if scores_each_output(sample) else 1)
            test_shares = [_error_shares(part, blocks) for part in parts]
        scores |= {f"{split}_{name}": value for name, value in found.items()}
    if data.beyond is not None:
        x, true, (low, high) = data.x[data.beyond], from_logs(data.y[data.beyond], outputs), sample.extent
        outside = ((x < low) | (x > high)).any(axis=1) & np.isfinite(true).all(axis=1)
        if outside.any():
            predicted = from_logs(sample.predictions(predict(data.beyond)), outputs)
            scores["test_beyond_rmse"] = _rms((predicted - true)[outside])
    return Scores(scores, test_shares, is_worse)


def profile(predict: Predict, sample: Sample) -> Profile | None:
    """With `data.beyond` and one input, the first output's fit, for the report to draw."""
    data = sample.dataset
    if data.beyond is None or data.x.shape[1] > 1:
        return None
    fit, shown = sample.predictions(predict(data.beyond)), thinned(data.train, 100)
    columns = data.x[data.beyond], fit, data.y[data.beyond], data.x[shown], data.y[shown]
    return Profile(*([float(f"{value:.5g}") for value in column[:, 0]] for column in columns))
