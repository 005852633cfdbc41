"""Picking out the records that a study's finding or figure is about."""

import collections
import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from uat.records.record import Record
from uat.records.study import Where
from uat.records.table import SETTING_COLUMNS, cell
from uat.report.groups import Repeat, best_by_repeat, is_problem, natural, repeat_of
from uat.settings import AUTO, KEY_TYPES

_KEYS = {column: key for key, column in SETTING_COLUMNS.items()}


def key_of(name: str) -> str:
    """The setting behind a column of results.csv."""
    return _KEYS.get(name, name)


def value_of(record: Record, key: str) -> Any:
    """A setting or a result, by its name in results.csv."""
    if key in ("trial", "status", "reason"):
        return getattr(record, key)
    unset = False if KEY_TYPES.get(key) is bool else record.results.get(key)
    return cell(record.values.get(key_of(key), unset))


def _same(found: Any, wanted: Any) -> bool:
    if isinstance(found, int | float) and isinstance(wanted, str):  # as YAML 1.1 reads 1e-3
        with contextlib.suppress(ValueError):
            return found == float(wanted)
    return found == wanted or (found is None and wanted is False)


def matching(records: Sequence[Record], where: Where) -> list[Record]:
    def matches(record: Record, key: str, wanted: Any) -> bool:
        found = AUTO if wanted == AUTO and key_of(key) in record.automatic else value_of(record, key)
        return any(_same(found, each) for each in (wanted if isinstance(wanted, list) else [wanted]))

    return [
        each for each in records if each.status != "skipped" and all(matches(each, *pair) for pair in where.items())
    ]


def split(records: Sequence[Record], keys: Sequence[str]) -> dict[str, list[Record]]:
    """By a label of their values of the keys."""
    groups: dict[str, list[Record]] = {}
    for record in records:
        found = ((key.rpartition(".")[2], value_of(record, key)) for key in keys)
        words = (
            name if each is True else each if isinstance(each, str) else f"{name} {each:g}"
            for name, each in found
            if each not in (None, "none") and each is not False
        )
        groups.setdefault(", ".join(words), []).append(record)
    return dict(sorted(groups.items(), key=lambda item: natural(item[0])))


def by_size(records: Sequence[Record], key: str) -> dict[float, list[Record]]:
    sizes: dict[float, list[Record]] = {}
    for record in records:
        if isinstance(size := value_of(record, key), int | float):
            sizes.setdefault(size, []).append(record)
    return dict(sorted(sizes.items()))


def apart(records: Sequence[Record], named: Sequence[str]) -> list[str]:
    """The settings of the problem that still differ among records that agree in the named keys."""
    found = set()
    for group in split(records, named).values():
        for key in {key for record in group for key in record.settings if is_problem(key)}:
            if len({AUTO if key in each.automatic else cell(each.settings.get(key)) for each in group}) > 1:
                found.add(key)
    return sorted(found)


def best(records: Sequence[Record], column: str) -> dict[Repeat, Record]:
    """Each seed's best record on validation, to show that column of. With several and no such rows, a seed has none."""
    by = "val_error_rate" if "accuracy" in column else "val_log_loss" if "log_loss" in column else "val_rmse"
    tried = collections.Counter(repeat_of(record) for record in records)
    chosen = best_by_repeat(records, by)
    return {
        seed: record
        for seed, record in chosen.items()
        if tried[seed] == 1 or record.status != "ok" or "val_rmse" in record.results
    }


def values(records: Sequence[Record], column: str) -> np.ndarray:
    """One for each seed. The column may also be a setting, such as the rate that was chosen."""
    found = (value_of(record, column) for record in best(records, column).values())
    return np.array([each if isinstance(each, int | float) else np.inf for each in found] or [np.nan], float)
