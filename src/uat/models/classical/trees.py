"""Gradient-boosted trees. scikit-learn grows them; they are stored and evaluated as plain arrays."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from uat.data.sample import Sample
from uat.models.classical.regression import training_batches
from uat.models.design import ClassicalModel, Solution
from uat.ops import Array
from uat.settings import Settings

REGRESSORS = {"mse": "squared_error", "l1": "absolute_error"}
"""scikit-learn's names for these losses. Its Huber loss is another one, with a delta that moves."""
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
        rounded = x.astype(np.float32) if xp is np else x.float()  # as scikit-learn compares them
        node = arrays["roots"] + 0 * rows
        for _ in range(self.levels):
            node = xp.where(
                rounded[rows, arrays["feature"][node]] <= values[node], arrays["left"][node], arrays["right"][node]
            )
        return values[node].reshape(-1, self.outputs, self.trees).sum(2) + 0 * x.sum(1)[:, None]  # NaN in, NaN out


class _Tree(NamedTuple):
    """In arrays with an entry for each node. A leaf is its own child."""

    values: np.ndarray
    """A split's threshold, or a leaf's contribution."""
    feature: np.ndarray
    left: np.ndarray
    right: np.ndarray
    depth: int

    @classmethod
    def of(cls, grown: Any, factor: float, offset: float) -> "_Tree":
        tree = grown.tree_
        is_leaf, itself = tree.children_left < 0, np.arange(tree.node_count)
        return cls(
            values=np.where(is_leaf, factor * tree.value[:, 0, 0] + offset, tree.threshold),
            feature=np.where(is_leaf, 0, tree.feature),
            left=np.where(is_leaf, itself, tree.children_left),
            right=np.where(is_leaf, itself, tree.children_right),
            depth=int(tree.max_depth),
        )

    @classmethod
    def leaf(cls, value: float) -> "_Tree":
        zero = np.zeros(1, np.int64)
        return cls(np.array([value]), feature=zero, left=zero, right=zero, depth=0)


def fit_trees(design: Trees, sample: Sample, settings: Settings) -> Solution:
    from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

    x = np.concatenate([sample.x(rows).astype(np.float32) for rows in training_batches(sample, design.inputs)])
    y = sample.y(sample.dataset.train)
    # A few trees must each take a full step; many do better with small ones.
    rate = settings.model.shrinkage or float(np.clip(10 / design.trees, 0.05, 1.0))
    options = {
        "n_estimators": design.trees,
        "learning_rate": rate,
        "max_leaf_nodes": design.leaves,
        "max_depth": None,
        "subsample": min(_ROWS_PER_TREE / len(x), 1.0),
        "random_state": settings.seed % 2**32,
    }

    def series(grown: Any, start: float) -> list[_Tree]:
        """One output's trees. The first also holds the value that boosting starts from."""
        return [_Tree.of(tree, rate, 0.0 if number else start) for number, tree in enumerate(grown)]

    def constant(value: float) -> list[_Tree]:
        return [_Tree.leaf(0.0 if number else value) for number in range(design.trees)]

    log_shares = np.log(y.mean(axis=0) + 1e-15) if sample.loss.classifies else np.zeros(0)
    trees: list[_Tree] = []
    if sample.loss.link == "softmax":
        present = np.flatnonzero(y.any(axis=0)).tolist()
        grown = GradientBoostingClassifier(**options).fit(x, y.argmax(axis=1)).estimators_ if len(present) > 1 else None
        for output, start in enumerate(log_shares):
            if grown is None or output not in present or (len(present) == 2 and output == present[0]):
                trees += constant(start)  # of two classes, scikit-learn boosts the second's lead over the first
            else:
                trees += series(grown[:, present.index(output) if len(present) > 2 else 0], start)
    elif sample.loss.link == "sigmoid":
        for labels, log_share in zip(y.T, log_shares, strict=True):
            log_odds = log_share - np.log(1 - labels.mean() + 1e-15)
            if np.ptp(labels):
                trees += series(GradientBoostingClassifier(**options).fit(x, labels).estimators_[:, 0], log_odds)
            else:
                trees += constant(log_odds)
    else:
        for values in y.T:
            booster = GradientBoostingRegressor(loss=REGRESSORS[settings.train.loss], **options).fit(x, values)
            trees += series(booster.estimators_[:, 0], booster.init_.constant_.item())

    roots = np.cumsum([0, *(len(tree.values) for tree in trees[:-1])])
    arrays = {
        "values": np.concatenate([tree.values for tree in trees]),
        "feature": np.concatenate([tree.feature for tree in trees]),
        "left": np.concatenate([root + tree.left for root, tree in zip(roots, trees, strict=True)]),
        "right": np.concatenate([root + tree.right for root, tree in zip(roots, trees, strict=True)]),
        "roots": roots,
    }
    return Solution.of(replace(design, nodes=len(arrays["values"]), levels=max(tree.depth for tree in trees)), arrays)
