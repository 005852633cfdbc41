"""From the user's files to arrays, with an account of what was used."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from uat.data import logs
from uat.data.dataset import FAR_FROM_THE_REST, Column, Conventions, Request
from uat.data.tables import splits
from uat.data.tables.columns import Read, encode, group_hashes, group_labels, read_as, without_unused_levels
from uat.data.tables.inputs import InputArray, InputColumns, Inputs
from uat.data.tables.levels import is_not_applicable
from uat.data.tables.new_rows import check_against, declare_types, inputs_like, open_values, refuse_codes
from uat.data.tables.roles import roles_of
from uat.data.tables.suspects import Range, outlier, sum_of_others
from uat.data.tables.table import Table
from uat.data.tables.usable import counts_the_rows, repeating_ids
from uat.data.tables.values import Values
from uat.errors import UatError
from uat.settings import TargetSettings, listed

_MOST_DESCRIBED = 60


def read_table(path: Path, test_path: Path | None, request: Request) -> Table:
    target, like = request.target, request.like
    values = open_values(path, [*listed(target.x), *listed(target.y)], target, like.conventions if like else None)
    if not target.y:
        names = ", ".join(map(repr, values.names[:_MOST_DESCRIBED]))
        raise UatError(f"Set target.y to the output column. {path} has {names}.")
    inputs, outputs, left_out = roles_of(values, request)
    if target.missing is None:
        for read in (*inputs.reads, *outputs):
            refuse_codes(values, read)
    if values.cells.is_written and not target.rows:
        _refuse_sums(values, [*inputs.reads, *outputs])

    group_names, log_names = values.find_all(listed(request.group)), values.find_all(request.log)
    labels = [(Column(name), group_labels(values, name)) for name in group_names]
    rows, notes = _complete_rows(values, inputs, outputs, labels)
    if isinstance(inputs, InputColumns) and not like:
        inputs = InputColumns([without_unused_levels(read, rows) for read in inputs.reads])
    output_columns = [column for column, _ in outputs]
    conventions = msgspec.structs.replace(values.conventions(), shape=inputs.shape or values.usual.shape)
    used = {column.name for column in (*inputs.columns, *output_columns)}
    ids = {} if labels else repeating_ids(values, [name for name in values.names if name not in used], rows)
    group_keys = [group_hashes(values, name)[rows] for name in group_names or ids]
    del values  # the text takes more memory than the numbers

    x, y = inputs.encode(rows), encode(outputs, rows)
    if test_path:
        numeric = [(column.name, numbers[rows]) for column, numbers in (*inputs.reads, *outputs) if not column.levels]
        ranges = {name: (seen.min(), seen.max()) for name, seen in numeric}
        test_x, test_y, test_notes = _test_rows(test_path, target, inputs.columns, output_columns, conventions, ranges)
        x, y, notes = np.concatenate([x, test_x]), np.concatenate([y, test_y]), notes + test_notes

    notes += [f"Inputs: {_describe_inputs(inputs, conventions.percent)}."]
    notes += [f"Outputs: {_describe(output_columns, conventions.percent)}.", *left_out]
    for column, numbers in inputs.reads if not target.x and len(inputs.reads) > 1 else ():
        if not column.levels and counts_the_rows(numbers[rows]):
            notes.append(f"{column.name!r} counts the rows. If it only numbers them, leave it out with target.drop.")
    groups = None
    if labels:
        groups = splits.twins(splits.row_hashes(encode(labels, rows)))
    elif ids:
        groups = functools.reduce(splits.joined, ids.values())
    fitted_inputs, fitted_outputs = logs.marked(inputs.columns, output_columns, log_names)
    return Table(
        inputs=fitted_inputs,
        outputs=fitted_outputs,
        x=logs.to_logs(x, fitted_inputs),
        y=logs.to_logs(y, fitted_outputs),
        own_rows=len(rows),
        groups=groups,
        group_hashes=[np.sum(group_keys, axis=0)] if group_names else group_keys,
        ids=tuple(ids),
        notes=notes,
        conventions=conventions,
    )


def _refuse_sums(values: Values, reads: Sequence[Read]) -> None:
    numeric = [(column, numbers) for column, numbers in reads if not column.levels]
    if (row := sum_of_others([numbers for _, numbers in numeric])) is not None:
        lines = values.cells.row_names
        raise UatError(
            f"{values.cells.place(numeric[0][0].name, row)}: each number in this row is the sum of others. Start such "
            f"lines with '# ', or leave them outside target.rows. target.rows=[{lines[0]},{lines[-1]}] uses them all."
        )


def _test_rows(
    path: Path,
    target: TargetSettings,
    known_inputs: Sequence[Column],
    known_outputs: Sequence[Column],
    usual: Conventions,
    ranges: dict[str, Range],
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The numbers of lines are those of `target.path`, but a test file has no header either if that has none."""
    input_names, output_names = ([column.name for column in side] for side in (known_inputs, known_outputs))
    without_lines = dataclasses.replace(target, header=0 if target.header == 0 else None, rows=None)
    try:
        values = open_values(path, input_names + output_names, without_lines, usual)
        output_names = values.find_all(output_names)
        declare_types(values, output_names, known_outputs)
        inputs = inputs_like(values, input_names, known_inputs)
        outputs = [read_as(values, name, known) for name, known in zip(output_names, known_outputs, strict=True)]
    except UatError as error:
        if "target.rows" not in str(error) and "target.header" not in str(error):
            raise
        raise UatError(f"{error} But those lines count in target.path alone, so edit this test file.") from None
    check_against(values, inputs.reads, known_inputs, ranges, check_codes=target.missing is None)
    check_against(values, outputs, known_outputs, ranges, check_codes=target.missing is None)
    rows, notes = _complete_rows(values, inputs, outputs, [])
    return inputs.encode(rows), encode(outputs, rows), notes


