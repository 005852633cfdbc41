"""Fitting the weights of a sum of fixed features. The first feature is the constant 1, and is never decayed.

As for networks, the objective is the mean loss plus weight_decay |w|^2 / 2.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from uat.errors import InfeasibleError
from uat.models.classical.base import Task

MAX_FEATURES = 5000
MAX_LOGISTIC_VALUES = 250_000_000

Features = Callable[[np.ndarray], np.ndarray]
"""Standardised (rows, inputs) -> (rows, features)."""


def check_features(label: str, features: int, rows: int, logistic: bool) -> None:
    if features > MAX_FEATURES:
        raise InfeasibleError(f"{label} has {count_text(features)} terms; the limit is {MAX_FEATURES:,}.")
    if logistic and features * rows > MAX_LOGISTIC_VALUES:
        raise InfeasibleError(f"{label} would hold {8e-9 * features * rows:.0f} GB of features; the limit is 2 GB.")


def count_text(count: int) -> str:
    return f"{count:,}" if count < 10**12 else f"about 10^{math.log10(count):.0f}"


def least_squares(
    task: Task, features: Features, count: int, y: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, float]:
    """The (features, outputs) weights that fit `y(rows)`, and the condition number of the problem.

    The rows pass through a QR factorisation in batches, so memory does not grow with them and the condition
    number is not squared. Where the weights are not unique, the smallest are returned.
    """
    import scipy.linalg

    outputs, rows = task.dataset.y.shape[1], len(task.dataset.train)
    triangle: Any = np.empty((0, count + outputs))
    if decay := task.settings.model.weight_decay:
        triangle = np.eye(count, count + outputs)[1:] * math.sqrt(decay * rows * outputs / 2)
    for batch in task.batches(min(count, 2**22 // (4 * count))):
        triangle = np.linalg.qr(np.block([[triangle], [features(task.x(batch)), y(batch)]]), mode="r")
    cutoff = np.finfo(np.float64).eps * count
    weights, _, _, singular = scipy.linalg.lstsq(triangle[:count, :count], triangle[:count, count:], cond=cutoff)
    return weights, float(singular[0] / singular[-1]) if len(singular) == count and singular[-1] else math.inf


def logistic_regression(task: Task, features: Any) -> np.ndarray:
    """The (1 + features, outputs) weights, for features that do not include the constant."""
    from sklearn.linear_model import LogisticRegression

    y = task.y(task.dataset.train)
    decay = max(task.settings.model.weight_decay, 1e-12)  # separable classes have no finite fit without any
    weights = np.zeros((1 + features.shape[1], y.shape[1]))
    for output, labels in enumerate(y.T):
        weights[0, output] = math.log((labels.sum() + 1e-9) / (len(labels) - labels.sum() + 1e-9))
        if features.shape[1] and np.ptp(labels):
            solver = "newton-cholesky" if features.shape[1] <= MAX_FEATURES else "newton-cg"
            with warnings.catch_warnings(action="ignore"):
                fitted = LogisticRegression(C=1 / (decay * y.size), solver=solver, tol=1e-10).fit(features, labels)
            weights[:, output] = [*fitted.intercept_, *fitted.coef_[0]]
    return weights


def regress(task: Task, features: Features, count: int) -> tuple[np.ndarray, dict[str, float]]:
    """The weights under the task's loss, and what to record of the solution."""
    if task.logistic:
        return logistic_regression(
            task, np.concatenate([features(task.x(rows))[:, 1:] for rows in task.batches(count)])
        ), {}
    weights, condition = least_squares(task, features, count, task.y)
    return weights, {"condition_number": min(condition, 1e300)}
