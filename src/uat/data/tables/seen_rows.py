"""The rows that a network has been trained or validated on, so that `model.start` never tests on them.

They are among its saved arrays, as hashes of their inputs and of their groups.
"""

import dataclasses
from collections.abc import Mapping

import numpy as np

from uat.data.dataset import Dataset, Source
from uat.data.shared import SharedArray
from uat.data.tables.source import SPLIT_NAMES, TableTarget, keeps_groups
from uat.data.tables.splits import TEST, TRAIN, VAL
from uat.errors import InfeasibleError
from uat.settings import DataSettings

type Arrays = Mapping[str, np.ndarray]

MOST_ROWS = 100_000
"""Each takes 8 bytes in each trial. Those of a larger table are found by reading its file again."""
_NAMES = {TRAIN: "scaling.seen_train", VAL: "scaling.seen_val"}
_IN_FLOAT32 = "scaling.seen_in_float32"
"""Whether the inputs were rounded to that first. They are, unless it would make two rows alike."""


def has_seen_rows(arrays: Arrays) -> bool:
    return _IN_FLOAT32 in arrays


def seen_rows(table: TableTarget, dataset: Dataset, data: DataSettings, before: Arrays) -> dict[str, np.ndarray]:
    """Those of a sample, with any that were seen `before`."""
    if has_seen_rows(before):
        in_float32 = bool(before[_IN_FLOAT32])
    else:
        in_float32 = len(np.unique(table.float32_hashes)) == len(np.unique(table.hashes.array))
    inputs = table.float32_hashes if in_float32 else table.hashes.array
    seen = {_IN_FLOAT32: np.array(in_float32)}
    for name, rows in ((_NAMES[TRAIN], dataset.train), (_NAMES[VAL], dataset.val)):
        groups = table.group_hashes.array[:, rows].ravel() if keeps_groups(data) else inputs[:0]
        seen[name] = np.unique(np.concatenate([inputs[rows], groups[groups != 0], before.get(name, inputs[:0])]))
    return seen


def rows_to_save(source: Source, dataset: Dataset, data: DataSettings, before: Arrays) -> dict[str, np.ndarray]:
    if isinstance(source, TableTarget) and (before or len(dataset.x) <= MOST_ROWS):
        return seen_rows(source, dataset, data, before)
    return {name: before[name] for name in (*_NAMES.values(), _IN_FLOAT32) if name in before}


def excluding_seen(source: Source, arrays: Arrays, data: DataSettings) -> Source:
    """The target for a network with these arrays: no row that it has seen tests it, nor validates it if trained on."""
    if not (isinstance(source, TableTarget) and has_seen_rows(arrays)):
        return source
    last_split = _last_split(source, arrays, data)
    if not (seen := int(np.sum(last_split < TEST))):
        note = "model.start has seen none of these rows. If it has, their values have been rounded or changed since."
        return dataclasses.replace(source, account=(*source.account, note))
    usual = source.split(data)
    if all(np.all(last_split[rows] >= split) for split, rows in enumerate(usual)):
        return source
    note = f"model.start has seen the inputs or the groups of {seen:,} rows. It is tested on none of those."
    restricted = dataclasses.replace(source, last_split=SharedArray(last_split), account=(*source.account, note))
    for name, before, now in zip(SPLIT_NAMES, usual, restricted.split(data), strict=True):
        if len(before) and not len(now):
            raise InfeasibleError(f"The split has no {name} rows: model.start has seen all that could be those.")
    return restricted


def _last_split(table: TableTarget, arrays: Arrays, data: DataSettings) -> np.ndarray:
    """The last of TRAIN, VAL and TEST that each row may be in."""
    inputs = table.float32_hashes if arrays[_IN_FLOAT32] else table.hashes.array
    own_rows = table.labels.array.shape[1]
    last_split = np.full(len(inputs), TEST, np.int8)
    for split in (VAL, TRAIN):
        is_seen = np.isin(inputs, arrays[_NAMES[split]])
        if keeps_groups(data):
            is_seen[:own_rows] |= np.isin(table.group_hashes.array, arrays[_NAMES[split]]).any(axis=0)
        last_split[is_seen] = split
    # Rows that a user's test file shares with the table stay, as in any trial. The table's account counts them.
    last_split[own_rows:][np.isin(inputs[own_rows:], inputs[:own_rows])] = TEST
    return last_split