def _complete_rows(
    values: Values, inputs: Inputs, outputs: Sequence[Read], labels: Sequence[Read]
) -> tuple[np.ndarray, list[str]]:
    """The rows with no missing value, and the account of the file's lines."""
    path, filled = values.cells.path, ~values.blank_rows
    gaps = inputs.gaps() | InputColumns([*outputs, *labels]).gaps()
    gaps = {name: gap & filled for name, gap in gaps.items() if (gap & filled).any()}
    rows = np.flatnonzero(filled & ~np.logical_or.reduce(list(gaps.values()), initial=False))
    where = ", ".join(f"{np.sum(gap):,} in {name!r}" for name, gap in gaps.items())
    dropped = f"{np.sum(filled) - len(rows):,} dropped for a missing or infinite value ({where})"
    if not len(rows):
        raise UatError(f"{path} has no complete rows: {dropped}.")
    notes = [f"{path}: {len(rows):,} rows used; {dropped if gaps else 'none dropped'}."]
    notes += values.account([*inputs.columns, *(column for column, _ in outputs)])
    for column, numbers in (*inputs.reads, *outputs):
        if not column.levels and (found := outlier(numbers, rows)):
            row, (low, high) = found
            place = values.cells.place(column.name, row)
            notes.append(f"Check {place}: {numbers[row]:g} {FAR_FROM_THE_REST} {low:g} to {high:g}.")
    return rows, notes


def _describe_inputs(inputs: Inputs, percent: Sequence[str]) -> str:
    if not isinstance(inputs, InputArray):
        return _describe(inputs.columns, percent)
    scaling = ", which share one scale, as pixels do" if len(inputs.shape) > 1 else ""
    return f"the array {inputs.name!r}, with {' x '.join(map(str, inputs.shape))} values a row{scaling}"


def _describe(columns: Sequence[Column], percent: Sequence[str]) -> str:
    def remark(column: Column) -> str:
        if len(column.levels) == 2:
            return f" (1 for {column.levels[1]!r}, 0 for {column.levels[0]!r})"
        if column.levels:
            among_them = ", NA among them" if any(map(is_not_applicable, column.levels)) else ""
            return f" (one-hot, {len(column.levels)} values{among_them})"
        return " (12% is 0.12)" if column.name in percent else ""

    more = f" and {len(columns) - _MOST_DESCRIBED} more" if len(columns) > _MOST_DESCRIBED else ""
    return ", ".join(f"{column.name!r}{remark(column)}" for column in columns[:_MOST_DESCRIBED]) + more
