"""Which columns are inputs when the user names none, and which are IDs."""

import re
from collections.abc import Sequence

import numpy as np

from uat.data.tables.columns import Read, group_labels, has_many_levels, read_input, read_named_input
from uat.data.tables.values import Values
from uat.errors import UatError

_ID = re.compile(r"(.* )?(id|uuid|guid)( (no|nr|number))?|id .*|(user|patient|subject|customer|sample|record)id")
_INDEX = re.compile(r"|index|idx|row(id|names?)?|obs|level \d|unnamed [\d ]+")
_SERIAL = re.compile(r"(.* )?(no|nr)|(row|sample|serial|record|case|obs) number")
"""These two are also names of real inputs, so the values must number the rows too. "#" has no words."""
_SERIAL_DAYS = range(25_569, 73_051)
"""From 1970 to 2100, as spreadsheets count them."""
_OUTPUT = re.compile(r"(y|out|output|target)_? ?\d+", re.IGNORECASE)


def _words(name: str) -> str:
    """`PatientID` and `patient_id` are both "patient id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _whole_numbers(values: Values, name: str) -> np.ndarray | None:
    numbers = values.numbers(name)
    given = numbers[~np.isnan(numbers)]
    return given if np.all(given == np.round(given)) else None


def is_id(values: Values, name: str) -> bool:
    """By its name. With fractions or a unit in brackets it is a measurement, such as a pipe's inner diameter."""
    if not _ID.fullmatch(_words(name)) or name.endswith((")", "]")):
        return False
    try:
        return not values.is_numeric(name) or _whole_numbers(values, name) is not None
    except UatError:  # some of its values have letters
        return True


def _is_a_date(values: Values, name: str) -> bool:
    """By its type, or as a spreadsheet saves one that has lost its format."""
    if not (values.cells.is_written and "date" in _words(name).split() and values.is_numeric(name)):
        return name in values.cells.dates
    days = _whole_numbers(values, name)
    return days is not None and bool(np.all((days >= _SERIAL_DAYS.start) & (days < _SERIAL_DAYS.stop)))


def _rises_by_one(numbers: np.ndarray) -> bool:
    return len(numbers) > 2 and bool(np.mean(np.diff(numbers) == 1) > 0.5)


def _is_row_number(values: Values, name: str) -> bool:
    nameless = (name in values.cells.unnamed and values.cells.header) or name.startswith("...")  # the last is R's
    is_index = nameless or _INDEX.fullmatch(_words(name))
    if not (is_index or _SERIAL.fullmatch(_words(name))) or not values.is_numeric(name):
        return False
    numbers = _whole_numbers(values, name)
    if numbers is None or not len(numbers):
        return False
    is_distinct = len(np.unique(numbers)) >= 0.9 * len(numbers)
    is_dense = np.ptp(numbers) <= 2 * len(numbers)  # which "Reynolds No" is not
    return _rises_by_one(numbers) or bool(is_distinct and (is_index or is_dense))


def counts_the_rows(numbers: np.ndarray) -> bool:
    """Whether an input is 1, 2, 3, ... That may be a time, or an ID under a name that does not say so."""
    return len(numbers) > 4 and bool(np.all(np.diff(numbers) == 1))


def _other_outputs(names: Sequence[str], outputs: Sequence[str]) -> set[str]:
    """Y2 when the output is Y1, unless all the columns are named like that."""
    stems = {match[1].lower() for name in outputs if (match := _OUTPUT.fullmatch(name))}
    found = {name for name in names if (match := _OUTPUT.fullmatch(name)) and match[1].lower() in stems}
    return found if len(found) < len(names) else set()


def _why_useless(read: Read, rows: int) -> str | None:
    column, numbers = read
    given = numbers[~np.isnan(numbers)]
    if 2 * len(given) < rows:
        return "mostly empty"
    if given.min() == given.max():
        return "constant"
    if has_many_levels(column, rows):
        return f"text with {len(column.levels):,} values"
    return None


def usable_inputs(values: Values, names: Sequence[str], outputs: Sequence[str]) -> tuple[list[Read], dict[str, str]]:
    """Those of the columns that can be inputs, and why each other one is left out."""
    reads, left_out, row_numbers = [], {}, []
    rows = int(np.sum(~values.blank_rows))
    other_outputs = _other_outputs(names, outputs)
    for name in names:
        if name in values.as_text:
            reads.append(read_named_input(values, values.find(name)))
        elif name in other_outputs:
            left_out[name] = "named like an output"
        elif is_id(values, name):
            left_out[name] = "an ID"
        elif _is_a_date(values, name):
            left_out[name] = "a date"
        elif _is_row_number(values, name):
            row_numbers.append(name)
        elif why := _why_useless(read := read_input(values, values.find(name)), rows):
            left_out[name] = why
        else:
            reads.append(read)
    return reads, left_out | dict.fromkeys(row_numbers, "row number")


def repeating_ids(values: Values, names: Sequence[str], rows: np.ndarray) -> dict[str, np.ndarray]:
    """For each ID that some of the rows share, a label for each row. A row without an ID has a label of its own."""
    found = {}
    for name in names:
        if is_id(values, name):
            codes = group_labels(values, name)[rows]
            own = -1.0 - np.arange(len(rows))
            distinct, labels = np.unique(np.where(np.isnan(codes), own, codes), return_inverse=True)
            if 1 < len(distinct) < len(rows):
                found[name] = labels
    return found
