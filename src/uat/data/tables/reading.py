"""From the user's files to arrays, with an account of what was used."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uat.data import logs
from uat.data.dataset import Column, Request, thinned
from uat.data.tables.cells import read_cells
from uat.data.tables.columns import Read, encode, named_inputs, read_as, read_output, usable_inputs
from uat.data.tables.source import Table
from uat.data.tables.values import Values
from uat.errors import UatError
from uat.settings import TargetSettings, listed


def _open(path: Path, wanted: Sequence[str], target: TargetSettings, empty_lines: bool = True) -> Values:
    values = Values(read_cells(path, wanted, target.sheet, empty_lines), target.decimal, target.missing)
    if values.blank_rows.all():
        raise UatError(f"{path} has a header but no rows.")
    return values


def _complete_rows(values: Values, reads: Sequence[Read], notes: list[str]) -> np.ndarray:
    path, filled = values.cells.path, ~values.blank_rows
    if label := values.last_row_label():
        raise UatError(f"A row at the end of {path} is labelled {label!r}, so it is no measurement. Remove it.")
    gaps = {column.name: gap for column, numbers in reads if (gap := np.isnan(numbers) & filled).any()}
    rows = np.flatnonzero(filled & ~np.logical_or.reduce(list(gaps.values()), initial=False))
    dropped = f"{np.sum(filled) - len(rows):,} dropped for a missing or infinite value"
    dropped += f" ({', '.join(f'{np.sum(gap):,} in {name!r}' for name, gap in gaps.items())})"
    if not len(rows):
        raise UatError(f"{path} has no complete rows: {dropped}.")
    notes.append(f"{path}: {len(rows):,} rows used; {dropped if gaps else 'none dropped'}.")
    for column, numbers in reads:
        low, high = np.quantile(numbers[thinned(rows)], (0.02, 0.98))
        worst = int(rows[np.argmax(np.abs(numbers[rows] - (low + high) / 2))])
        if abs(numbers[worst] - (low + high) / 2) > 30 * (high - low) > 0:
            place, usual = values.cells.place(column.name, worst), f"{low:g} to {high:g}"
            notes.append(f"Check {place}: {numbers[worst]:g} is used, though nearly all others are {usual}.")
    return rows


def _describe(columns: Sequence[Column]) -> str:
    def levels(column: Column) -> str:
        if len(column.levels) == 2:
            return f" (1 for {column.levels[1]!r}, 0 for {column.levels[0]!r})"
        return f" (one-hot, {len(column.levels)} values)" if column.levels else ""

    more = f" and {len(columns) - 60} more" if len(columns) > 60 else ""
    return ", ".join(f"{column.name!r}{levels(column)}" for column in columns[:60]) + more


def read_table(paths: Sequence[Path], request: Request) -> Table:
    target = request.target
    x, y, group = (list(listed(names)) for names in (target.x, target.y, request.group))
    values = _open(paths[0], [*x, *y], target)
    if not y:
        raise UatError(f"Set target.y to the output column. {paths[0]} has {', '.join(map(repr, values.names[:60]))}.")
    x, y, group, log = ([values.find(name) for name in names] for names in (x, y, group, request.log))
    label = group if len(group) == 1 else []  # one column names the group; several describe it, and may be inputs
    if twice := [name for name in x + y if (x + y).count(name) > 1]:
        raise UatError(f"The column {twice[0]!r} is named twice in target.x and target.y.")
    outputs = [read_output(values, name, request.classes) for name in y]
    others = [name for name in values.names if name not in x + y + label]
    inputs, left_out = (
        (named_inputs(values, x), dict.fromkeys(others, "not in target.x")) if x else usable_inputs(values, others, y)
    )
    left_out |= {name: "the group" for name in label if name not in x}
    reasons = ", ".join(f"{name!r} ({why})" for name, why in left_out.items())
    if not inputs:
        raise UatError(f"{paths[0]} has no column to use as an input." + f" Left out: {reasons}." * bool(reasons))
    labels = [(Column(name), values.categories(name)[0]) for name in group]

    notes: list[str] = []
    rows = _complete_rows(values, [*inputs, *outputs, *labels], notes)
    del values  # the text takes more memory than the numbers
    parts = [(encode(inputs, rows), encode(outputs, rows))]
    columns = tuple(column for column, _ in inputs), tuple(column for column, _ in outputs)
    for path in paths[1:]:
        values = _open(path, y, target)
        inputs, outputs = ([read_as(values, column) for column in side] for side in columns)
        test_rows = _complete_rows(values, [*inputs, *outputs], notes)
        parts.append((encode(inputs, test_rows), encode(outputs, test_rows)))
    notes += [f"Inputs: {_describe(columns[0])}.", f"Outputs: {_describe(columns[1])}."]
    notes += [f"Left out: {reasons}. target.x chooses the inputs."] * bool(reasons)
    all_x, all_y = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    groups = encode(labels, rows)
    fitted_in, fitted_out = logs.marked(*columns, log)
    return Table(
        fitted_in, fitted_out, logs.to_logs(all_x, fitted_in), logs.to_logs(all_y, fitted_out), len(rows), groups, notes
    )


def read_inputs(path: Path, columns: Sequence[Column], options: TargetSettings) -> np.ndarray:
    """A fitted model's inputs for every row of a file, in order. A row with a missing value is all NaN."""
    values = _open(path, [column.name for column in columns], options, empty_lines=False)
    reads, filled = [read_as(values, column) for column in columns], np.flatnonzero(~values.blank_rows)
    rows = np.arange(filled[-1] + 1)  # a row of empty cells keeps its place
    x = encode(reads, rows)
    x[np.logical_or.reduce([np.isnan(numbers[rows]) for _, numbers in reads])] = np.nan
    return x
