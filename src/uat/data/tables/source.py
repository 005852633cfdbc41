"""A table as a target."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np

from uat.data.classes import Classes, how_it_is_fitted
from uat.data.dataset import Column, Conventions, Dataset, Request
from uat.data.shared import SharedArray
from uat.data.tables import splits
from uat.data.tables.table import Table
from uat.errors import InfeasibleError, UatError
from uat.process import as_typed
from uat.settings import MAX_ROWS, DataSettings

BY_VALUES = "values-"
"""How a table's fingerprint starts. Before release 0.3 it was a hash of the file."""
SPLIT_NAMES = "training", "validation", "test"


@dataclass(frozen=True, eq=False)
class TableTarget:
    inputs: tuple[Column, ...]
    outputs: tuple[Column, ...]
    x: SharedArray
    y: SharedArray
    hashes: SharedArray
    """Of each row's inputs."""
    group_hashes: SharedArray
    """(ways of grouping, rows to split): of the values that name each row's group, or 0."""
    labels: SharedArray
    """(2, rows to split): equal for equal inputs, and equal for those or for one group.

    The rows of the user's own test file follow the rows to split in `x` and `y`.
    """
    label_counts: tuple[int, int]
    binary: bool
    fingerprint: str
    account: tuple[str, ...]
    """How the file was read."""
    conventions: Conventions
    ids: tuple[str, ...]
    last_split: SharedArray | None = None
    """The last split that each row may be in, if a model has seen some of them."""
    box: None = None

    def sizes(self, data: DataSettings) -> tuple[int, int, int]:
        if data.split == "group" and not (data.group or self.ids):
            raise UatError("data.split=group needs data.group, the column or columns that say what belongs together.")
        rows, groups = self.labels.array.shape[1], self.label_counts[keeps_groups(data)]
        own_test = len(self.x.array) - rows
        val, test = data.val_fraction, 0.0 if own_test else data.test_fraction
        if val + test >= 1:
            raise InfeasibleError(f"data.val_fraction={val} and data.test_fraction={test} leave no rows to train on.")
        if groups < (needed := 2 + (val > 0) + (test > 0)) or rows * (1 - val - test) < 2:
            kind = "groups" if keeps_groups(data) else "different rows of inputs"
            problem = f"The table has too few rows: {rows} usable, in {groups} {kind}. This split needs {needed}."
            raise InfeasibleError(" ".join([problem, *self._id_notes(data)]))
        sizes = int(rows * (1 - val - test)), int(np.ceil(rows * val)), own_test or int(np.ceil(rows * test))
        if data.split == "ordered":
            for name, split, wanted in zip(SPLIT_NAMES, self._ordered(data), sizes, strict=True):
                if wanted and not len(split):
                    raise InfeasibleError(
                        f"data.split=ordered leaves no {name} rows: they all repeat earlier inputs or groups."
                    )
        return sizes

    def notes(self, data: DataSettings) -> tuple[str, ...]:
        notes = [*self.account, *self._id_notes(data)]
        if data.split == "random" and (data.group or self.ids):
            notes.append("data.split=random does not keep the groups whole; data.split=group does.")
        if data.split == "ordered" and (unused := len(self.x.array) - sum(map(len, self._ordered(data)))):
            notes.append(f"{unused:,} later rows are not used: they repeat the inputs or group of an earlier split.")
        return tuple(notes)

    def _id_notes(self, data: DataSettings) -> list[str]:
        if not (self.ids and data.split == "group"):
            return []
        shared = " or ".join(map(repr, self.ids))
        return [f"Rows with the same {shared} stay in one split. data.group or data.split=random changes that."]

    @functools.cached_property
    def _ordered(self) -> Callable[[DataSettings], splits.Split]:
        """The ordered split, which every trial asks for."""
        return functools.cache(self.split)

    @functools.cached_property
    def float32_hashes(self) -> np.ndarray:
        """Like `hashes`, but the same after the table has been through a spreadsheet or float32."""
        if self.x.array.dtype != np.float64:
            return self.hashes.array
        return splits.row_hashes(self.x.array, np.float32)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("_ordered", "float32_hashes")}

    def draw(self, data: DataSettings) -> Dataset:
        return Dataset(self.x.array, self.y.array, *self.split(data))

    def split(self, data: DataSettings) -> splits.Split:
        groups = self.labels.array[int(keeps_groups(data))]
        own_test = np.arange(len(groups), len(self.x.array))
        fractions = data.val_fraction, 0.0 if len(own_test) else data.test_fraction
        last_split = self.last_split.array if self.last_split else np.full(len(self.x.array), splits.TEST, np.int8)
        if data.split == "ordered":
            train, val, test = splits.in_order(groups, *fractions)
        else:
            seed, strata = data.seed or 0, self._strata(groups)
            train, val, test = splits.at_random(groups, strata, *fractions, seed, last_split[: len(groups)])
        test = own_test if len(own_test) else test
        return train, val[last_split[val] >= splits.VAL], test[last_split[test] == splits.TEST]

    def _strata(self, groups: np.ndarray) -> np.ndarray | None:
        """Each group's class. It counts as of its rarest one, so that a rare class reaches every split."""
        y = self.y.array[: len(groups)]
        if self.outputs[0].one_hot and y.shape[1] > 2:
            rarity = np.argsort(np.argsort(-y.sum(axis=0), kind="stable"))
            strata = np.zeros(groups.max() + 1, np.int64)
            np.maximum.at(strata, groups, rarity[y.argmax(axis=1)])
            return strata
        if not self.binary:
            return None
        first = y[:, 1 if self.outputs[0].one_hot else 0]
        return np.bincount(groups, first == (first.mean() < 0.5)) > 0


