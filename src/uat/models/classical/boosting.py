"""Gradient boosting: each tree is grown on the loss's slopes, and each of its leaves takes a step of its own."""

import itertools
from collections.abc import Iterator

import numpy as np

from uat.losses import LOSSES, Loss
from uat.models.classical.growing import Node, grow

BOOSTED_LOSSES = tuple(name for name, loss in LOSSES.items() if name == "l1" or (loss.formula and loss.curvature))
"""A leaf takes a Newton step, or under `l1` the median."""
ROWS_PER_TREE = 50_000
"""On larger tables each tree is grown on a random sample of this size."""
_LEAST_CURVATURE = 1e-150
_LONGEST_LOGIT_STEP = 2.0
"""Where the probabilities are near 0 or 1 the loss is nearly straight, and Newton's step has no bound."""


def _boosted_outputs(y: np.ndarray, loss: Loss) -> tuple[np.ndarray, float]:
    """Those that get trees, and the factor on their steps: under the softmax K classes have K - 1 free logits."""
    varying = np.flatnonzero(np.ptp(y, axis=0))
    if loss.link != "softmax":
        return varying, 1.0
    return (varying, 1 - 1 / len(varying)) if len(varying) > 2 else (varying[1:], 1.0)


class _Misfit:
    """Of the trees so far, on some rows. Each array is (rows, outputs)."""

    def __init__(self, raw: np.ndarray, y: np.ndarray, loss: Loss) -> None:
        self._residuals = y - raw
        _, self.slopes = loss.terms_and_slopes(raw, y)
        self._curvatures = None
        if loss.curvature:
            diagonal = np.broadcast_to(loss.curvature(raw, y), raw.shape)
            self._curvatures = diagonal * (1 - diagonal) if loss.link == "softmax" else diagonal

    def step(self, rows: np.ndarray, output: int) -> float:
        """The change of one output that suits the rows of a leaf."""
        if self._curvatures is None:
            return float(np.median(self._residuals[rows, output]))
        curvature = self._curvatures[rows, output].sum()
        return float(-self.slopes[rows, output].sum() / curvature) if curvature > _LEAST_CURVATURE else 0.0


def boost(
    x: np.ndarray, y: np.ndarray, loss: Loss, trees: int, leaves: int, rate: float, rng: np.random.Generator
) -> list[list[Node]]:
    """Each output's trees, for (features, rows) inputs. The first also holds the value that boosting starts from."""
    start = loss.best_constant(y)
    boosted, factor = _boosted_outputs(y, loss)
    longest = _LONGEST_LOGIT_STEP if loss.classifies else np.inf
    raw = np.tile(start, (len(y), 1))
    series = [[Node() for _ in range(trees)] for _ in start]
    for number, (seen, seen_x, order) in enumerate(itertools.islice(_samples(x, rng), trees)):
        misfit = _Misfit(raw[seen], y[seen], loss)
        for output in boosted:
            tree = series[output][number] = grow(seen_x, order, misfit.slopes[:, output].copy(), leaves, rng)
            for leaf, rows in tree.leaves(seen_x):
                leaf.value = min(max(rate * factor * misfit.step(rows, output), -longest), longest)
            for leaf, rows in tree.leaves(x):
                raw[rows, output] += leaf.value
    for (first, *_), constant in zip(series, start, strict=True):
        for node in first:
            node.value += constant
    return series


def _samples(x: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[slice | np.ndarray, np.ndarray, np.ndarray]]:
    """For each tree: the rows that it sees, their inputs, and the order that sorts each input."""
    rows = x.shape[1]
    if rows <= ROWS_PER_TREE:
        yield from itertools.repeat((slice(None), x, x.argsort(axis=1)))
    while True:
        seen = np.sort(rng.choice(rows, ROWS_PER_TREE, replace=False, shuffle=False))
        seen_x = x.take(seen, axis=1)
        yield seen, seen_x, seen_x.argsort(axis=1)
