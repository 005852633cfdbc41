"""Gradient-boosted trees, which are stored and evaluated as plain arrays."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from uat.data.dataset import Source
from uat.data.sample import Sample
from uat.models.classical.boosting import ROWS_PER_TREE, boost
from uat.models.classical.regression import training_batches
from uat.models.design import ClassicalModel, Solution
from uat.ops import Array
from uat.settings import Settings

_STREAM = 8
"""Among the random streams that follow a trial's seed."""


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
    rounds_inputs: bool = True
    """To float32. That merges the small values of a wide-ranging input, so only stored trees of 0.1.0 do it."""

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
        compared = x
        if self.rounds_inputs:
            compared = x.astype(np.float32) if xp is np else x.float()
        node = arrays["roots"] + 0 * rows
        for _ in range(self.levels):
            node = xp.where(
                compared[rows, arrays["feature"][node]] <= values[node], arrays["left"][node], arrays["right"][node]
            )
        return values[node].reshape(-1, self.outputs, self.trees).sum(2) + 0 * x.sum(1)[:, None]  # NaN in, NaN out


def trees_bytes(design: Trees, settings: Settings, source: Source) -> float:
    rows = source.sizes(settings.data)[0]
    nodes = 400.0 * design.params
    inputs = 16 * rows * design.inputs
    sorted_sample = 36 * min(rows, ROWS_PER_TREE) * design.inputs
    outputs_and_slopes = 48 * rows * design.outputs
    return nodes + inputs + sorted_sample + outputs_and_slopes


def fit_trees(design: Trees, sample: Sample, settings: Settings) -> Solution:
    x = np.hstack([np.ascontiguousarray(sample.x(rows).T) for rows in training_batches(sample, design.inputs)])
    # A few trees must each take a full step; many do better with small ones.
    rate = settings.model.shrinkage or float(np.clip(10 / design.trees, 0.05, 1.0))
    rng = np.random.default_rng([settings.seed, _STREAM])
    series = boost(x, sample.y(sample.dataset.train), sample.loss, design.trees, design.leaves, rate, rng)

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
    grown = replace(design, nodes=len(places), levels=max(node.depth for node in places), rounds_inputs=False)
    return Solution.of(grown, arrays)
