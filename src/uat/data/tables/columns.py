"""Reading a table's inputs and outputs, and encoding them as numbers."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from uat.data.classes import MAX_CLASSES
from uat.data.dataset import Column
from uat.data.tables.values import NOT_APPLICABLE_LEVELS, Values, folded
from uat.errors import InfeasibleError, UatError, nearest
from uat.losses import Link

_MAX_LEVELS = 1000

type Read = tuple[Column, np.ndarray]
"""A column, and for each row its number or the index of its level. NaN is missing."""


def keys_of(levels: Sequence[str]) -> list[str]:
    """The forms in which levels are compared."""
    return folded(pa.array(levels, pa.string())).to_pylist()


def read_input(values: Values, name: str) -> Read:
    if values.is_numeric(name):
        return Column(name), values.numbers(name)
    codes, levels = values.categories(name)
    return Column(name, tuple(levels)), codes


def read_named_input(values: Values, name: str) -> Read:
    column, numbers = read_input(values, name)
    if len(column.levels) > _MAX_LEVELS:
        raise UatError(f"The input {name!r} is text with over {_MAX_LEVELS:,} different values.")
    return column, numbers


def read_output(values: Values, name: str, link: Link) -> Read:
    """Under the sigmoid link, any two numbers become the classes 0 and 1."""
    if not values.is_numeric(name):
        codes, levels = values.categories(name, also_missing=NOT_APPLICABLE_LEVELS)
        found = f"The output {name!r} is text with {len(levels):,} values ({', '.join(map(repr, levels[:6]))})"
        if not 2 <= len(levels) <= MAX_CLASSES:
            raise UatError(f"{found}; there must be 2 to {MAX_CLASSES:,} classes.")
        if len(levels) > 2 and link != "softmax":
            raise InfeasibleError(f"{found}. Set train.loss=cross_entropy to fit them as classes.")
        return Column(name, tuple(levels)), codes
    numbers = values.numbers(name)
    if link == "sigmoid" and len(distinct := np.unique(numbers[~np.isnan(numbers)])) == 2:
        codes = np.where(np.isnan(numbers), np.nan, numbers == distinct[1])
        return Column(name, tuple(str(value).removesuffix(".0") for value in distinct.tolist())), codes
    return Column(name), numbers


def read_as(values: Values, column: Column) -> Read:
    """Read another file's column in the way that a model was fitted. The result has that file's name for it."""
    name = values.find(column.name)
    if not column.levels:
        return Column(name), values.numbers(name)
    known = {key: index for index, key in enumerate(keys_of(column.levels))}
    codes, found = values.categories(name, also_missing=NOT_APPLICABLE_LEVELS - known.keys())
    keys = keys_of(found)
    for code, (level, key) in enumerate(zip(found, keys, strict=True)):
        if key not in known:
            place = values.cells.place(name, int(np.argmax(codes == code)))
            raise UatError(f"{place}: the model has not seen {level!r}. {nearest(level, column.levels)}")
    lookup = np.array([*(known[key] for key in keys), np.nan])
    return Column(name, column.levels), lookup[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def encode(reads: Sequence[Read], rows: np.ndarray) -> np.ndarray:
    """(rows, values): a number is itself, two levels are 0 and 1, and more are one-hot."""
    encoded = np.empty((len(rows), sum(len(column.value_names) for column, _ in reads)))
    start = 0
    for column, numbers in reads:
        width = len(column.value_names)
        chosen = numbers[rows, None]
        encoded[:, start : start + width] = chosen if width == 1 else chosen == np.arange(width)
        start += width
    return encoded
