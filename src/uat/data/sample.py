"""The points of one trial, standardised as its model sees them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from uat.data.dataset import Dataset, Source, chunks, rows_at_a_time, thinned
from uat.losses import Loss
from uat.settings import DataSettings

_OUTLYING = 8.0
"""An outlier is further from the median than so many times the distance within which 3 in 4 values lie."""


@dataclass(frozen=True)
class Scaling:
    """Models see `(value - shift) / scale`. The inputs' columns come first, then the outputs'."""

    shift: np.ndarray
    scale: np.ndarray
    inputs: int

    @classmethod
    def fit(cls, dataset: Dataset, loss: Loss, are_images: bool = False) -> Scaling:
        """Standardise by the training rows alone."""
        x_shift, x_scale = _moments(dataset.x, dataset.train)
        if are_images:  # by its own spread, a pixel that is nearly always dark would swamp all others
            x_scale = np.full_like(x_scale, np.hypot.reduce(x_scale) / np.sqrt(len(x_scale)) or 1.0)
        x_scale = _nonzero(x_scale, x_shift)
        y_shift, y_scale = _moments(dataset.y, _inliers(dataset.y, dataset.train) if loss.robust else dataset.train)
        y_scale = _nonzero(y_scale, y_shift)
        if loss.classifies:
            y_shift, y_scale = np.zeros_like(y_shift), np.ones_like(y_scale)
        return cls(np.concatenate([x_shift, y_shift]), np.concatenate([x_scale, y_scale]), len(x_shift))

    @property
    def largest_y_scale(self) -> float:
        return float(self.scale[self.inputs :].max())

    def scale_x(self, x: np.ndarray) -> np.ndarray:
        return (x - self.shift[: self.inputs]) / self.scale[: self.inputs]

    def scale_y(self, y: np.ndarray) -> np.ndarray:
        return (y - self.shift[self.inputs :]) / self.scale[self.inputs :]

    def unscale_y(self, y: np.ndarray) -> np.ndarray:
        return y * self.scale[self.inputs :] + self.shift[self.inputs :]


@dataclass(frozen=True)
class Sample:
    """A target's rows for one seed. Trials that differ only in their model or optimiser share one."""

    source: Source
    dataset: Dataset
    scaling: Scaling
    loss: Loss
    fills_domain: bool = False
    """Whether the points are spread over a function's whole domain, and stay inside it."""
    importance: np.ndarray | None = None
    """A factor on each row's squared error, for the models that are fitted by linear least squares."""

    @classmethod
    def draw(cls, source: Source, data: DataSettings, loss: Loss) -> Sample:
        dataset = source.draw(data)
        scaling = Scaling.fit(dataset, loss, source.conventions.are_images)
        return cls(source, dataset, scaling, loss, bool(source.box) and data.fills_domain)

    def x(self, rows: np.ndarray) -> np.ndarray:
        return self.scaling.scale_x(self.dataset.x[rows])

    def y(self, rows: np.ndarray) -> np.ndarray:
        return self.scaling.scale_y(self.dataset.y[rows])

    @functools.cached_property
    def constant_loss(self) -> float:
        """That of the best constant, on the training rows. For the user's own loss, the best of some quantiles."""
        targets = self.y(self.dataset.train)
        quantiles = np.quantile(targets, np.linspace(0.05, 0.95, 19), axis=0) if self.loss.code else ()
        constants = self.loss.best_constant(targets), *quantiles
        return min(self.loss.mean(np.broadcast_to(constant, targets.shape), targets) for constant in constants)

    @property
    def row_weights(self) -> Callable[[np.ndarray], np.ndarray] | None:
        return None if self.importance is None else self.importance.__getitem__

    def predictions(self, raw: np.ndarray) -> np.ndarray:
        """A model's raw outputs as values of the data set; for classes, as probabilities."""
        return self.loss.predictions(self.scaling.unscale_y(raw))

    @property
    def extent(self) -> np.ndarray:
        """(2, inputs): the lower and upper ends of the domain, or else of the training rows."""
        return np.array(self.source.box).T if self.fills_domain else self.dataset.extent

    def box(self) -> np.ndarray:
        """The same, standardised, and never of zero length."""
        low, high = self.scaling.scale_x(self.extent)
        return np.array([low, np.where(high > low, high, low + 1)])


def _inliers(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Those of the rows that have no outlier. In a column that is mostly constant, nothing is one."""
    some = values[thinned(rows)]
    median = np.median(some, axis=0)
    usual_distance = np.quantile(np.abs(some - median), 0.75, axis=0)
    limit = np.where(usual_distance > 0, _OUTLYING * usual_distance, np.inf)
    inliers = rows[np.all(np.abs(values[rows] - median) <= limit, axis=1)]
    return inliers if 2 * len(inliers) > len(rows) else rows


def _nonzero(deviation: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """A constant column gets its own size as its scale."""
    return np.where(deviation > 0, deviation, np.where(mean != 0, np.abs(mean), 1.0))


def _moments(values: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, with no overflow and no copy of all the rows.

    A constant column's mean is exact, so that it becomes exactly zero.
    """
    first = values[rows[0]].astype(np.float64)
    counts, means, spreads = [], [], []
    for chunk in chunks(rows, rows_at_a_time(values.shape[1])):
        offsets = values[chunk] - first
        unit = np.abs(offsets).max(axis=0)
        offsets /= np.where(unit > 0, unit, 1.0)
        counts.append(len(chunk) / len(rows))
        means.append(offsets.mean(axis=0) * unit)
        spreads.append(offsets.std(axis=0) * unit)
    weights = np.array(counts)[:, None]
    mean = (weights * means).sum(axis=0)
    return first + mean, np.hypot.reduce(np.sqrt(weights) * np.hypot(spreads, means - mean), axis=0)