def keeps_groups(data: DataSettings) -> bool:
    """In a time series every ID may recur to the end, so an ordered split heeds only a group that the user names."""
    return data.split == "group" or (data.split == "ordered" and bool(data.group))


def open_table(request: Request) -> TableTarget:
    # Arrow is loaded only here: workers receive the arrays.
    import pyarrow

    from uat.data.tables.reading import read_table

    target = request.target
    if not target.path:
        raise UatError("target=table needs target.path, the file, and target.y, its output column.")
    path = as_typed(target.path)
    test_path = as_typed(target.test_path) if target.test_path else None
    table = read_table(path, test_path, request)
    pyarrow.default_memory_pool().release_unused()
    return _as_target(table, request)


def open_bundled(request: Request) -> TableTarget:
    """A real table that comes with scikit-learn, so that studies need no download."""
    import sklearn.datasets

    name = request.target.name
    rescaled_by_default = name == "diabetes"
    found = getattr(sklearn.datasets, f"load_{name}")(**({"scaled": False} if rescaled_by_default else {}))
    inputs = tuple(Column(str(column)) for column in found.feature_names)
    table = Table(inputs, (Column("y"),), found.data, found.target[:, None].astype(float), len(found.data))
    return _as_target(table, request)


def _fingerprint(table: Table) -> str:
    """Of all that was parsed, so that a result is reused only for the same values."""
    shape = table.conventions.shape if table.conventions.are_images else ()
    digest = hashlib.sha256(msgspec.json.encode([table.inputs, table.outputs, table.own_rows, shape]))
    for array in (table.x, table.y, *([] if table.groups is None else [splits.twins(table.groups)])):
        digest.update(np.ascontiguousarray(array).data)
    return BY_VALUES + digest.hexdigest()[:16]


def _as_target(table: Table, request: Request) -> TableTarget:
    if len(table.x) > MAX_ROWS:
        raise UatError(f"The table has {len(table.x):,} rows; the limit is {MAX_ROWS:,}.")
    outputs, y = table.outputs, table.y
    if request.link == "softmax":
        classes = Classes.find(outputs, y[: table.own_rows])
        outputs, y = (classes.column,), classes.encode(y)
    notes = list(table.notes)
    after_outputs = next((place + 1 for place, note in enumerate(notes) if note.startswith("Outputs:")), 0)
    notes[after_outputs:after_outputs] = how_it_is_fitted(outputs, y, request.link)
    hashes = splits.row_hashes(table.x)
    everywhere = splits.twins(hashes)
    twins = everywhere[: table.own_rows]
    if repeats := len(twins) - (twins.max() + 1):
        notes.append(f"{repeats:,} rows repeat the inputs of another; equal inputs never straddle a split.")
    if seen := np.sum(everywhere[table.own_rows :] <= twins.max()):
        notes.append(f"{seen:,} rows of the test file have the same inputs as a row of target.path.")
    labels = np.array([twins, twins if table.groups is None else splits.joined(twins, table.groups)])
    binary = bool(np.all((y == 0) | (y == 1)) and np.ptp(y, axis=0).all()) or request.link == "softmax"
    return TableTarget(
        inputs=table.inputs,
        outputs=outputs,
        x=SharedArray(table.x),
        y=SharedArray(y),
        hashes=SharedArray(hashes),
        group_hashes=SharedArray(np.array(table.group_hashes, np.uint64).reshape(-1, table.own_rows)),
        labels=SharedArray(labels),
        label_counts=tuple((labels.max(axis=1) + 1).tolist()),
        binary=binary,
        fingerprint=_fingerprint(table),
        account=tuple(notes),
        conventions=table.conventions,
        ids=table.ids,
    )
