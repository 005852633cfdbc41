"""Telling whether the first release took the same data from a file.

Its trials are known by the file's bytes alone. Where the data are the same, a trial keeps that identity, so that stored
sweeps resume. Where they differ, the identity covers the data too, so that the two are never reused or pooled as one.
"""

import re
from collections.abc import Sequence

import numpy as np

from uat.data.tables.columns import Read, keys_of, read_input
from uat.data.tables.inputs import why_useless
from uat.data.tables.values import NOT_APPLICABLE_LEVELS, Values
from uat.errors import UatError

_ROW_NAMES = re.compile(r"id|index|idx|row|row ?(id|no|number)|no\.?|nr\.?|#|unnamed: \d+|.*[_ ]id", re.IGNORECASE)


def same_values(values: Values, reads: Sequence[Read]) -> bool:
    """It read 12% as 12 and NA as missing, and took notes for rows."""
    return not values.cells.passed_over_rows and not any(
        column.name in values.percent or NOT_APPLICABLE_LEVELS.intersection(keys_of(column.levels))
        for column, _ in reads
    )


def same_inputs(values: Values, names: Sequence[str], outputs: Sequence[str], chosen: Sequence[Read]) -> bool:
    """Whether it chose these inputs too. It left out any counter, and any column numbered like an output."""
    rows = int(np.sum(~values.blank_rows))
    siblings = _numbered_like(names, outputs)
    known = {read[0].name: read for read in chosen}
    try:
        reads = [known.get(name) or read_input(values, name) for name in names if name not in siblings]
    except UatError:  # it refused the file
        return False
    reads = [read for read in reads if not why_useless(read, rows)]
    counters = [read[0].name for read in reads if _is_counter(values, read)]
    if len(counters) == len(reads):
        counters = counters[:-1]
    return [column.name for column, _ in reads if column.name not in counters] == list(known)


def _numbered_like(names: Sequence[str], outputs: Sequence[str]) -> set[str]:
    stems = {name: name.rstrip("0123456789").casefold() for name in (*names, *outputs) if name[-1].isdigit()}
    wanted = {stems[name] for name in outputs if name in stems}
    found = {name for name in names if stems.get(name) in wanted}
    most = len(names) if wanted <= {"y", "y_"} else len(names) / 2
    return found if len(found) < most else set()


def _is_counter(values: Values, read: Read) -> bool:
    column, numbers = read
    given = numbers[~np.isnan(numbers)]
    if column.levels or np.any(given != np.round(given)) or len(np.unique(given)) < len(given):
        return False
    if column.name in values.cells.unnamed or _ROW_NAMES.fullmatch(column.name):
        return True
    return len(given) > 4 and given.min() in (0, 1) and given.max() - given.min() == len(given) - 1
