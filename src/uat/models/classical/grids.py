"""Piecewise-linear functions and cubic splines on an even grid of knots.

Outside the grid both keep the value at its nearest edge.
"""

import itertools
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from uat.data.dataset import Source, chunks
from uat.data.functions import FunctionTarget
from uat.data.sample import Sample
from uat.errors import InfeasibleError
from uat.models.classical.regression import OfRows, classify, count_text, reweighted, training_batches
from uat.models.design import ClassicalModel, Solution
from uat.ops import Array
from uat.settings import Settings

MAX_INTERPOLATED = 2_000_000
MAX_SOLVED = 100_000, 7000
"""Coefficients for least squares: with one or two inputs, and with more, where the factor fills in."""


@dataclass(frozen=True)
class Grid(ClassicalModel):
    knots: int
    """Along each input, both ends included."""

    @property
    @abstractmethod
    def side(self) -> int:
        """Coefficients along each input."""

    @abstractmethod
    def stencil(self, xp: Any, cell: Array, within: Array) -> tuple[Array, Array]:
        """Which coefficients make up each row's value, and their factors: both (rows, few).

        `cell` and `within` are the whole and the fractional part of the position on the grid, (rows, inputs).
        """

    @property
    def size(self) -> int:
        return int(self.side**self.inputs)

    @property
    def params(self) -> int:
        return self.size * self.outputs

    @property
    def label(self) -> str:
        return f"{self.kind}-{self.knots}"

    @property
    def columns(self) -> dict[str, int | str]:
        return {"knots": self.knots}

    def locate(self, xp: Any, box: Array, x: Array) -> tuple[Array, Array]:
        position = xp.clip((x - box[0]) / (box[1] - box[0]), 0.0, 1.0) * (self.knots - 1)
        cell = xp.clip(xp.floor(xp.nan_to_num(position)), 0, self.knots - 2)
        return self.stencil(xp, cell, position - cell)

    def evaluate(self, xp: Any, arrays: dict[str, Array], x: Array) -> Array:
        places, factors = self.locate(xp, arrays["box"], x)
        return (arrays["weights"][_whole(xp, places)] * factors[..., None]).sum(1)


def _whole(xp: Any, values: Array) -> Array:
    return values.astype(np.int64) if xp is np else values.long()


@dataclass(frozen=True)
class PiecewiseLinear(Grid):
    """Each cell is cut into simplices by the order of the coordinates within it, and is linear on each."""

    kind: ClassVar[str] = "piecewise_linear"

    @property
    def side(self) -> int:
        return self.knots

    @property
    def values_per_row(self) -> int:
        return (self.inputs + 1) * (self.outputs + 4)

    def stencil(self, xp: Any, cell: Array, within: Array) -> tuple[Array, Array]:
        # Walk from the cell's lowest corner to its highest, along the input that is furthest in first.
        place = sum(cell[:, axis] * self.side**axis for axis in range(self.inputs))
        order, rows = xp.argsort(-within, axis=1), xp.arange(within.shape[0])
        places, reach = [place], [xp.ones_like(place)]
        for step in range(self.inputs):
            places.append(places[-1] + self.side ** order[:, step])
            reach.append(within[rows, order[:, step]])
        factors = [a - b for a, b in itertools.pairwise(reach)] + reach[-1:]
        return xp.stack(places, 1), xp.stack(factors, 1)


@dataclass(frozen=True)
class Spline(Grid):
    """Products of cubic B-splines, one for each input."""

    kind: ClassVar[str] = "spline"

    @property
    def side(self) -> int:
        return self.knots + 2

    @property
    def values_per_row(self) -> int:
        return int(4**self.inputs * (self.outputs + 2))

    def stencil(self, xp: Any, cell: Array, within: Array) -> tuple[Array, Array]:
        places, factors = xp.zeros_like(cell[:, :1]), xp.ones_like(cell[:, :1])
        for axis in range(self.inputs):
            t, first = within[:, axis : axis + 1], cell[:, axis : axis + 1]
            s = 1 - t
            bumps = s**3, 4 + 3 * t**2 * (t - 2), 4 + 3 * s**2 * (s - 2), t**3
            places = xp.concat([places + (first + k) * self.side**axis for k in range(4)], axis=1)
            factors = xp.concat([factors * (bump / 6) for bump in bumps], axis=1)
        return places, factors


