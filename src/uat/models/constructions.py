"""ReLU networks that are built by hand. Each function returns layers, which `MLP.from_weights` makes a module of."""

import numpy as np
from numpy.typing import ArrayLike

from uat.errors import UatError
from uat.models.layers import Layers, composed

_TENT = np.array([2.0, -4.0])
"""The tent map on [0, 1] is 2 relu(u) - 4 relu(u - 1/2)."""


def interpolant(knots: ArrayLike, values: ArrayLike) -> Layers:
    """One hidden layer that joins the points by straight lines: a hinge for each knot but the last.

    Each hinge's output weight is the change of slope at its knot. This is the universal approximation theorem
    made concrete, as more knots bring the lines as near to any continuous function as one likes.
    """
    x, y = np.asarray(knots, np.float64).ravel(), np.asarray(values, np.float64)
    if len(x) < 2 or len(y) != len(x) or len(np.unique(x)) < len(x):
        raise UatError("An interpolant needs two or more different knots, and a value for each.")
    x, y = np.sort(x), y.reshape(len(x), -1)[np.argsort(x)]
    slopes = np.diff(y, axis=0) / np.diff(x)[:, None]
    return [(np.ones((len(x) - 1, 1)), -x[:-1]), (np.diff(slopes, axis=0, prepend=0).T, y[0])]


def sawtooth(folds: int) -> Layers:
    """Telgarsky's network: the tent map composed `folds` times, so 2^folds pieces on [0, 1] from 2 units a layer."""
    _check(folds)
    weights = [np.ones((2, 1)), *[np.array([_TENT, _TENT])] * (folds - 1)]
    return [*((weight, np.array([0.0, -0.5])) for weight in weights), (_TENT[None], np.zeros(1))]


def square(terms: int, low: float = 0.0, high: float = 1.0) -> Layers:
    """Yarotsky's network for x^2, with a largest error of (high - low)^2 2^(-2 terms - 2) on the interval.

    Two units a layer fold the sawtooth once more. The third carries the chord of x^2, less sawtooth s over 4^s
    for each fold so far. That never falls below x^2, so its ReLU lets it through.
    """
    _check(terms)
    length = high - low
    first = (
        np.array([[1 / length], [1 / length], [low + high]]),
        np.array([-low / length, -low / length - 0.5, -low * high]),
    )
    totals = [np.append(-_TENT * length**2 / 4.0**term, 1.0) for term in range(1, terms + 1)]
    middle = [(np.array([[*_TENT, 0], [*_TENT, 0], total]), np.array([0.0, -0.5, 0.0])) for total in totals[:-1]]
    return [first, *middle, (totals[-1][None], np.zeros(1))]


def product(terms: int, box: ArrayLike = ((-1.0, 1.0), (-1.0, 1.0))) -> Layers:
    """Yarotsky's network for x y = ((x + y)^2 - (x - y)^2) / 4: two squares side by side."""
    from scipy.linalg import block_diag

    (a, b), (c, d) = np.asarray(box, np.float64)
    pairs = zip(square(terms, a + c, b + d), square(terms, a - d, b - c), strict=True)
    layers = [(block_diag(left[0], right[0]), np.append(left[1], right[1])) for left, right in pairs]
    layers[-1] = np.array([[0.25, -0.25]]) @ layers[-1][0], np.zeros(1)
    return composed((np.array([[1.0, 1.0], [1.0, -1.0]]), np.zeros(2)), layers)


def _check(depth: int) -> None:
    if not 1 <= depth <= 500:
        raise UatError(f"A construction has 1 to 500 layers, not {depth}.")
