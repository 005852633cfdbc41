"""Gradient-boosted trees. scikit-learn grows them; they are stored and evaluated as plain arrays."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from uat.models.classical.base import Array, Fit, Formulaic, Task, formula_fit

_ROWS_PER_TREE = 50_000
"""On larger tables each tree is grown on a random sample of this size."""


@dataclass(frozen=True)
class Trees(Formulaic):
    """A parameter is a split's threshold or a leaf's value. Each output has its own trees."""

    kind: ClassVar[str] = "boosted_trees"
    trained: ClassVar[tuple[str, ...]] = ("values",)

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


def fit_trees(design: Trees, task: Task) -> Fit:
    from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

    train = task.dataset.train
    x = np.concatenate([task.x(rows).astype(np.float32) for rows in task.batches(design.inputs)])
    # A few trees must each take a full step; many do better with small ones.
    rate = task.settings.model.shrinkage or float(np.clip(10 / design.trees, 0.05, 1.0))
    parts: dict[str, list[np.ndarray]] = {"values": [], "feature": [], "left": [], "right": [], "roots": []}
    nodes = levels = 0
    for y in task.y(train).T:
        classify = task.logistic and np.ptp(y) > 0
        booster = (GradientBoostingClassifier if classify else GradientBoostingRegressor)(
            n_estimators=design.trees,
            learning_rate=rate,
            max_leaf_nodes=design.leaves,
            max_depth=None,
            subsample=min(_ROWS_PER_TREE / len(train), 1.0),
            random_state=task.settings.seed % 2**32,
        ).fit(x, y)
        start = np.log((y.mean() + 1e-15) / (1 - y.mean() + 1e-15)) if task.logistic else y.mean()
        for number, grown in enumerate(booster.estimators_[:, 0]):
            tree = grown.tree_
            leaf, own = tree.children_left < 0, np.arange(tree.node_count)
            parts["values"].append(np.where(leaf, rate * tree.value[:, 0, 0] + start * (number == 0), tree.threshold))
            parts["feature"].append(np.where(leaf, 0, tree.feature))
            parts["left"].append(nodes + np.where(leaf, own, tree.children_left))
            parts["right"].append(nodes + np.where(leaf, own, tree.children_right))
            parts["roots"].append(np.array([nodes]))
            nodes, levels = nodes + int(tree.node_count), max(levels, int(tree.max_depth))
    return formula_fit(
        replace(design, nodes=nodes, levels=levels), {name: np.concatenate(each) for name, each in parts.items()}
    )
