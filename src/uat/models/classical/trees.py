"""Gradient-boosted trees, which are stored and evaluated as plain arrays."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from uat.data.sample import Sample
from uat.losses import LOSSES, Loss
from uat.models.classical.growing import Node, grow
from uat.models.classical.regression import training_batches
from uat.models.design import ClassicalModel, Solution
from uat.ops import Array
from uat.settings import Settings

BOOSTED_LOSSES = tuple(name for name, loss in LOSSES.items() if loss.curvature or name == "l1")
"""A leaf takes a Newton step, or under `l1` the median."""
_LEAST_CURVATURE = 1e-150
_LEAST_SHARE = 1e-15
"""Of a class that no training row has."""
_ROWS_PER_TREE = 50_000
"""On larger tables each tree is grown on a random sample of this size."""


@dataclass(frozen=True)
class Trees(ClassicalModel):
    """A parameter is a split's threshold or a leaf's value. Each output has its own trees."""

    kind: ClassVar[str] = "boosted_trees"
    parameter_names: ClassVar[tuple[str, ...]] = ("values",)

    trees: int
    leaves: int
    nodes: int | None = None
    """How many there turned out to be: a tree stops early where nothing is left to split."""
    levels: int = 0

    @property
    def params(self) -> int:
        return self.nodes or self.outputs * self.trees * (2 * self.leaves - 1)

    @property
    def label(self) -> str:
        return f"boosted_trees-{self.trees}x{self.leaves}"

    @property
    def columns(self) -> dict[str, int | str]:
        return {"trees": self.trees, "leaves": self.leaves}

    @property
    def values_per_row(self) -> int:
        return 16 * self.trees * self.outputs

    def evaluate(self, xp: Any, arrays: dict[str, Array], x: Array) -> Array:
        """A leaf is its own child, so every walk can take the same number of steps."""
        values, rows = arrays["values"], xp.arange(x.shape[0])[:, None]
        rounded = x.astype(np.float32) if xp is np else x.float()  # as they were when the trees grew
        node = arrays["roots"] + 0 * rows
        for _ in range(self.levels):
            node = xp.where(
                rounded[rows, arrays["feature"][node]] <= values[node], arrays["left"][node], arrays["right"][node]
            )
        return values[node].reshape(-1, self.outputs, self.trees).sum(2) + 0 * x.sum(1)[:, None]  # NaN in, NaN out


def _start(y: np.ndarray, loss: Loss) -> np.ndarray:
    """The best constant outputs."""
    if not loss.classifies:
        return np.median(y, axis=0) if loss.robust else y.mean(axis=0)
    log_shares = np.log(y.mean(axis=0) + _LEAST_SHARE)
    return log_shares if loss.link == "softmax" else log_shares - np.log(1 - y.mean(axis=0) + _LEAST_SHARE)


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


def _boost(design: Trees, x: np.ndarray, y: np.ndarray, loss: Loss, rate: float, seed: int) -> list[list[Node]]:
    """Each output's trees, for (features, rows) inputs. The first also holds the value that boosting starts from."""
    start, (boosted, factor) = _start(y, loss), _boosted_outputs(y, loss)
    raw, rng = np.tile(start, (len(y), 1)), np.random.default_rng([seed, 8])
    series = [[Node() for _ in range(design.trees)] for _ in start]
    seen: slice | np.ndarray = slice(None)
    for number in range(design.trees):
        if len(y) > _ROWS_PER_TREE:
            seen = np.sort(rng.choice(len(y), _ROWS_PER_TREE, replace=False, shuffle=False))
        if len(y) > _ROWS_PER_TREE or not number:
            seen_x = np.ascontiguousarray(x[:, seen])
            order = seen_x.argsort(axis=1)
        misfit = _Misfit(raw[seen], y[seen], loss)
        for output in boosted:
            tree = series[output][number] = grow(seen_x, order, misfit.slopes[:, output].copy(), design.leaves, rng)
            for leaf, rows in tree.leaves(seen_x):
                leaf.value = rate * factor * misfit.step(rows, output)
            for leaf, rows in tree.leaves(x):
                raw[rows, output] += leaf.value
    for trees, constant in zip(series, start, strict=True):
        for node in trees[0]:
            node.value += constant
    return series


def fit_trees(design: Trees, sample: Sample, settings: Settings) -> Solution:
    x = np.hstack([sample.x(rows).T.astype(np.float32, order="C") for rows in training_batches(sample, design.inputs)])
    # A few trees must each take a full step; many do better with small ones.
    rate = settings.model.shrinkage or float(np.clip(10 / design.trees, 0.05, 1.0))
    series = _boost(design, x, sample.y(sample.dataset.train), sample.loss, rate, settings.seed)

    roots = [tree for trees in series for tree in trees]
    places = {node: place for place, node in enumerate(node for root in roots for node in root)}
    left, right = zip(*(node.children or (node, node) for node in places), strict=True)
    arrays = {
        "values": np.array([node.split.threshold if node.split else node.value for node in places]),
        "feature": np.array([node.split.feature if node.split else 0 for node in places]),
        "left": np.array([places[node] for node in left]),
        "right": np.array([places[node] for node in right]),
        "roots": np.array([places[root] for root in roots]),
    }
    return Solution.of(replace(design, nodes=len(places), levels=max(node.depth for node in places)), arrays)
