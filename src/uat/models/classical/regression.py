"""Fitting the weights of a sum of fixed features. The first feature is the constant 1, and is never decayed.

As for networks, the objective is the mean loss plus weight_decay |w|^2 / 2.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from uat.data.dataset import chunks
from uat.data.sample import Sample
from uat.errors import InfeasibleError
from uat.losses import LOSSES
from uat.models.design import rows_at_a_time
from uat.models.qr import triangular_factor

MAX_FEATURES = 5000
MAX_LOGISTIC_VALUES = 250_000_000
REGRESSION_LOSSES = tuple(name for name, loss in LOSSES.items() if loss.curvature)
"""Those that a weighted least-squares fit, or a series of them, can minimise."""

_MOST_REWEIGHTINGS = 200
_ABSENT_LOGIT = -30.0
"""For a class that no training row has."""

type Features = Callable[[np.ndarray], np.ndarray]
"""Standardised (rows, inputs) -> (rows, features)."""
type OfRows = Callable[[np.ndarray], np.ndarray]
"""A function of a data set's row numbers."""


def check_features(label: str, features: int, rows: int, classifies: bool) -> None:
    if features > MAX_FEATURES:
        raise InfeasibleError(f"{label} has {count_text(features)} terms; the limit is {MAX_FEATURES:,}.")
    if classifies and features * rows > MAX_LOGISTIC_VALUES:
        raise InfeasibleError(f"{label} would hold {8e-9 * features * rows:.0f} GB of features; the limit is 2 GB.")


def count_text(count: int) -> str:
    return f"{count:,}" if count < 10**12 else f"about 10^{math.log10(count):.0f}"


def training_batches(sample: Sample, values_per_row: int) -> list[np.ndarray]:
    return chunks(sample.dataset.train, rows_at_a_time(values_per_row))


def least_squares(
    sample: Sample, features: Features, count: int, targets: OfRows, decay: float, row_weights: OfRows | None = None
) -> tuple[np.ndarray, float]:
    """The (features, targets) weights that fit `targets(rows)`, and the condition number of the problem.

    The rows pass through a QR factorisation in batches, so memory does not grow with them and the condition
    number is not squared. Where the weights are not unique, the smallest are returned.
    """
    import scipy.linalg

    train = sample.dataset.train
    columns = count + targets(train[:1]).shape[1]
    triangle: Any = np.empty((0, columns))
    if decay:
        triangle = np.eye(count, columns)[1:] * math.sqrt(decay * len(train) * sample.dataset.y.shape[1] / 2)
    for rows in chunks(train, max(rows_at_a_time(count), 4 * count)):
        stacked = np.empty((len(triangle) + len(rows), columns), order="F")
        stacked[: len(triangle)], block = triangle, stacked[len(triangle) :]
        block[:, :count], block[:, count:] = features(sample.x(rows)), targets(rows)
        if row_weights:
            block *= np.sqrt(row_weights(rows))[:, None]
        triangle = triangular_factor(stacked)
    cutoff = np.finfo(np.float64).eps * count
    weights, _, _, singular = scipy.linalg.lstsq(triangle[:count, :count], triangle[:count, count:], cond=cutoff)
    return weights, float(singular[0] / singular[-1]) if len(singular) == count and singular[-1] else math.inf


def reweighted(
    sample: Sample,
    solve: Callable[[OfRows, OfRows], np.ndarray],
    predict: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """The (features, outputs) weights under a loss such as Huber's, by iteratively reweighted least squares.

    `solve(targets, row_weights)` and `predict(weights, rows)` are for one output.
    """
    curvature = sample.loss.curvature
    assert curvature

    def fit_output(output: int) -> np.ndarray:
        weights = None

        def targets(rows: np.ndarray) -> np.ndarray:
            return sample.y(rows)[:, [output]]

        def row_weights(rows: np.ndarray) -> np.ndarray:
            predictions = np.zeros((len(rows), 1)) if weights is None else predict(weights, rows)
            return curvature(predictions, targets(rows))[:, 0] / 2  # the squared error's curvature is 2

        for _ in range(_MOST_REWEIGHTINGS):
            before, weights = weights, solve(targets, row_weights)
            if before is not None and np.linalg.norm(weights - before) <= 1e-9 * np.linalg.norm(weights):
                break
        assert weights is not None
        return weights

    return np.hstack([fit_output(output) for output in range(sample.dataset.y.shape[1])])


def classify(sample: Sample, features: Any, decay: float) -> np.ndarray:
    """The (1 + features, outputs) weights of the logits, for features that do not include the constant."""
    y = sample.y(sample.dataset.train)
    decay = max(decay, 1e-12)  # separable classes have no finite fit without any
    penalty = decay * len(y) * sample.loss.terms_per_row(y.shape[1])
    weights = np.zeros((1 + features.shape[1], y.shape[1]))
    if sample.loss.link == "sigmoid":
        for output, labels in enumerate(y.T):
            weights[0, output] = math.log((labels.sum() + 1e-9) / (len(labels) - labels.sum() + 1e-9))
            if features.shape[1] and np.ptp(labels):
                weights[:, [output]] = _logistic_regression(features, labels, penalty)
        return weights

    present = np.flatnonzero(y.any(axis=0))
    weights[0] = _ABSENT_LOGIT
    weights[0, present] = np.log(y.mean(axis=0)[present])
    if features.shape[1] and len(present) == 2:  # scikit-learn then fits the difference of the two logits
        weights[:, present] = _logistic_regression(features, y.argmax(axis=1), penalty / 2) * [-0.5, 0.5]
    elif features.shape[1] and len(present) > 2:
        weights[:, present] = _logistic_regression(features, y.argmax(axis=1), penalty)
    return weights


def _logistic_regression(features: Any, labels: np.ndarray, penalty: float) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    classes = len(np.unique(labels))
    unknowns = features.shape[1] * (classes if classes > 2 else 1)
    solver = "newton-cholesky" if unknowns <= MAX_FEATURES else "newton-cg"
    with warnings.catch_warnings(action="ignore"):
        fitted = LogisticRegression(alpha=penalty, solver=solver, tol=1e-10).fit(features, labels)
    return np.vstack([fitted.intercept_, fitted.coef_.T])


def regress(sample: Sample, features: Features, count: int, decay: float) -> tuple[np.ndarray, dict[str, float]]:
    """The weights under the sample's loss, and what to record of the solution."""
    if sample.loss.classifies:
        values = np.concatenate([features(sample.x(rows))[:, 1:] for rows in training_batches(sample, count)])
        return classify(sample, values, decay), {}
    if sample.loss.quadratic:
        weights, condition = least_squares(sample, features, count, sample.y, decay, sample.row_weights)
        return weights, {"condition_number": min(condition, 1e300)}

    def solve(targets: OfRows, row_weights: OfRows) -> np.ndarray:
        return least_squares(sample, features, count, targets, decay, row_weights)[0]

    return reweighted(sample, solve, lambda weights, rows: features(sample.x(rows)) @ weights), {}
