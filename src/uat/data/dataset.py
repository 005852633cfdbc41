"""The points that a trial is fitted and scored on."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import msgspec
import numpy as np

from uat.settings import DataSettings, Settings, TargetSettings, listed

CHUNK = 16_384
"""Rows handled at a time wherever all of them could be too many."""


@dataclass(frozen=True)
class Dataset:
    """Rows, and which of them are for what. Splits of one table share `x` and `y`.

    Values are in the target's own units, or for a column on a log scale their logarithms.
    """

    x: np.ndarray  # (rows, inputs), float64
    y: np.ndarray  # (rows, outputs), float64
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    clean: np.ndarray | None = None
    """`y` before noise was added to it."""
    beyond: np.ndarray | None = None
    """Rows without noise from a box larger than the domain. For one input they are evenly spaced."""

    @cached_property
    def extent(self) -> np.ndarray:
        """(2, inputs): the least and the greatest of the training inputs."""
        ends = np.array([(part.min(axis=0), part.max(axis=0)) for part in map(self.x.__getitem__, chunks(self.train))])
        return np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    """An input or an output, as the user knows it."""

    name: str
    levels: tuple[str, ...] = ()
    """The values of a text column, or the two classes."""
    log: bool = False
    """Whether data sets hold its logarithm."""

    @property
    def value_names(self) -> tuple[str, ...]:
        """A name for each number that a model sees of it."""
        return tuple(f"{self.name}={level}" for level in self.levels) if len(self.levels) > 2 else (self.name,)


class Conventions(msgspec.Struct, frozen=True):
    """How a table wrote its numbers. A model reads new rows in the same way."""

    delimiter: str | None = None
    """Empty for a file that is not text, and None if it is not known."""
    decimal: str | None = None
    """The decimal mark, if the table showed one."""
    percent: tuple[str, ...] = ()
    """The columns that had a per cent sign."""
    units: tuple[str, ...] = ()
    """What stood between its header and its rows."""
    percent_as_fraction: bool = True
    """Whether 12% is 0.12."""


def value_names(columns: Sequence[Column]) -> list[str]:
    return [name for column in columns for name in column.value_names]


@dataclass(frozen=True)
class Request:
    """All that opening a target depends on."""

    target: TargetSettings
    group: str | tuple[str, ...] | None = None
    classes: bool = False
    log: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> "Request":
        return cls(
            settings.target,
            settings.data.group,
            settings.train.loss == "logistic",
            listed(settings.data.log),
        )


class Source(Hashable, Protocol):
    """A target, ready to be sampled."""

    @property
    def inputs(self) -> tuple[Column, ...]: ...

    @property
    def outputs(self) -> tuple[Column, ...]: ...

    @property
    def fingerprint(self) -> str:
        """A hash of whatever its values depend on besides the settings, such as the user's files."""

    @property
    def conventions(self) -> Conventions: ...

    @property
    def ids(self) -> tuple[str, ...]:
        """A table's ID columns whose values repeat. By default, rows that share one are in the same split."""

    def notes(self, data: DataSettings) -> tuple[str, ...]:
        """What the user should know of how it was read and split."""

    @property
    def box(self) -> tuple[tuple[float, float], ...] | None:
        """Its domain, unless it is a table."""

    @property
    def binary(self) -> bool:
        """Whether every output is 0 or 1."""

    def sizes(self, data: DataSettings) -> tuple[int, int, int]:
        """About how many training, validation and test rows a sample has."""

    def draw(self, data: DataSettings) -> Dataset: ...


@dataclass(frozen=True)
class Scaling:
    """Models see `(value - shift) / scale`. The inputs' columns come first, then the outputs'."""

    shift: np.ndarray
    scale: np.ndarray
    inputs: int

    @classmethod
    def fit(cls, dataset: Dataset, scale_outputs: bool) -> "Scaling":
        """Standardise by the training rows alone."""
        x_shift, x_scale = _moments(dataset.x, dataset.train)
        y_shift, y_scale = _moments(dataset.y, dataset.train)
        if not scale_outputs:
            y_shift, y_scale = np.zeros_like(y_shift), np.ones_like(y_scale)
        return cls(np.concatenate([x_shift, y_shift]), np.concatenate([x_scale, y_scale]), len(x_shift))

    def scale_x(self, x: np.ndarray) -> np.ndarray:
        return (x - self.shift[: self.inputs]) / self.scale[: self.inputs]

    def scale_y(self, y: np.ndarray) -> np.ndarray:
        return (y - self.shift[self.inputs :]) / self.scale[self.inputs :]

    def unscale_y(self, y: np.ndarray) -> np.ndarray:
        return y * self.scale[self.inputs :] + self.shift[self.inputs :]

    def outputs(self, raw: np.ndarray, logistic: bool) -> np.ndarray:
        """A model's raw outputs as values of the data set; under the logistic loss, as probabilities."""
        return np.exp(-np.logaddexp(0, -raw)) if logistic else self.unscale_y(raw)


def chunks(rows: np.ndarray, size: int = CHUNK) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def thinned(rows: np.ndarray, most: int = CHUNK) -> np.ndarray:
    """At most `most` of the rows, evenly spread over them."""
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(np.intp)]


def _moments(values: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, with no overflow and no copy of all the rows.

    A constant column gets its own size as its scale, so that it becomes exactly zero.
    """
    first = values[rows[0]]
    counts, means, spreads = [], [], []
    for chunk in chunks(rows):
        offsets = values[chunk] - first
        unit = np.abs(offsets).max(axis=0)
        offsets /= np.where(unit > 0, unit, 1.0)
        counts.append(len(chunk) / len(rows))
        means.append(offsets.mean(axis=0) * unit)
        spreads.append(offsets.std(axis=0) * unit)
    weights = np.array(counts)[:, None]
    mean = (weights * means).sum(axis=0)
    deviation = np.hypot.reduce(np.sqrt(weights) * np.hypot(spreads, means - mean), axis=0)
    return first + mean, np.where(deviation > 0, deviation, np.where(first != 0, np.abs(first), 1.0))
