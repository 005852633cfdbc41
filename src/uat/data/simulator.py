"""`target=python`: the user's function, whose values are cached for as long as it goes on giving them.

The same code gives other values when a file or a variable that it reads has changed. So each set of values has its
own cache and its own fingerprint, and a cache is used only after some of its points have been computed again.
"""

import hashlib
import time

import numpy as np

from uat import usercode
from uat.data.value_cache import CACHE, ValueCache, Values, as_keys, as_rows
from uat.errors import UatError

FIRST_BATCH = 17
"""An odd size, so that a transposed result is unlikely to pass for the right one."""
_CHECKED = 9
"""How many cached points are computed again."""
_ROUNDING = 1e-12
_SCATTER = 3.0
"""A random function has changed if it is so many times further from its cached values than from a repeat."""
_SECONDS_A_CALL = 5.0
"""Batches grow until one takes about this long, which is all that an interruption loses."""


class Simulator:
    def __init__(self, path: str) -> None:
        self.path = path
        self._code_hash = usercode.fingerprint(path)
        self._outputs: int | None = None
        self._computed = self._reused = self._checked = 0
        self._remark = ""
        self._counted: set[bytes] = set()
        """The probes, which `open` has counted as computed or as reused."""

    def open(self, probes: np.ndarray) -> str:
        """Find the cache that holds for the function as it is now, or begin one, and return its fingerprint.

        `probes` are a few points that depend on the domain alone. A new cache is named by the values there.
        """
        usercode.forget(self.path)
        prefix, points = f"{self.path.replace(':', '.')}-", as_keys(probes)
        self._counted = set(points)
        stale: list[str] = []
        tried: dict[bytes, np.ndarray] = {}
        for cache in ValueCache.starting_with(prefix + self._code_hash):
            fingerprint = cache.name.removeprefix(prefix).removesuffix(".sqlite")
            # Release 0.1 named a cache by the code alone, and used it for every domain.
            if not (fingerprint == self._code_hash or cache.look_up(points)):
                continue
            sample = cache.sample(_CHECKED)
            if sample and self._still_gives(sample, cache.look_up(points), probes, tried):
                self.cache, self._reused = cache, len(cache.look_up(points))
                self._outputs = as_rows(list(sample.values())).shape[1]
                return fingerprint
            self._remark = " Its values have changed, so the earlier ones are not used."
            stale.append(fingerprint)

        values = self._evaluate(probes)
        self._computed, self._checked = len(points), 0
        self._outputs = values.shape[1]
        self._refuse_failures(probes, values)
        # Rounded, since another processor may give other last digits.
        content = probes.tobytes() + " ".join(f"{value:.9e}" for value in values.ravel()).encode()
        fingerprint = self._fingerprint(content)
        while fingerprint in stale:  # it has changed, but not at the probes
            fingerprint = self._fingerprint(fingerprint.encode())
        self.cache = ValueCache(f"{prefix}{fingerprint}.sqlite")
        self.cache.add(dict(zip(points, as_keys(values), strict=True)))
        return fingerprint

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """(rows, inputs) -> (rows, outputs)"""
        points = as_keys(x)
        with self.cache.lock():
            known = self.cache.look_up(points)
            self._reused += len(known.keys() - self._counted)
            self._compute([point for point in dict.fromkeys(points) if point not in known], known)
        return as_rows([known[point] for point in points])

    def account(self) -> str:
        """What the user should know of where the values came from."""
        reused = self._reused
        checked = f", {self._checked} of them checked again" if reused and self._checked else ""
        counts = f"{self._computed:,} values computed; {reused:,} reused from {CACHE}{checked}"
        return f"{self.path}: {counts}.{self._remark}"

    def _fingerprint(self, content: bytes) -> str:
        return f"{self._code_hash}-{hashlib.sha256(content).hexdigest()[:12]}"

    def _still_gives(
        self, sample: Values, at_probes: Values, probes: np.ndarray, tried: dict[bytes, np.ndarray]
    ) -> bool:
        """`tried` keeps the new values by their points, since a function's caches mostly hold the same ones."""
        x, cached = as_rows(list(sample)), as_rows(list(sample.values()))

        def evaluate(points: np.ndarray) -> np.ndarray:
            if (key := points.tobytes()) not in tried:
                tried[key] = self._evaluate(points)
                self._refuse_failures(points, tried[key])
            return tried[key]

        now = evaluate(x)
        if now.shape != cached.shape:
            return False
        self._checked, self._remark = len(x), ""
        change = np.linalg.norm(now - cached, axis=0)
        if np.all(change <= _ROUNDING * np.linalg.norm(cached, axis=0)):
            return True
        if len(at_probes) == len(probes) and np.array_equal(now, self._evaluate(x)):
            # Noise from a fixed seed depends on a point's place in its batch, and only the probes keep theirs.
            depends_on_order = not np.allclose(now, evaluate(x[::-1])[::-1], rtol=_ROUNDING, atol=0)
            before = as_rows([at_probes[point] for point in as_keys(probes)])
            return depends_on_order and np.allclose(evaluate(probes), before, rtol=_ROUNDING, atol=0)
        scatter = np.linalg.norm(now - evaluate(x[::-1])[::-1], axis=0)
        self._remark = " It is random, so a change of a few times its scatter would go unnoticed."
        return bool(np.all(change <= _SCATTER * scatter))

    def _compute(self, todo: list[bytes], known: dict[bytes, bytes]) -> None:
        if todo:
            usercode.check_unchanged([self.path], self._code_hash)
        done, size = 0, FIRST_BATCH
        while some := todo[done : done + size]:
            x, started = as_rows(some), time.monotonic()
            y = self._evaluate(x)
            values = dict(zip(some, as_keys(y), strict=True))
            self.cache.add(values)
            self._refuse_failures(x, y)
            known |= values
            done += len(some)
            size = max(1, int(size * min(16, _SECONDS_A_CALL / (time.monotonic() - started + 1e-9))))
        self._computed += done

    def _evaluate(self, x: np.ndarray) -> np.ndarray:
        function, rows, outputs = usercode.load(self.path), len(x), self._outputs
        with usercode.blamed_on_user(f"{self.path}, called with one array of shape (rows, inputs) = {x.shape},"):
            result = function(x.copy())
        try:
            y = np.asarray(result).astype(np.float64, casting="same_kind")
        except TypeError, ValueError:
            raise UatError(f"{self.path} must return an array of real numbers, not {str(result)[:80]}.") from None
        if y.ndim not in (1, 2) or len(y) != rows or not y.size or outputs not in (None, y.size // rows):
            expected = f"({rows}, {outputs})" if outputs else f"({rows},) or ({rows}, outputs)"
            raise UatError(
                f"{self.path} was given shape {x.shape}. Expected shape {expected} back, received {y.shape}."
            )
        return np.ascontiguousarray(y.reshape(rows, -1))

    def _refuse_failures(self, x: np.ndarray, y: np.ndarray) -> None:
        for row, output in np.argwhere(~np.isfinite(y))[:1]:
            place = ", ".join(f"{value:g}" for value in x[row, :20])
            raise UatError(
                f"{self.path} is not finite on its domain: it is {y[row, output]} at ({place}). "
                "Mend the function or set target.domain; that value is not cached."
            )
