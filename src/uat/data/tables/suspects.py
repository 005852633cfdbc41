"""Numbers that are probably no measurements: codes for a missing value, sums of other rows, and outliers."""

import itertools
import math
import re
from collections.abc import Sequence

import numpy as np

from uat.data.dataset import thinned

type Range = tuple[float, float]

_FAR = 3.0
"""A code lies so many times the range of the other values away from them."""
_OUTLYING = 30.0
_FEWEST_IN_A_SUM = 4
_ROUNDING = 1e-5
_MOST_CODES = 2
"""At each end of a column."""
_ENOUGH = 5
"""Fewer different values than this have no range to speak of."""


def _is_nines(value: float) -> bool:
    return bool(re.fullmatch(r"-?9{2,}(\.9+)?|-9\.9{2,}", f"{value:.12g}"))


def _could_be_a_code(value: float, count: int) -> bool:
    """Zero is spared: it is far more often a measurement."""
    return _is_nines(value) or (count > 1 and value != 0)


def _is_far(value: float, others: np.ndarray) -> bool:
    """`others` are sorted. The ends of a series such as 1, 10, 100, 1000 are not far."""
    low, high = others[0], others[-1]
    if max(low - value, value - high) <= _FAR * (high - low):
        return False
    sizes = np.abs(others[others != 0])
    if _is_nines(value) or np.any(others * value < 0):
        return True
    return max(sizes.min() / abs(value), abs(value) / sizes.max()) > sizes.max() / sizes.min()


def missing_codes(numbers: np.ndarray, trained_on: Range | None = None) -> list[float]:
    """The values such as -999, or a recurring -200, that lie far from all others and from a model's training range."""
    given = numbers[~np.isnan(numbers)]
    if not len(given) or not any(_could_be_a_code(end, np.sum(given == end)) for end in (given.min(), given.max())):
        return []
    values, counts = np.unique(given, return_counts=True)
    for below, above in itertools.product(range(_MOST_CODES, -1, -1), repeat=2):
        is_code = np.ones(len(values), bool)
        is_code[below : max(len(values) - above, 0)] = False
        codes, others = values[is_code], values[~is_code]
        if not len(codes) or not all(map(_could_be_a_code, codes, counts[is_code])):
            continue
        if all(map(_is_nines, codes)):
            enough = bool(trained_on or counts[~is_code].sum() >= _ENOUGH)
        else:
            enough = len(others) >= _ENOUGH
        others = np.union1d(others, trained_on or ())
        if enough and len(others) > 1 and all(_is_far(code, others) for code in codes):
            return codes.tolist()
    return []


def outlier(numbers: np.ndarray, rows: np.ndarray) -> tuple[int, Range] | None:
    """The row whose value is furthest from the rest if it is very far, and the range of nearly all the others."""
    if len(rows) < _ENOUGH:
        return None
    ordered = np.sort(numbers[thinned(rows)])
    trimmed = max(math.ceil(0.02 * len(ordered)), min(len(ordered) // 10, 3))
    low, high = ordered[trimmed], ordered[-1 - trimmed]
    distances = np.abs(numbers[rows] - (low + high) / 2)
    if distances.max() > _OUTLYING * (high - low) > 0:
        return int(rows[np.argmax(distances)]), (low, high)
    return None


def sum_of_others(columns: Sequence[np.ndarray]) -> int | None:
    """A row whose every number is the sum of all those above it, or else the first row if it is the sum of the rest.

    It must also be larger than each of them, and there must be several columns, or chance would make many.
    """
    if len(columns) < 2:
        return None
    sums_those_above = np.arange(len(columns[0])) >= _FEWEST_IN_A_SUM
    first_is_a_sum = len(columns[0]) > _FEWEST_IN_A_SUM
    for column in columns:
        if not (first_is_a_sum or sums_those_above.any()):
            break
        values = np.nan_to_num(column)
        with np.errstate(over="ignore", invalid="ignore"):
            sizes, totals = np.abs(values), np.cumsum(values)
            is_largest = sizes[1:] > np.maximum.accumulate(sizes)[:-1]
            sums_those_above[1:] &= is_largest & np.isclose(values[1:], totals[:-1], rtol=_ROUNDING, atol=0)
            is_the_sum = np.isclose(values[0], totals[-1] - values[0], rtol=_ROUNDING, atol=0)
            first_is_a_sum = bool(first_is_a_sum and is_the_sum and sizes[0] > sizes[1:].max())
    return 0 if first_is_a_sum else next(map(int, np.flatnonzero(sums_those_above)), None)
