"""The points that a trial is fitted and scored on."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from uat.losses import Link, find_loss
from uat.settings import DataSettings, Settings, TargetSettings, listed
from uat.usercode import is_import_path

CHUNK = 16_384
"""Rows handled at a time wherever all of them could be too many."""
_NARROW = 128
_CACHED_VALUES = 2**17

FAR_FROM_THE_REST = "is used, though nearly all others are"
"""In a note on an outlier. The report knows such notes by it, in stored records too."""


@dataclass(frozen=True)
class Dataset:
    """Rows, and which of them are for what. Splits of one table share `x` and `y`.

    Values are in the target's own units, or for a column on a log scale their logarithms.
    """

    x: np.ndarray  # (rows, inputs), float64; a user's array may stay float32 or uint8
    y: np.ndarray  # (rows, outputs), float64
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    clean: np.ndarray | None = None
    """`y` before noise was added to it."""
    beyond: np.ndarray | None = None
    """Rows without noise from a box larger than the domain. For one input they are evenly spaced."""
    extremes: np.ndarray | None = None
    """Rows without noise on the domain's corners and faces and throughout it, which count in the largest error."""

    @cached_property
    def extent(self) -> np.ndarray:
        """(2, inputs): the least and the greatest of the training inputs."""
        parts = (self.x[rows] for rows in chunks(self.train, rows_at_a_time(self.x.shape[1])))
        ends = np.array([(part.min(axis=0), part.max(axis=0)) for part in parts], np.float64)
        return np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    """An input or an output, as the user knows it."""

    name: str
    levels: tuple[str, ...] = ()
    """The values of a text column, or the classes."""
    log: bool = False
    """Whether data sets hold its logarithm."""
    one_hot: bool = False
    """Whether each level has a number of its own even if there are only two."""

    @property
    def value_names(self) -> tuple[str, ...]:
        """A name for each number that a model sees of it."""
        if self.one_hot or len(self.levels) > 2:
            return tuple(f"{self.name}={level}" for level in self.levels)
        return (self.name,)


class Conventions(msgspec.Struct, frozen=True):
    """How a table gave its values. A model reads new rows in the same way."""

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
    loose_text: bool = False
    """Whether, as before release 0.3, a level matches in any case, and `?` is missing even in a DataFrame."""
    shape: tuple[int, ...] = ()
    """Of one row's inputs, if they were one array."""

    @property
    def are_images(self) -> bool:
        return len(self.shape) > 1


class Reading(NamedTuple):
    """How a fitted model's own table was read."""

    inputs: tuple[Column, ...]
    outputs: tuple[Column, ...]
    conventions: Conventions
    ranges: tuple[tuple[str, tuple[float, float]], ...]
    """The name and the training range of each input that is a number, in the data's own units."""


def value_names(columns: Sequence[Column]) -> list[str]:
    return [name for column in columns for name in column.value_names]


@dataclass(frozen=True)
class Request:
    """All that opening a target depends on."""

    target: TargetSettings
    group: str | tuple[str, ...] | None = None
    link: Link = "identity"
    """The loss's, which says whether and how the outputs are classes."""
    log: tuple[str, ...] = ()
    sampler: str | None = None
    """The import path of the user's own."""
    like: Reading | None = None
    """For a table that a fitted model is to take."""

    @classmethod
    def of(cls, settings: Settings, like: Reading | None = None) -> Request:
        return cls(
            settings.target,
            settings.data.group,
            find_loss(settings.train.loss).link,
            listed(settings.data.log),
            settings.data.sampling if is_import_path(settings.data.sampling) else None,
            like if settings.target.path else None,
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


def chunks(rows: np.ndarray, size: int = CHUNK) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def rows_at_a_time(values_a_row: int) -> int:
    """Wide rows go in chunks that stay in the processor's cache."""
    return CHUNK if values_a_row <= _NARROW else max(_CACHED_VALUES // values_a_row, 1)


def thinned(rows: np.ndarray, most: int = CHUNK) -> np.ndarray:
    """At most `most` of the rows, evenly spread over them."""
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(np.intp)]
