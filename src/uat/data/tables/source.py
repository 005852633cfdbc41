"""A table as a target."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uat.data.dataset import Column, Dataset, Request
from uat.data.shared import SharedArray
from uat.data.tables import splits
from uat.errors import InfeasibleError, UatError
from uat.settings import MAX_ROWS, DataSettings


@dataclass(frozen=True)
class Table:
    inputs: tuple[Column, ...]
    outputs: tuple[Column, ...]
    x: np.ndarray
    y: np.ndarray
    own_rows: int
    """How many rows come from the first file; the rest are from the test file."""
    groups: np.ndarray
    """(own_rows, columns of `data.group`)"""
    notes: list[str]


@dataclass(frozen=True, eq=False)
class TableTarget:
    inputs: tuple[Column, ...]
    outputs: tuple[Column, ...]
    x: SharedArray
    y: SharedArray
    labels: SharedArray
    """(2, rows to split): equal for equal inputs, and equal for those or for one `data.group`.

    The rows of the user's own test file follow the rows to split in `x` and `y`.
    """
    label_counts: tuple[int, int]
    binary: bool
    fingerprint: str
    account: tuple[str, ...]
    """How the file was read."""
    box: None = None

    def sizes(self, data: DataSettings) -> tuple[int, int, int]:
        if data.split == "group" and not data.group:
            raise UatError("data.split=group needs data.group, the column or columns that say what belongs together.")
        rows, groups = self.labels.array.shape[1], self.label_counts[data.split != "random"]
        own_test = len(self.x.array) - rows
        val, test = data.val_fraction, 0.0 if own_test else data.test_fraction
        if val + test >= 1:
            raise InfeasibleError(f"data.val_fraction={val} and data.test_fraction={test} leave no rows to train on.")
        if groups < (needed := 2 + (val > 0) + (test > 0)) or rows * (1 - val - test) < 2:
            kind = "groups" if data.group else "different rows of inputs"
            raise InfeasibleError(
                f"The table has too few rows: {rows} usable, in {groups} {kind}. This split needs {needed} or more."
            )
        sizes = int(rows * (1 - val - test)), int(np.ceil(rows * val)), own_test or int(np.ceil(rows * test))
        if data.split == "ordered":
            for name, mine, wanted in zip(
                ("training", "validation", "test"), self._ordered(val, data.test_fraction), sizes, strict=True
            ):
                if wanted and not len(mine):
                    raise InfeasibleError(
                        f"data.split=ordered leaves no {name} rows: they all repeat earlier inputs or groups."
                    )
        return sizes

    def notes(self, data: DataSettings) -> tuple[str, ...]:
        if data.split == "random" and data.group:
            return (*self.account, "data.split=random does not keep the groups whole; data.split=group does.")
        if data.split == "ordered" and (
            unused := len(self.x.array) - sum(map(len, self._ordered(data.val_fraction, data.test_fraction)))
        ):
            return (
                *self.account,
                f"{unused:,} later rows are not used: they repeat the inputs or group of an earlier split.",
            )
        return self.account

    @functools.cached_property
    def _ordered(self) -> Callable[[float, float], splits.Split]:
        """The ordered split, which every trial asks for and no seed changes."""
        return functools.cache(
            lambda val, test: self._split(DataSettings(val_fraction=val, test_fraction=test, split="ordered"))
        )

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_ordered"}

    def draw(self, data: DataSettings) -> Dataset:
        return Dataset(self.x.array, self.y.array, *self._split(data))

    def _split(self, data: DataSettings) -> splits.Split:
        groups = self.labels.array[int(data.split != "random")]
        own_test = np.arange(len(groups), len(self.x.array))
        fractions = data.val_fraction, 0.0 if len(own_test) else data.test_fraction
        if data.split == "ordered":
            train, val, test = splits.in_order(groups, *fractions)
        else:
            # A group counts as of the rarer class if any of its rows is, so that class reaches every split.
            first = self.y.array[: len(groups), 0]
            strata = np.bincount(groups, first == (first.mean() < 0.5)) > 0 if self.binary else None
            train, val, test = splits.at_random(groups, strata, *fractions, data.seed or 0)
        return train, val, own_test if len(own_test) else test


def open_table(request: Request) -> TableTarget:
    # Arrow is loaded only here: workers receive the arrays.
    import pyarrow

    from uat.data.tables.reading import read_table

    target, digest = request.target, hashlib.sha256()
    if not target.path:
        raise UatError("target=table needs target.path, the file, and target.y, its output column.")
    paths = [Path(path).expanduser() for path in (target.path, target.test_path) if path]
    table = read_table(paths, request)
    pyarrow.default_memory_pool().release_unused()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return _as_target(table, request, digest.hexdigest()[:16])


def open_bundled(request: Request) -> TableTarget:
    """A real table that comes with scikit-learn, so that studies need no download."""
    import sklearn.datasets

    found = getattr(sklearn.datasets, f"load_{request.target.name}")()
    inputs, y = tuple(Column(str(name)) for name in found.feature_names), found.target[:, None].astype(float)
    return _as_target(Table(inputs, (Column("y"),), found.data, y, len(y), y[:, :0], []), request, "")


def _as_target(table: Table, request: Request, fingerprint: str) -> TableTarget:
    if len(table.x) > MAX_ROWS:
        raise UatError(f"The table has {len(table.x):,} rows; the limit is {MAX_ROWS:,}.")
    notes, everywhere = list(table.notes), splits.twins(table.x)
    groups = everywhere[: table.own_rows]
    if repeats := len(groups) - (groups.max() + 1):
        notes.append(f"{repeats:,} rows repeat the inputs of another; equal inputs never straddle a split.")
    if seen := np.sum(everywhere[table.own_rows :] <= groups.max()):
        notes.append(f"{seen:,} rows of the test file have the same inputs as a row of target.path.")
    labels = np.array([groups, splits.joined(groups, splits.twins(table.groups)) if request.group else groups])
    binary = bool(np.all((table.y == 0) | (table.y == 1)) and np.ptp(table.y, axis=0).all())
    if binary and not request.classes:
        notes.append("The output has two classes: train.loss=logistic fits their probability and reports accuracy.")
    arrays, counts = (SharedArray(table.x), SharedArray(table.y), SharedArray(labels)), labels.max(axis=1) + 1
    return TableTarget(table.inputs, table.outputs, *arrays, tuple(counts.tolist()), binary, fingerprint, tuple(notes))
