"""`uat predict TRIAL FILE`"""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from uat.cli.arguments import trial_parser
from uat.data import logs
from uat.data.dataset import Column, chunks, value_names
from uat.data.tables.new_rows import read_inputs
from uat.data.tables.suspects import Range
from uat.errors import UatError
from uat.records.own_data import reading_of
from uat.records.store import read_record
from uat.records.table import to_csv
from uat.settings import TargetSettings

_KEYS = re.compile(r"target\.(sheet|header|rows|decimal|missing)(=?)")
"""Here each is an option."""


def line_number(text: str) -> int:
    return 0 if text.lower() == "false" else int(text)


def pair_of_lines(text: str) -> tuple[int, int]:
    first, last = map(int, text.strip("[]").split(","))
    return first, last


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(float(each) for each in text.strip("[]").split(",") if each.strip())


def _as_columns(y: np.ndarray, outputs: Sequence[Column], are_probabilities: bool) -> dict[str, list[Any]]:
    """A column for each output. Classes get their probabilities first."""
    columns: dict[str, list[Any]] = {}
    if outputs[0].one_hot:
        (output,) = outputs
        for level, values in zip(output.levels, y.T, strict=True):
            columns[f"{output.name} (probability of {level})"] = values.tolist()
        return columns | {output.name: [output.levels[index] for index in y.argmax(axis=1)]}
    for output, values in zip(outputs, y.T, strict=True):
        if are_probabilities or output.levels:
            no, yes = output.levels or ("0", "1")
            columns[f"{output.name} ({'probability' if are_probabilities else 'score'} of {yes})"] = values.tolist()
            columns[output.name] = np.where(values > 0.5, yes, no).tolist()
        else:
            columns[output.name] = values.tolist()
    return columns


def _outside_note(x: np.ndarray, inputs: Sequence[Column], ranges: dict[str, Range]) -> str:
    beyond = {}
    for name, values in zip(value_names(inputs), x.T, strict=True):
        low, high = ranges.get(name, (-np.inf, np.inf))
        rounding = 1e-12 * max(abs(low), abs(high))
        if (rows := (values < low - rounding) | (values > high + rounding)).any():
            beyond[f"{rows.sum():,} in {name!r}, fitted from {low:g} to {high:g}"] = rows
    if not beyond:
        return ""
    count = np.logical_or.reduce(list(beyond.values())).sum()
    where = "; ".join(list(beyond)[:3]) + ("; and others" if len(beyond) > 3 else "")
    return f"{count:,} of {len(x):,} rows lie outside the training range ({where})."


def main(arguments: list[str]) -> int:
    parser = trial_parser("predict", "Write a row of predictions for each row of FILE, in order.")
    parser.add_argument("file", type=Path, metavar="FILE", help="a table with the model's input columns, in any order")
    parser.add_argument("--sheet", help="the sheet of a spreadsheet")
    parser.add_argument("--header", type=line_number, metavar="N", help="the number of the header's line, or false")
    parser.add_argument("--rows", type=pair_of_lines, metavar="[N,N]", help="the table's first and last line")
    parser.add_argument("--decimal", choices=["point", "comma"], help="the decimal mark, where the file is ambiguous")
    parser.add_argument(
        "--missing",
        type=_numbers,
        metavar="[N,N]",
        help="numbers that stand for no value, or [] for none (default: the trial's target.missing)",
    )
    options = parser.parse_args(arguments)
    record = read_record(options.trial)

    from uat.models.fitted import load

    model = load(options.trial, options.trust)
    inputs, _, conventions, training_ranges = reading_of(record)
    missing = record.settings.get("target.missing") if options.missing is None else options.missing
    header = 0 if options.header is None and record.settings.get("target.header") == 0 else options.header
    reading = TargetSettings(
        sheet=options.sheet, header=header, rows=options.rows, decimal=options.decimal, missing=missing
    )
    ranges = dict(training_ranges)
    try:
        x, notes = read_inputs(options.file, inputs, reading, conventions, ranges)
    except UatError as error:
        raise UatError(_KEYS.sub(lambda key: f"--{key[1]}{' ' if key[2] else ''}", str(error))) from None
    complete = ~np.isnan(x).any(axis=1)
    logs.to_logs(x[complete], record.inputs)  # refuses what has no logarithm
    y = np.concatenate([model(part).numpy() for part in chunks(np.nan_to_num(x))])
    columns = _as_columns(y, record.outputs, model.loss.classifies)
    blank = (None,) * len(columns)
    rows = (row if known else blank for row, known in zip(zip(*columns.values(), strict=True), complete, strict=True))
    sys.stdout.buffer.write(to_csv(list(columns), rows))
    for note in notes:
        print(note, file=sys.stderr)
    if note := _outside_note(x, inputs, ranges):
        print(note, file=sys.stderr)
    if not complete.all():
        print(f"{np.sum(~complete):,} rows have a missing input; their predictions are empty.", file=sys.stderr)
    return 0
