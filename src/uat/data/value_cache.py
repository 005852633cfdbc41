"""The values that a simulator has given, kept on disk."""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock
import numpy as np

from uat.errors import UatError
from uat.process import launch_folder

CACHE = ".uat-cache"
_LOOKUP = 900  # SQLite's smallest limit on a statement's values is 999

type Values = dict[bytes, bytes]
"""From a point to its outputs, both as the bytes of a float64 row."""


def as_keys(rows: np.ndarray) -> list[bytes]:
    return [row.tobytes() for row in np.ascontiguousarray(rows, np.float64)]


def as_rows(keys: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(keys)).reshape(len(keys), -1).copy()


@dataclass(frozen=True)
class ValueCache:
    name: str

    @classmethod
    def starting_with(cls, prefix: str) -> list[ValueCache]:
        """The latest first."""
        paths = (launch_folder() / CACHE).glob(f"{prefix}*.sqlite")
        return [cls(path.name) for path in sorted(paths, key=lambda path: -path.stat().st_mtime)]

    @property
    def path(self) -> Path:
        return launch_folder() / CACHE / self.name

    def lock(self) -> filelock.BaseFileLock:
        """Whoever computes values holds this, so that none is computed twice."""
        self.path.parent.mkdir(exist_ok=True)
        return filelock.FileLock(f"{self.path}.lock")

    def look_up(self, points: list[bytes]) -> Values:
        found: Values = {}
        with self._connected() as store:
            for some in itertools.batched(points, _LOOKUP):
                found.update(store.execute(f"select x, y from points where x in ({','.join('?' * len(some))})", some))
        return _finite(found)

    def sample(self, count: int) -> Values:
        """Points sort by their bytes, the least significant first, so these are spread all over the domain."""
        with self._connected() as store:
            return _finite(dict(store.execute("select x, y from points order by x limit ?", [count])))

    def add(self, values: Values) -> None:
        with self._connected() as store, store:
            store.executemany("insert or replace into points values (?, ?)", _finite(values).items())

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(exist_ok=True)
        try:
            with contextlib.closing(sqlite3.connect(self.path)) as store:
                store.execute("create table if not exists points (x blob primary key, y blob) without rowid")
                yield store
        except sqlite3.Error as error:
            raise UatError(f"The cache of simulator values, {self.path}, cannot be used: {error}.") from None


def _finite(values: Values) -> Values:
    """A failure may have a passing cause, so it is never kept."""
    if not values:
        return values
    finite = np.isfinite(as_rows(list(values.values()))).all(axis=1)
    return {point: outputs for (point, outputs), keep in zip(values.items(), finite, strict=True) if keep}
