"""results.csv: one row for each trial in a folder."""

import csv
import io
import itertools
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import filelock
import msgspec

from uat.records.outputs import OutputFolder
from uat.records.record import Record
from uat.records.store import read_records

RESULTS = "results.csv"
COLUMNS = (
    *("trial", "status", "target", "model", "activation", "depth", "width", "params", "optim", "lr", "seed"),
    *("train_rmse", "val_rmse", "test_rmse", "test_max_error", "steps", "seconds"),
)
SETTING_COLUMNS = {
    "target.name": "target",
    "model.name": "model",
    "optim.name": "optim",
    "optim.lr": "lr",
    "seed": "seed",
}

_WORKED_OUT = ("optim.weight_decay", "data.n_train", "train.batch_size")
TEXT_RESULTS = ("activation", "ended", "reason")
_ERRORS = ("rmse", "max_error", "relative_error", "max_relative_error")
_CLASS_SCORES = ("accuracy", "balanced_accuracy", "log_loss")
_OTHER_NUMBERS = (
    *("params", "trained_params", "depth", "width", "degree", "grid", "knots", "trees", "leaves", "condition_number"),
    *("test_clean_rmse", "test_beyond_rmse", "test_majority_rmse", "test_majority_accuracy"),
    *("steps", "best_step", "seconds", "flop", "gradient_fade", "dead_units", "excess"),
    *("pieces", "max_pieces", "limit_rmse"),
)

type Row = dict[str, Any]


def numeric_results(outputs: Iterable[str]) -> list[str]:
    """Every column of numbers that a trial with these outputs may have."""
    scores = [*_ERRORS, *_CLASS_SCORES, *(f"{error}_{output}" for output in outputs for error in _ERRORS)]
    return [*(f"{split}_{score}" for split in ("test", "val", "train") for score in scores), *_OTHER_NUMBERS]


def cell(value: Any) -> Any:
    """Lists are shown as they are typed in an override."""
    return msgspec.json.encode(value).decode() if isinstance(value, list | tuple | dict) else value


def _kind(record: Record) -> tuple[str, ...]:
    """The same keys apply to trials of one kind."""
    return tuple(record.settings.get(f"{group}.name", "") for group in ("target", "model", "optim"))


def swept_keys(records: Sequence[Record]) -> list[str]:
    """The keys that a command swept, and those that differ from one command in the folder to another."""
    swept = dict.fromkeys(key for record in records for key in record.swept)
    first: dict[tuple[str, ...], dict[str, Any]] = {}
    seen: dict[str, Any] = {}
    for record in records:
        settings = record.settings
        peer = first.setdefault(_kind(record), settings)
        for key, value in settings.items():
            if seen.setdefault(key, value) != value and peer.get(key) != value:
                swept[key] = None
        swept |= dict.fromkeys(sorted(peer.keys() ^ settings.keys()))
    if all(record.settings.get("data.seed") in (None, record.settings["seed"]) for record in records):
        swept.pop("data.seed", None)
    return [key for key in swept if not key.endswith(".name") and key != "seed"]


def rows(records: Sequence[Record]) -> list[Row]:
    """One flat row for each record, all with the same keys."""
    swept = swept_keys(records)
    chosen = [key for record in records for key in record.tuned if key not in SETTING_COLUMNS]
    worked_out = [key for key in _WORKED_OUT if any(key in record.settings for record in records)]
    shown = list(dict.fromkeys([*swept, *chosen, *worked_out]))
    switched_on = {(_kind(record), key) for record in records for key in shown if record.settings.get(key) is True}
    blank = dict.fromkeys([*COLUMNS, *shown, *(key for record in records for key in record.results), "reason"])
    table = []
    for record in records:
        switched_off = {key: False for key in shown if (_kind(record), key) in switched_on}  # a record leaves them out
        settings = switched_off | record.values
        row = blank | {"trial": record.trial, "status": record.status, "reason": record.reason or None}
        row |= {key: cell(settings.get(f"model.{key}")) for key in ("activation", "depth", "width")}
        row |= {column: settings.get(key) for key, column in SETTING_COLUMNS.items()}
        table.append(row | {key: cell(settings.get(key)) for key in shown} | record.results)
    order = "target", "model", "params", "optim", *swept, "seed"
    table.sort(
        key=lambda row: [
            (0, row[key], "") if isinstance(row[key], int | float) else (1, 0, row[key] or "") for key in order
        ]
    )
    return table


def as_text(value: Any) -> Any:
    """Keep a spreadsheet from reading text as a formula."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky and not re.fullmatch(r"[-+][0-9.]+", value) else value


def to_csv(header: Sequence[str], lines: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(map(as_text, line) for line in itertools.chain([header], lines))
    return text.getvalue().encode()


def write_results(folder: Path) -> list[Record]:
    """Rebuild results.csv from the records in the folder, and return them."""
    with filelock.FileLock(folder / ".results.lock"):
        records, damaged = read_records(folder)
        for message in damaged:
            print(f"{message} It is left out of {RESULTS}.", file=sys.stderr)
        table = rows(records)
        header = list(table[0]) if table else COLUMNS
        OutputFolder(folder).write({RESULTS: to_csv(header, map(dict.values, table))})
    return records
