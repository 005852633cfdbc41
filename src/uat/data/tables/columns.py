"""Choosing a table's inputs and outputs, and encoding them as numbers."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from uat.data.dataset import Column
from uat.data.tables.values import Values, folded
from uat.errors import UatError, nearest

MAX_LEVELS = 32
"""A text column with more distinct values is left out, unless it is asked for by name."""
_MAX_NAMED_LEVELS = 1000
_ROW_NAMES = re.compile(r"id|index|idx|row|row ?(id|no|number)|no\.?|nr\.?|#|unnamed: \d+|.*[_ ]id", re.IGNORECASE)

Read = tuple[Column, np.ndarray]
"""A column, and for each row its number or the index of its level. NaN is missing."""


def read_column(values: Values, name: str) -> Read:
    if values.is_numeric(name):
        return Column(name), values.numbers(name)
    codes, levels = values.categories(name)
    return Column(name, tuple(levels)), codes


def read_as(values: Values, column: Column) -> Read:
    """Read another file's column in the way that a model was fitted."""
    name = values.find(column.name)
    if not column.levels:
        return column, values.numbers(name)
    codes, found = values.categories(name)
    known, mine = (folded(pa.array(levels, pa.string())).to_pylist() for levels in (column.levels, found))
    for code, level in enumerate(found):
        if mine[code] not in known:
            place = values.cells.place(name, int(np.argmax(codes == code)))
            raise UatError(f"{place}: the model has not seen {level!r}. {nearest(level, column.levels)}")
    lookup = np.array([*map(known.index, mine), np.nan])
    return column, lookup[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def encode(reads: Sequence[Read], rows: np.ndarray) -> np.ndarray:
    """(rows, values): a number is itself, two levels are 0 and 1, and more are one-hot."""
    out, at = np.empty((len(rows), sum(len(column.value_names) for column, _ in reads))), 0
    for column, values in reads:
        width, mine = len(column.value_names), values[rows, None]
        out[:, at : at + width] = mine if width == 1 else mine == np.arange(width)
        at += width
    return out


def read_output(values: Values, name: str, classes: bool) -> Read:
    """With `classes`, any two numbers become the classes 0 and 1."""
    column, numbers = read_column(values, name)
    if column.levels and len(column.levels) != 2:
        shown = ", ".join(map(repr, column.levels[:6]))
        raise UatError(f"The output {name!r} is text with {len(column.levels)} values ({shown}); two classes work.")
    if classes and not column.levels and len(distinct := np.unique(numbers[~np.isnan(numbers)])) == 2:
        codes = np.where(np.isnan(numbers), np.nan, numbers == distinct[1])
        return Column(name, tuple(str(value).removesuffix(".0") for value in distinct.tolist())), codes
    return column, numbers


def named_inputs(values: Values, names: Sequence[str]) -> list[Read]:
    reads = [read_column(values, name) for name in names]
    for column, _ in reads:
        if len(column.levels) > _MAX_NAMED_LEVELS:
            raise UatError(f"The input {column.name!r} is text with over {_MAX_NAMED_LEVELS:,} different values.")
    return reads


def usable_inputs(values: Values, names: Sequence[str], outputs: Sequence[str]) -> tuple[list[Read], dict[str, str]]:
    """Those of the columns that can be inputs, and why each other one is left out."""
    reads, left_out, rows = [], {}, int(np.sum(~values.blank_rows))
    siblings = _siblings(names, outputs)
    for name in names:
        if name in siblings:
            left_out[name] = "named like an output"
            continue
        column, numbers = read_column(values, name)
        given = numbers[~np.isnan(numbers)]
        if 2 * len(given) < rows:
            left_out[name] = "mostly empty"
        elif given.min() == given.max():
            left_out[name] = "constant"
        elif len(column.levels) > max(min(MAX_LEVELS, rows // 2), 2):
            left_out[name] = f"text with {len(column.levels):,} values"
        else:
            reads.append((column, numbers))
    counters = [column.name for column, numbers in reads if not column.levels and _counts_rows(values, column, numbers)]
    if len(counters) == len(reads):  # with nothing else to go on, 1, 2, 3, ... is the input
        counters = counters[:-1]
    return [read for read in reads if read[0].name not in counters], left_out | dict.fromkeys(counters, "row number")


def _siblings(names: Sequence[str], outputs: Sequence[str]) -> set[str]:
    """Y2 when the output is Y1, unless all the columns are numbered like that."""

    def stem(name: str) -> str:
        return name.rstrip("0123456789").casefold()

    stems = {stem(name) for name in outputs if name[-1].isdigit()}
    found = {name for name in names if name[-1].isdigit() and stem(name) in stems}
    return found if len(found) < len(names) / 2 or (stems <= {"y", "y_"} and len(found) < len(names)) else set()


def _counts_rows(values: Values, column: Column, numbers: np.ndarray) -> bool:
    given = numbers[~np.isnan(numbers)]
    if np.any(given != np.round(given)) or len(np.unique(given)) < len(given):
        return False
    if column.name in values.cells.unnamed or _ROW_NAMES.fullmatch(column.name):
        return True
    return len(given) > 4 and given.min() in (0, 1) and given.max() - given.min() == len(given) - 1
