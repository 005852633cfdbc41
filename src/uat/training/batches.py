"""Which rows each step trains on."""

import functools
from collections.abc import Iterator

import numpy as np

from uat.training.backend import Backend, Points


class Batches:
    """The batch of any step, as a function of the step alone.

    Minibatches are consecutive slices of one long sequence of shuffles, a new one for each epoch. So every
    batch is full, and may span two epochs.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend, self._pack = backend, backend.pack
        rows = [feed.dataset.train for feed in self._pack.feeds]
        size = self._pack.settings.train.batch_size or max(map(len, rows))
        self._full = size >= max(map(len, rows))
        first, self._counts = self._pack.select([mine[:size] for mine in rows])
        self._points = backend.stage(first, self._counts)
        self._shuffle = functools.lru_cache(maxsize=len(rows))(self._shuffle_anew)

    def between(self, start: int, stop: int) -> Iterator[Points]:
        """The batches of these steps. Each is valid until the next is asked for."""
        if self._full:
            yield from [self._points] * (stop - start)
            return
        rows = np.zeros((stop - start, len(self._counts), self._counts.max()), np.int64)
        for feed, size in enumerate(self._counts):
            rows[:, feed, :size] = self._sequence(feed, start * size, stop * size).reshape(-1, size)
        for batch in self._backend.place_rows(rows):
            yield self._backend.stage(batch, self._counts, self._points)

    def _sequence(self, feed: int, start: int, stop: int) -> np.ndarray:
        train = self._pack.feeds[feed].dataset.train
        if self._counts[feed] == len(train):
            return np.resize(train, stop - start) + self._pack.offsets[feed]
        parts = []
        for epoch in range(start // len(train), (stop - 1) // len(train) + 1):
            first = epoch * len(train)
            parts.append(self._shuffle(feed, epoch)[max(start - first, 0) : stop - first])
        return np.concatenate(parts) + self._pack.offsets[feed]

    def _shuffle_anew(self, feed: int, epoch: int) -> np.ndarray:
        member = self._pack.feeds[feed]
        return np.random.default_rng([member.settings.seed, 2, epoch]).permutation(member.dataset.train)
