"""`uat predict TRIAL FILE`"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from uat.cli.arguments import trial_parser
from uat.data import logs
from uat.data.dataset import chunks
from uat.data.tables.reading import read_inputs
from uat.records.store import read_record
from uat.records.table import to_csv
from uat.settings import TargetSettings


def main(arguments: list[str]) -> int:
    parser = trial_parser("predict", "Write a row of predictions for each row of FILE, in order.")
    parser.add_argument("file", type=Path, metavar="FILE", help="a table with the model's input columns, in any order")
    parser.add_argument("--sheet", help="the sheet of a spreadsheet")
    parser.add_argument("--decimal", choices=["point", "comma"], help="the decimal mark, where the file is ambiguous")
    options = parser.parse_args(arguments)
    record = read_record(options.trial)

    from uat.models.fitted import load

    model = load(options.trial, options.trust)
    reading = TargetSettings(
        sheet=options.sheet, decimal=options.decimal, missing=record.settings.get("target.missing", ())
    )
    x = read_inputs(options.file, record.inputs, reading)
    complete = ~np.isnan(x).any(axis=1)
    logs.to_logs(x[complete], record.inputs)  # refuses what has no logarithm
    y = np.concatenate([model(part).numpy() for part in chunks(np.nan_to_num(x))])
    columns: dict[str, Any] = {}
    for output, values in zip(record.outputs, y.T, strict=True):
        if model.logistic or output.levels:
            levels = output.levels or ("0", "1")
            columns[f"{output.name} ({'probability' if model.logistic else 'score'} of {levels[1]})"] = values.tolist()
            columns[output.name] = np.where(values > 0.5, levels[1], levels[0]).tolist()
        else:
            columns[output.name] = values.tolist()
    blank = (None,) * len(columns)
    rows = (row if known else blank for row, known in zip(zip(*columns.values(), strict=True), complete, strict=True))
    sys.stdout.buffer.write(to_csv(list(columns), rows))
    if not complete.all():
        print(f"{np.sum(~complete):,} rows have a missing input; their predictions are empty.", file=sys.stderr)
    return 0
