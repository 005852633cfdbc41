"""Growing one regression tree by least squares, always splitting the leaf that gains most.

The rows are sorted by every input once. Each split keeps those orders, so no node needs to sort again.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uat.threads import blocks

_VALUES_AT_A_TIME = 2**15
"""So many stay in cache."""
_TIED = 1 - 1e-9
"""Inputs that gain this share of the most differ only by rounding. Drawing one of them varies the trees."""
_APART = 1e-12
"""Standardised inputs that are nearer than this differ only by rounding, and are never separated."""
_EPS = float(np.finfo(np.float64).eps)


class Split(NamedTuple):
    gain: float
    """In the sum of squares."""
    feature: int
    threshold: float


@dataclass(eq=False, slots=True)
class Node:
    depth: int = 0
    split: Split | None = None
    children: tuple[Node, ...] = ()
    """A leaf has none. Else those for values up to the threshold, and above it."""
    value: float = 0.0

    def __iter__(self) -> Iterator[Node]:
        """It and all below it, level by level."""
        nodes = [self]
        for node in nodes:
            nodes += node.children
        return iter(nodes)

    def leaves(self, x: np.ndarray) -> Iterator[tuple[Node, np.ndarray]]:
        """Each leaf, with the rows of the (features, rows) `x` that reach it."""
        waiting = [(self, np.arange(x.shape[1]))]
        while waiting:
            node, rows = waiting.pop()
            if node.split:
                waiting += zip(node.children, _partition(rows, _goes_left(x, rows, node.split)), strict=True)
            else:
                yield node, rows


def grow(x: np.ndarray, order: np.ndarray, targets: np.ndarray, leaves: int, rng: np.random.Generator) -> Node:
    """A tree without its values. `x` is (features, rows), and `order` sorts each feature."""
    candidates: list[tuple[float, int, Node, Split, np.ndarray]] = []
    """A heap, by gain and then by age."""
    numbers = itertools.count()
    goes_left = np.empty(len(targets), bool)
    root = Node()
    new_leaves = [(root, order)]
    for _ in range(leaves - 1):
        for leaf, order in new_leaves:
            if split := _best_split(x, order, targets, rng):
                heapq.heappush(candidates, (-split.gain, next(numbers), leaf, split, order))
        if not candidates:
            break
        *_, node, split, order = heapq.heappop(candidates)
        node.split, node.children = split, (Node(node.depth + 1), Node(node.depth + 1))
        goes_left[order[0]] = _goes_left(x, order[0], split)
        parts = _partition(order.ravel(), goes_left.take(order.ravel()))
        new_leaves = [(child, part.reshape(len(x), -1)) for child, part in zip(node.children, parts, strict=True)]
    return root


def _goes_left(x: np.ndarray, rows: np.ndarray, split: Split) -> np.ndarray:
    return x[split.feature].take(rows) <= split.threshold


def _partition(rows: np.ndarray, goes_left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return rows.compress(goes_left), rows.compress(~goes_left)


def _best_split(x: np.ndarray, order: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> Split | None:
    """If the first i of n centred targets add up to s, splitting after them gains s^2 n / (i (n - i))."""
    features, count = order.shape
    own_targets = targets.take(order[0])
    mean = own_targets.sum() / count
    if not np.square(own_targets - mean).sum() > count * _EPS:
        return None
    on_the_left = np.arange(1.0, count)
    weights = count / (on_the_left * (count - on_the_left))
    best_gains, places = np.empty(features), np.empty(features, np.intp)
    for some in blocks(features, max(_VALUES_AT_A_TIME // count, 1)):
        values = x[some].take(order[some] + np.arange(0, x[some].size, x.shape[1])[:, None])
        gains = np.square(np.cumsum(targets.take(order[some, :-1]) - mean, axis=1)) * weights
        gains[values[:, 1:] - values[:, :-1] <= _APART] = -1.0
        best_gains[some], places[some] = gains.max(axis=1), gains.argmax(axis=1)
    if (gain := best_gains.max()) < 0:
        return None
    (tied,) = np.nonzero(best_gains >= gain * _TIED)
    feature = tied[rng.integers(len(tied))]
    below, above = x[feature, order[feature, places[feature] :][:2]].tolist()
    past_halfway = (below + above) / 2 + _APART / 4  # so that 2 goes the way of 1 and not of 3, however it is rounded
    return Split(float(gain), int(feature), min(past_halfway, math.nextafter(above, below)))
