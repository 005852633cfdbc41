"""Reading another file in the way that a model's own table was read: a test file, or rows to predict."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from uat.data.dataset import Column, Conventions
from uat.data.tables.cells import Wanted
from uat.data.tables.columns import Read, read_as
from uat.data.tables.formats import read_cells
from uat.data.tables.inputs import InputArray, InputColumns, Inputs
from uat.data.tables.suspects import Range, missing_codes
from uat.data.tables.values import Values
from uat.errors import UatError
from uat.settings import TargetSettings


def open_values(
    path: Path, names: Sequence[str], target: TargetSettings, usual: Conventions | None = None, every_row: bool = False
) -> Values:
    cells = read_cells(path, Wanted(names, target.sheet, target.header, target.rows, every_row))
    values = Values(cells, target.decimal, target.missing or (), usual)
    if values.blank_rows.all():
        raise UatError(f"{path} has a header but no rows.")
    return values


def refuse_codes(values: Values, read: Read, trained_on: Range | None = None) -> None:
    column, numbers = read
    if column.levels or values.cells.format == "arrays":
        return
    if codes := missing_codes(numbers, trained_on):
        place = values.cells.place(column.name, int(np.argmax(numbers == codes[0])))
        listed = ",".join(str(code).removesuffix(".0") for code in codes)
        raise UatError(
            f"{place}: {codes[0]:.12g} looks like a code for a missing value. Set target.missing=[{listed}] to drop "
            "those rows, or target.missing=[] to use them."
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


def _refuse_doubtful_units(values: Values, inputs: Inputs) -> None:
    """Passing over a first row such as `ND,ND` would put every prediction beside the wrong row."""
    numeric = (column.name for column in inputs.columns if not column.levels)
    words = {word for name in numeric for word in values.cells.units.get(name, ())}
    if not words <= set(values.usual.units) and len(words - {"-"}) < 2:
        first, last = values.cells.row_names[0], values.cells.row_names[-1]
        raise UatError(
            f"{values.cells.path} has {max(words)!r} right below its header, which may be a unit or a missing value. "
            f"Empty that line's cells to keep it as a row, or set target.rows=[{first},{last}] to pass over it."
        )


def inputs_like(values: Values, names: Sequence[str], known: Sequence[Column]) -> Inputs:
    """The columns with these names, as a model's `known` inputs."""
    images = [name for name, array in values.cells.arrays.items() if array.ndim > 2]
    if values.usual.are_images and len(images) == 1:  # whatever its name
        names = values.cells.columns_of(images[0])
    if not any(column.levels for column in known) and (array := InputArray.named(values, names)):
        own_shape = values.usual.shape
        if len(array.shape) > 1 and len(own_shape) > 1 and array.shape != own_shape:
            raise UatError(f"{values.cells.path}: {array.name!r} has rows of shape {array.shape}, not {own_shape}.")
        return array
    names = [values.find(name) for name in names]
    declare_types(values, names, known)
    return InputColumns([read_as(values, name, column) for name, column in zip(names, known, strict=True)])


def declare_types(values: Values, names: Sequence[str], known: Sequence[Column]) -> None:
    """Say which columns are text before any is parsed, since only the others tell the decimal mark."""
    for name, column in zip(names, known, strict=True):
        (values.as_text if column.levels else values.as_numbers).add(name)


def check_against(
    values: Values, reads: Sequence[Read], known: Sequence[Column], ranges: Mapping[str, Range], check_codes: bool
) -> None:
    """`ranges` are those of the numeric columns in training."""
    for read, column in zip(reads, known, strict=False):
        if trained_on := ranges.get(column.name):
            if check_codes:
                refuse_codes(values, read, trained_on)
            if values.usual.percent_as_fraction:
                _refuse_other_scale(values, read, column.name in values.usual.percent, trained_on)


def read_inputs(
    path: Path,
    known: Sequence[Column],
    options: TargetSettings,
    usual: Conventions | None = None,
    ranges: Mapping[str, Range] | None = None,
) -> tuple[np.ndarray, list[str]]:
    """A fitted model's inputs for every row of a file, in order, and notes on how it was read.

    A row with a missing value is all NaN, and so is a row of empty cells, which keeps its place.
    """
    names = [column.name for column in known]
    values = open_values(path, names, options, usual, every_row=True)
    inputs = inputs_like(values, names, known)
    _refuse_doubtful_units(values, inputs)
    check_against(values, inputs.reads, known, ranges or {}, check_codes=options.missing is None)
    x = inputs.encode(np.arange(len(values.blank_rows))).astype(np.float64, copy=False)
    x[functools.reduce(np.logical_or, inputs.gaps().values())] = np.nan
    return x, values.account(inputs.columns)