def interpolates(settings: Settings) -> bool:
    """Whether straight segments take a function's values at their knots. With noise, that would be cleaner data."""
    plain = not (settings.model.least_squares or settings.model.weight_decay or settings.data.noise)
    return plain and settings.train.loss == "mse" and settings.data.fills_domain


def _interpolates(design: Grid, settings: Settings, source: Source) -> bool:
    return isinstance(design, PiecewiseLinear) and isinstance(source, FunctionTarget) and interpolates(settings)


def check_grid(design: Grid, settings: Settings, source: Source) -> None:
    limit = MAX_INTERPOLATED if _interpolates(design, settings, source) else MAX_SOLVED[design.inputs > 2]
    if design.size > limit:
        raise InfeasibleError(
            f"{design.kind} with {design.knots} knots in {design.inputs} inputs has {count_text(design.size)} "
            f"coefficients; the limit is {limit:,}."
        )


def grid_bytes(design: Grid, settings: Settings, source: Source) -> float:
    """With three or more inputs the factor of the normal equations fills in."""
    if _interpolates(design, settings, source):
        return 8.0 * design.size * (2 * design.inputs + 3 * design.outputs)
    entries_per_coefficient = {1: 16, 2: 250}.get(design.inputs, design.size)
    return 32.0 * design.size * entries_per_coefficient


def fit_grid(design: Grid, sample: Sample, settings: Settings) -> Solution:
    box, source = sample.box(), sample.source
    if isinstance(source, FunctionTarget) and _interpolates(design, settings, source):
        unit = np.indices((design.side,) * design.inputs).reshape(design.inputs, -1)[::-1].T / (design.side - 1)
        values = np.concatenate([source.evaluate(source.place(part)) for part in chunks(unit)])
        return Solution.of(design, {"box": box, "weights": sample.scaling.scale_y(values)})
    return Solution.of(design, {"box": box, "weights": _solve(design, sample, settings.model.weight_decay, box)})


def _solve(design: Grid, sample: Sample, decay: float, box: np.ndarray) -> np.ndarray:
    """Least squares, with a penalty on differences between neighbouring coefficients.

    Without `weight_decay` the penalty is too faint to move the fit, and only fills empty cells from their
    neighbours.
    """
    import scipy.sparse as sparse
    from scipy.sparse.linalg import splu

    def basis(rows: np.ndarray) -> Any:
        places, factors = design.locate(np, box, sample.x(rows))
        starts = np.arange(len(rows) + 1) * places.shape[1]
        return sparse.csr_array(
            (factors.ravel(), places.ravel().astype(np.int32), starts.astype(np.int32)), (len(rows), design.size)
        )

    batches = training_batches(sample, design.values_per_row)
    if sample.loss.classifies:
        weights = classify(sample, sparse.vstack(list(map(basis, batches))), decay)
        return weights[1:] + weights[0]  # the basis functions sum to 1

    steps = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(design.side - 1, design.side))
    roughness = along_one = steps.T @ steps
    for _ in range(design.inputs - 1):
        roughness = sparse.kronsum(roughness, along_one)

    def least_squares(targets: OfRows, row_weights: OfRows | None = None) -> np.ndarray:
        gram: Any = 0
        moments: Any = 0
        for rows in batches:
            block, y = basis(rows), targets(rows)
            if row_weights:
                roots = np.sqrt(row_weights(rows))
                block, y = sparse.diags_array(roots) @ block, roots[:, None] * y
            moments = moments + block.T @ y
            block = block.toarray() if block.nnz > len(rows) * design.size / 8 else block
            gram = gram + sparse.csc_array(block.T @ block)
        gram = gram + roughness * (decay * len(sample.dataset.train) * design.outputs / 2)
        faint = roughness * (1e-10 * gram.diagonal().mean())
        solve = splu(sparse.csc_array(gram + faint), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0).solve
        weights = solve(moments)
        for _ in range(4):  # each pass takes more of the faint penalty off what the data determine
            weights += solve(moments - gram @ weights)
        return weights

    if sample.loss.quadratic:
        return least_squares(sample.y, sample.row_weights)
    return reweighted(sample, least_squares, lambda weights, rows: basis(rows) @ weights)
