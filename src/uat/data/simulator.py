"""`target=python`: the user's function, with every value that it has given kept on disk."""

import contextlib
import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path

import filelock
import numpy as np

from uat import usercode
from uat.errors import UatError

CACHE = Path(".uat-cache")
_SECONDS_A_CALL = 5.0
"""Batches grow until one takes about this long, which is all that an interruption loses."""
_LOOKUP = 900  # SQLite's smallest limit on a statement's values is 999


@dataclass(frozen=True)
class Simulator:
    path: str
    fingerprint: str
    cache: Path

    @classmethod
    def open(cls, path: str) -> "Simulator":
        fingerprint = usercode.fingerprint(path)
        return cls(path, fingerprint, CACHE / f"{path.replace(':', '.')}-{fingerprint}.sqlite")

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """(rows, inputs) -> (rows, outputs)"""
        keys = [row.tobytes() for row in np.ascontiguousarray(x, np.float64)]
        self.cache.parent.mkdir(exist_ok=True)
        try:
            with filelock.FileLock(f"{self.cache}.lock"), contextlib.closing(sqlite3.connect(self.cache)) as store:
                known = self._look_up(store, keys)
                self._compute(store, [key for key in dict.fromkeys(keys) if key not in known], known)
        except sqlite3.Error as error:
            raise UatError(f"The cache of simulator values, {self.cache}, cannot be used: {error}.") from None
        return np.frombuffer(b"".join(map(known.__getitem__, keys))).reshape(len(keys), -1).copy()

    def _look_up(self, store: sqlite3.Connection, keys: list[bytes]) -> dict[bytes, bytes]:
        store.execute("create table if not exists points (x blob primary key, y blob) without rowid")
        known = dict(store.execute("select x, y from points limit 1"))  # which fixes the number of outputs
        for start in range(0, len(keys), _LOOKUP):
            some = keys[start : start + _LOOKUP]
            known.update(store.execute(f"select x, y from points where x in ({','.join('?' * len(some))})", some))
        return known

    def _compute(self, store: sqlite3.Connection, todo: list[bytes], known: dict[bytes, bytes]) -> None:
        if todo:
            usercode.check_unchanged(self.path, self.fingerprint)
        done, size = 0, 17  # an odd size, so that a transposed result is unlikely to pass for the right one
        while some := todo[done : done + size]:
            x, started = np.frombuffer(b"".join(some)).reshape(len(some), -1).copy(), time.monotonic()
            y = self._evaluate(x, len(next(iter(known.values()))) // 8 if known else None)
            values = dict(zip(some, (row.tobytes() for row in y), strict=True))
            with store:
                store.executemany("insert into points values (?, ?)", values.items())
            known |= values
            done += len(some)
            size = max(1, int(size * min(16, _SECONDS_A_CALL / (time.monotonic() - started + 1e-9))))

    def _evaluate(self, x: np.ndarray, outputs: int | None) -> np.ndarray:
        function, rows = usercode.load(self.path), len(x)
        with usercode.blamed_on_user(f"{self.path}, called with one array of shape (rows, inputs) = {x.shape},"):
            result = function(x)
        try:
            y = np.asarray(result).astype(np.float64, casting="same_kind")
        except (TypeError, ValueError):
            raise UatError(f"{self.path} must return an array of real numbers, not {str(result)[:80]}.") from None
        if y.ndim not in (1, 2) or len(y) != rows or not y.size or outputs not in (None, y.size // rows):
            expected = f"({rows}, {outputs})" if outputs else f"({rows},) or ({rows}, outputs)"
            raise UatError(
                f"{self.path} was given shape {x.shape}. Expected shape {expected} back, received {y.shape}."
            )
        return np.ascontiguousarray(y.reshape(rows, -1))
