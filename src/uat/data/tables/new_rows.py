"""Reading another file in the way that a model's own table was read: a test file, or rows to predict."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from uat.data.dataset import Column, Conventions
from uat.data.tables.columns import Read, encode, read_as
from uat.data.tables.formats import read_cells
from uat.data.tables.suspects import Range, missing_codes
from uat.data.tables.values import Values
from uat.errors import UatError
from uat.settings import TargetSettings


def open_values(
    path: Path, wanted: Sequence[str], target: TargetSettings, usual: Conventions | None = None, keep_gaps: bool = False
) -> Values:
    values = Values(read_cells(path, wanted, target.sheet, keep_gaps), target.decimal, target.missing or (), usual)
    if values.blank_rows.all():
        raise UatError(f"{path} has a header but no rows.")
    if found := values.summary_row():
        name, row = found
        label, place = values.cells.columns[name][row].as_py(), values.cells.place(name, row)
        raise UatError(f"{place}: this row at the end is labelled {label!r}, so it is no measurement. Remove it.")
    return values


def refuse_codes(values: Values, read: Read, trained_on: Range | None = None) -> None:
    column, numbers = read
    if codes := [] if column.levels else missing_codes(numbers, trained_on):
        place = values.cells.place(column.name, int(np.argmax(numbers == codes[0])))
        listed = ",".join(f"{code:.12g}" for code in codes)
        raise UatError(
            f"{place}: {codes[0]:.12g} looks like a code for a missing value. Set target.missing=[{listed}] to drop "
            "those rows, or target.missing=[] to use them (--missing for uat predict)."
        )


def _refuse_other_scale(values: Values, read: Read, had_sign: bool, trained_on: Range) -> None:
    """Where only one of the two files has per cent signs, 12 and 12% may be meant as the same."""
    (column, numbers), (low, high) = read, trained_on
    if had_sign == (column.name in values.percent):
        return
    meant = numbers / 100 if had_sign else numbers * 100
    fits, would_fit = ((low <= each) & (each <= high) for each in (numbers, meant))
    if would_fit.sum() > fits.sum():
        place = values.cells.place(column.name, int(np.argmax(would_fit & ~fits)))
        raise UatError(
            f"{place}: the model was fitted to {low:g} to {high:g}, and this is 100 times "
            f"{'larger' if had_sign else 'smaller'}. 12% is read as 0.12, so "
            f"{'add' if had_sign else 'remove'} the per cent signs, as in the model's own table."
        )


def _refuse_doubtful_units(values: Values, columns: Sequence[Column], usual: Conventions) -> None:
    """Passing over a first row such as `ND,ND` would put every prediction beside the wrong row."""
    numeric = (values.find(column.name) for column in columns if not column.levels)
    words = {word for name in numeric for word in values.cells.units.get(name, ())}
    if not words <= set(usual.units) and len(words - {"-"}) < 2:
        raise UatError(
            f"{values.cells.path} has {max(words)!r} right below its header, which may be a unit or a missing value. "
            "Remove that line, or empty its cells to keep it as a row."
        )


def read_like(
    values: Values, columns: Sequence[Column], usual: Conventions, ranges: Mapping[str, Range], check_codes: bool
) -> list[Read]:
    """`ranges` are those of the numeric columns in training."""
    reads = [read_as(values, column) for column in columns]
    for column, read in zip(columns, reads, strict=True):
        if trained_on := ranges.get(column.name):
            if check_codes:
                refuse_codes(values, read, trained_on)
            if usual.percent_as_fraction:
                _refuse_other_scale(values, read, column.name in usual.percent, trained_on)
    return reads


def read_inputs(
    path: Path,
    columns: Sequence[Column],
    options: TargetSettings,
    usual: Conventions = Conventions(),  # noqa: B008 (frozen)
    ranges: Mapping[str, Range] | None = None,
) -> tuple[np.ndarray, str]:
    """A fitted model's inputs for every row of a file, in order, and what else the file holds.

    A row with a missing value is all NaN, and so is a row of empty cells, which keeps its place.
    """
    values = open_values(path, [column.name for column in columns], options, usual, keep_gaps=True)
    _refuse_doubtful_units(values, columns, usual)
    values.as_text = {values.find(column.name) for column in columns if column.levels}
    reads = read_like(values, columns, usual, ranges or {}, check_codes=options.missing is None)
    x = encode(reads, np.arange(len(values.blank_rows)))
    x[np.logical_or.reduce([np.isnan(numbers) for _, numbers in reads])] = np.nan
    return x, values.cells.passed_over
