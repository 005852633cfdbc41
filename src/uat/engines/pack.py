"""A pack: the networks that train together, and the data that they share. A network goes by its index in the pack."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from uat.data.sample import Sample
from uat.optim.optimizers import RuleOptimizer
from uat.settings import Settings
from uat.trial import Trial

ALIGN = 64
"""Each network's weights start at a multiple of this, which is the widest SIMD vector."""

type Arrays = Mapping[str, np.ndarray]


def shared_settings(settings: Settings) -> tuple[object, ...]:
    """What the trials of a pack must have in common. All else may differ."""
    train = settings.train
    how = settings.optim.name, settings.dtype, settings.backend
    return settings.target, *how, train.steps, train.batch_size, train.loss, train.log_every, train.matmul


class Pack:
    """Lays the networks' weights out in one flat array, and their rows in one pair of arrays.

    Networks with the same sample and seed get the same batches, so they read from one *loader*.
    """

    def __init__(self, trials: Sequence[Trial], samples: Sequence[Sample], initial: Sequence[Arrays]) -> None:
        """`initial` has each network's parameters and buffers by name."""
        self.trials, self.samples, self.initial = trials, samples, initial
        self.nets = [trial.net for trial in trials]
        self.settings = trials[0].settings
        self.dtype = np.dtype(self.settings.dtype)
        self.loss = samples[0].loss
        self.optimizer = trials[0].optimizer
        self.rule = self.optimizer.rule if isinstance(self.optimizer, RuleOptimizer) else None

        padded_sizes = [-(-net.trainable_params // ALIGN) * ALIGN for net in self.nets]
        *self.starts, self.size = itertools.accumulate(padded_sizes, initial=0)
        self._first_layers = list(itertools.accumulate((len(net.layer_sizes) for net in self.nets), initial=0))
        self.layer_starts = np.concatenate(
            [np.cumsum([start, *net.layer_sizes[:-1]]) for start, net in zip(self.starts, self.nets, strict=True)]
        )

        keys = [(id(sample.dataset), trial.settings.seed) for trial, sample in zip(trials, samples, strict=True)]
        loaders = {key: loader for loader, key in enumerate(dict.fromkeys(keys))}
        self.loader_of = np.array([loaders[key] for key in keys])
        first_users = np.unique(self.loader_of, return_index=True)[1]
        self.loader_seeds = [trials[index].settings.seed for index in first_users]
        self.datasets = [samples[index].dataset for index in first_users]
        """For each loader; so are `shift`, `scale` and `offsets`."""
        self.shift = np.stack([samples[index].scaling.shift for index in first_users])
        self.scale = np.stack([samples[index].scaling.scale for index in first_users])

        distinct = {id(dataset.x): dataset for dataset in self.datasets}  # the splits of one table share its rows
        first_rows = itertools.accumulate((len(dataset.x) for dataset in distinct.values()), initial=0)
        first_row_of = dict(zip(distinct, first_rows, strict=False))
        self.offsets = [first_row_of[id(dataset.x)] for dataset in self.datasets]
        self.x = _joined([dataset.x for dataset in distinct.values()])
        self.y = _joined([dataset.y for dataset in distinct.values()])

    def __len__(self) -> int:
        return len(self.nets)

    def span(self, index: int) -> slice:
        """Where a network's weights are."""
        return slice(self.starts[index], self.starts[index] + self.nets[index].trainable_params)

    def layers(self, index: int) -> slice:
        """Where a network's layers are in `layer_starts`."""
        return slice(self._first_layers[index], self._first_layers[index + 1])

    def initial_weights(self) -> np.ndarray:
        weights = np.zeros(self.size, self.dtype)
        for index, (net, arrays) in enumerate(zip(self.nets, self.initial, strict=True)):
            weights[self.span(index)] = np.concatenate([arrays[name].ravel() for name in net.shapes])
        return weights

    def initial_buffers(self, index: int) -> Arrays:
        """A network's buffers and frozen parameters."""
        return {name: array for name, array in self.initial[index].items() if name not in self.nets[index].shapes}

    def select(self, rows: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Turn each loader's own row numbers into a padded table of rows of `x` and `y`, and their counts."""
        counts = np.array([len(own_rows) for own_rows in rows])
        table = np.zeros((len(rows), counts.max()), np.int64)
        for loader, own_rows in enumerate(rows):
            table[loader, : len(own_rows)] = own_rows + self.offsets[loader]
        return table, counts


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    """A read-only array of them all. One alone is not copied."""
    joined = np.ascontiguousarray(arrays[0]).view() if len(arrays) == 1 else np.concatenate(arrays)
    joined.flags.writeable = False
    return joined
