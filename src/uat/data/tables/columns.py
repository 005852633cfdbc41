"""Reading a table's inputs and outputs, and encoding them as numbers."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from uat.data.classes import MAX_CLASSES
from uat.data.dataset import Column
from uat.data.tables import levels
from uat.data.tables.cells import normal
from uat.data.tables.values import Values
from uat.errors import InfeasibleError, UatError, nearest
from uat.losses import Link

_MAX_LEVELS = 32
"""A text column with more distinct values is left out, unless it is asked for by name."""
_MAX_NAMED_LEVELS = 1000

type Read = tuple[Column, np.ndarray]
"""A column, and for each row its number or the index of its level. NaN is missing."""


def _recoded(codes: np.ndarray, new_codes: Sequence[float]) -> np.ndarray:
    return np.array([*new_codes, np.nan])[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def _as_levels(
    codes: np.ndarray, spellings: list[str], level_of: Mapping[str, str], order: Sequence[str]
) -> np.ndarray:
    """A spelling without a level is missing."""
    index = {level: place for place, level in enumerate(order)}
    return _recoded(codes, [index[level_of[each]] if each in level_of else np.nan for each in spellings])


def _read_text(values: Values, name: str, is_output: bool = False) -> Read:
    codes, spellings = values.spellings(name)
    if len(spellings) > 10 * _MAX_NAMED_LEVELS:  # it will be left out or refused
        return Column(name, tuple(spellings)), codes
    is_written = values.cells.is_written
    level_of = {spelling: spelling for spelling in spellings}
    if is_written and name not in values.as_text:
        counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp))
        level_of = levels.merged(spellings, counts.tolist())
        values.notes[name] = levels.account(name, level_of)
    if is_written and is_output:
        level_of = {spelling: level for spelling, level in level_of.items() if not levels.is_not_applicable(spelling)}
    order = sorted(set(level_of.values()), key=lambda level: (level.lower(), level))
    return Column(name, tuple(order)), _as_levels(codes, spellings, level_of, order)


def group_labels(values: Values, name: str) -> np.ndarray:
    """Equal for the rows of one group, and NaN for none. In written text case never counts: that could only leak."""
    codes, spellings = values.spellings(name)
    if not values.cells.is_written:
        return codes
    first_seen: dict[str, int] = {}
    labels = [
        np.nan if levels.is_not_applicable(spelling) else first_seen.setdefault(spelling.lower(), len(first_seen))
        for spelling in spellings
    ]
    return _recoded(codes, labels)


def group_hashes(values: Values, name: str) -> np.ndarray:
    """Unlike labels, these mean the same in another file. A row without a group has 0."""
    codes, spellings = values.spellings(name)
    texts = (f"{normal(name)}={spelling.lower()}".encode() for spelling in spellings)
    return np.nan_to_num(_recoded(codes, list(map(zlib.crc32, texts)))).astype(np.uint64)


def has_many_levels(column: Column, rows: int) -> bool:
    return len(column.levels) > max(min(_MAX_LEVELS, rows // 2), 2)


def read_input(values: Values, name: str) -> Read:
    if values.is_numeric(name):
        return Column(name), values.numbers(name)
    column, codes = _read_text(values, name)
    if name not in values.as_text and has_many_levels(column, len(codes)) and values.looks_numeric(name):
        raise UatError(
            f"{values.cells.path}: the column {name!r} is typed as text, but holds numbers such as "
            f"{column.levels[len(column.levels) // 2]!r}. Convert it, as with pandas.to_numeric. Or read it as "
            "categories with target.text, or leave it out with target.drop."
        )
    return column, codes


def read_named_input(values: Values, name: str) -> Read:
    column, numbers = read_input(values, name)
    if len(column.levels) > _MAX_NAMED_LEVELS:
        raise UatError(f"The input {name!r} is text with over {_MAX_NAMED_LEVELS:,} different values.")
    return column, numbers


def read_output(values: Values, name: str, link: Link) -> Read:
    """Under the sigmoid link, any two numbers become the classes 0 and 1."""
    if not values.is_numeric(name):
        column, codes = _read_text(values, name, is_output=True)
        classes = column.levels
        found = f"The output {name!r} is text with {len(classes):,} values ({', '.join(map(repr, classes[:6]))})"
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise UatError(f"{found}; there must be 2 to {MAX_CLASSES:,} classes.")
        if len(classes) > 2 and link != "softmax":
            raise InfeasibleError(f"{found}. Set train.loss=cross_entropy to fit them as classes.")
        return column, codes
    numbers = values.numbers(name)
    if link == "sigmoid" and len(distinct := np.unique(numbers[~np.isnan(numbers)])) == 2:
        codes = np.where(np.isnan(numbers), np.nan, numbers == distinct[1])
        return Column(name, tuple(str(value).removesuffix(".0") for value in distinct.tolist())), codes
    return Column(name), numbers


def read_as(values: Values, name: str, known: Column) -> Read:
    """Read a column in the way that a model's own was read."""
    if not known.levels:
        return Column(name), values.numbers(name)
    codes, spellings = values.spellings(name)
    level_of = levels.matched(spellings, known.levels, values.usual.loose_text)
    for code, spelling in enumerate(spellings):
        if spelling not in level_of and not (values.cells.is_written and levels.is_not_applicable(spelling)):
            place = values.cells.place(name, int(np.argmax(codes == code)))
            raise UatError(f"{place}: the model has not seen {spelling!r}. {nearest(spelling, known.levels)}")
    values.notes[name] = levels.merges(name, level_of)
    return Column(name, known.levels), _as_levels(codes, spellings, level_of, known.levels)


def without_unused_levels(read: Read, rows: np.ndarray) -> Read:
    """A level that only dropped rows have would be an input that is never trained."""
    column, codes = read
    if not column.levels:
        return read
    is_used = np.bincount(codes[rows].astype(np.intp), minlength=len(column.levels)) > 0
    used = tuple(level for level, counts in zip(column.levels, is_used, strict=True) if counts)
    return Column(column.name, used), _recoded(codes, np.where(is_used, np.cumsum(is_used) - 1, np.nan).tolist())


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
