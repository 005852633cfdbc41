"""Which rows each step trains on."""

import functools

import numpy as np

from uat.engines.pack import Pack


class BatchOrder:
    """The rows of any step, as a function of the step alone.

    Minibatches are consecutive slices of one long sequence of shuffles, a new one for each epoch. So every
    batch is full, and may span two epochs.
    """

    def __init__(self, pack: Pack) -> None:
        self._pack = pack
        available = np.array([len(dataset.train) for dataset in pack.datasets])
        self.counts = np.minimum(available, pack.settings.train.batch_size or available)
        """The size of each loader's batches."""
        self.is_full_batch = bool(np.all(self.counts == available))
        self._shuffle = functools.lru_cache(maxsize=len(available))(self._shuffle_anew)

    def rows(self, start: int, stop: int) -> np.ndarray:
        """(steps, loaders, largest count) rows of the pack's `x` and `y`, padded with zeros."""
        rows = np.zeros((stop - start, len(self.counts), self.counts.max()), np.int64)
        for loader, count in enumerate(self.counts):
            sequence = self._sequence(loader, start * count, stop * count)
            rows[:, loader, :count] = sequence.reshape(-1, count) + self._pack.offsets[loader]
        return rows

    def _sequence(self, loader: int, start: int, stop: int) -> np.ndarray:
        train = self._pack.datasets[loader].train
        if self.counts[loader] == len(train):
            return np.resize(train, stop - start)
        parts = []
        for epoch in range(start // len(train), (stop - 1) // len(train) + 1):
            first = epoch * len(train)
            parts.append(self._shuffle(loader, epoch)[max(start - first, 0) : stop - first])
        return np.concatenate(parts)

    def _shuffle_anew(self, loader: int, epoch: int) -> np.ndarray:
        rng = np.random.default_rng([self._pack.loader_seeds[loader], 2, epoch])
        return rng.permutation(self._pack.datasets[loader].train)
