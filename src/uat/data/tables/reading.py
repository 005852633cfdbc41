"""From the user's files to arrays, with an account of what was used."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uat.data import logs
from uat.data.dataset import Column, Request
from uat.data.tables import release_0_1, splits
from uat.data.tables.columns import Read, encode, keys_of, read_named_input, read_output
from uat.data.tables.inputs import counts_the_rows, repeating_ids, usable_inputs
from uat.data.tables.new_rows import open_values, read_like, refuse_codes
from uat.data.tables.suspects import outlier
from uat.data.tables.table import Table
from uat.data.tables.values import NOT_APPLICABLE_LEVELS, Values
from uat.errors import UatError
from uat.settings import listed

_MOST_DESCRIBED = 60


def read_table(path: Path, test_path: Path | None, request: Request) -> Table:
    target = request.target
    values = open_values(path, [*listed(target.x), *listed(target.y)], target)
    if not target.y:
        names = ", ".join(map(repr, values.names[:_MOST_DESCRIBED]))
        raise UatError(f"Set target.y to the output column. {path} has {names}.")
    x, y, group, log = (
        [values.find(name) for name in listed(each)] for each in (target.x, target.y, request.group, request.log)
    )
    dropped = [values.find(name, needed=False) for name in listed(target.drop)]
    text = [values.find(name) for name in listed(target.text)]
    for name in (named := x + y + dropped):
        if named.count(name) > 1:
            raise UatError(f"The column {name!r} is named twice in target.x, target.y and target.drop.")
    values.as_text = {*text, *dropped}  # so that these say nothing of the decimal mark

    outputs = [read_output(values, name, request.link) for name in y]
    group_label = group if len(group) == 1 else []  # one column names the group; several describe it, and may be inputs
    others = [name for name in values.names if name not in x + y + group_label + dropped]
    if x:
        inputs, left_out = [read_named_input(values, name) for name in x], dict.fromkeys(others, "not in target.x")
    else:
        inputs, left_out = usable_inputs(values, others, y)
    left_out |= {name: "the group" for name in group_label if name not in x}
    left_out |= values.cells.unreadable | dict.fromkeys(dropped, "in target.drop")
    reasons = ", ".join(f"{name!r} ({why})" for name, why in left_out.items())
    left_out_note = [f"Left out: {reasons}. target.x chooses the inputs."] if reasons else []
    if not inputs:
        raise UatError(" ".join([f"{path} has no column to use as an input.", *left_out_note]))
    if target.missing is None:
        for read in (*inputs, *outputs):
            refuse_codes(values, read)

    labels = [(Column(name), values.categories(name, NOT_APPLICABLE_LEVELS)[0]) for name in group]
    rows, notes = _complete_rows(values, [*inputs, *outputs], labels)
    used = {column.name for column, _ in (*inputs, *outputs)}
    conventions = values.conventions()
    values.as_text -= set(dropped)
    ids = {} if group else repeating_ids(values, [name for name in values.names if name not in used], rows)
    as_in_0_1 = release_0_1.same_values(values, [*inputs, *outputs])
    as_in_0_1 &= bool(x) or release_0_1.same_inputs(values, others, y, inputs)
    del values  # the text takes more memory than the numbers

    input_columns, output_columns = ([column for column, _ in side] for side in (inputs, outputs))
    all_x, all_y = encode(inputs, rows), encode(outputs, rows)
    if test_path:
        ranges = {each.name: (seen[rows].min(), seen[rows].max()) for each, seen in inputs + outputs if not each.levels}
        test = open_values(test_path, [column.name for column in input_columns + output_columns], target, conventions)
        test.as_text = {test.find(column.name) for column in input_columns if column.levels}
        reads = read_like(test, input_columns + output_columns, conventions, ranges, target.missing is None)
        test_rows, test_notes = _complete_rows(test, reads, [])
        all_x = np.concatenate([all_x, encode(reads[: len(inputs)], test_rows)])
        all_y = np.concatenate([all_y, encode(reads[len(inputs) :], test_rows)])
        notes += test_notes
        as_in_0_1 &= release_0_1.same_values(test, reads) and not test.borrowed_a_comma

    notes += [f"Inputs: {_describe(input_columns, conventions.percent)}."]
    notes += [f"Outputs: {_describe(output_columns, conventions.percent)}.", *left_out_note]
    for column, numbers in inputs if not x and len(inputs) > 1 else ():
        if not column.levels and counts_the_rows(numbers[rows]):
            notes.append(f"{column.name!r} counts the rows. If it only numbers them, leave it out with target.drop.")
    groups = None
    if group:
        groups = splits.twins(encode(labels, rows))
    elif ids:
        groups = functools.reduce(splits.joined, ids.values())
    fitted_inputs, fitted_outputs = logs.marked(input_columns, output_columns, log)
    return Table(
        inputs=fitted_inputs,
        outputs=fitted_outputs,
        x=logs.to_logs(all_x, fitted_inputs),
        y=logs.to_logs(all_y, fitted_outputs),
        own_rows=len(rows),
        groups=groups,
        ids=tuple(ids),
        notes=notes,
        conventions=conventions,
        known_by_its_file=as_in_0_1,
    )


def _complete_rows(values: Values, reads: Sequence[Read], labels: Sequence[Read]) -> tuple[np.ndarray, list[str]]:
    """The rows with no missing value, and the account of the file's lines."""
    path, filled = values.cells.path, ~values.blank_rows
    gaps = {column.name: gap for column, numbers in (*reads, *labels) if (gap := np.isnan(numbers) & filled).any()}
    rows = np.flatnonzero(filled & ~np.logical_or.reduce(list(gaps.values()), initial=False))
    where = ", ".join(f"{np.sum(gap):,} in {name!r}" for name, gap in gaps.items())
    dropped = f"{np.sum(filled) - len(rows):,} dropped for a missing or infinite value ({where})"
    if not len(rows):
        raise UatError(f"{path} has no complete rows: {dropped}.")
    notes = [f"{path}: {len(rows):,} rows used; {dropped if gaps else 'none dropped'}."]
    if values.cells.passed_over:
        notes.append(f"Passed over in {path}: {values.cells.passed_over}.")
    for column, numbers in reads:
        if not column.levels and (found := outlier(numbers, rows)):
            row, (low, high) = found
            place = values.cells.place(column.name, row)
            notes.append(f"Check {place}: {numbers[row]:g} is used, though nearly all others are {low:g} to {high:g}.")
    return rows, notes


def _describe(columns: Sequence[Column], percent: Sequence[str]) -> str:
    def remark(column: Column) -> str:
        if len(column.levels) == 2:
            return f" (1 for {column.levels[1]!r}, 0 for {column.levels[0]!r})"
        if column.levels:
            among_them = ", NA among them" if NOT_APPLICABLE_LEVELS.intersection(keys_of(column.levels)) else ""
            return f" (one-hot, {len(column.levels)} values{among_them})"
        return " (12% is 0.12)" if column.name in percent else ""

    more = f" and {len(columns) - _MOST_DESCRIBED} more" if len(columns) > _MOST_DESCRIBED else ""
    return ", ".join(f"{column.name!r}{remark(column)}" for column in columns[:_MOST_DESCRIBED]) + more
