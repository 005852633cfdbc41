"""A pack: the networks that train together, and the data that they share."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from uat.data.dataset import Dataset, Scaling
from uat.models.network import Network
from uat.settings import Settings

ALIGN = 64
"""Each network's weights start at a multiple of this, which is the widest SIMD vector."""


@dataclass(frozen=True)
class Member:
    settings: Settings
    net: Network
    dataset: Dataset
    scaling: Scaling
    start: np.ndarray
    """Its initial weights."""
    fixed: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Its buffers and frozen parameters."""


def shared_settings(settings: Settings) -> tuple[object, ...]:
    """What the members of a pack must have in common. All else may differ."""
    train = settings.train
    how = settings.optim.name, settings.dtype, settings.backend
    return settings.target, *how, train.steps, train.batch_size, train.loss, train.log_every, train.matmul


class Pack:
    """Lays the members' weights out in one flat buffer, and their rows in one pair of arrays.

    Members with the same data and batch order read from one *feed*.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members
        self.settings = members[0].settings
        self.dtype = np.dtype(self.settings.dtype)
        self.logistic = self.settings.train.loss == "logistic"
        padded = [-(-member.net.trained // ALIGN) * ALIGN for member in members]
        *self.starts, self.size = itertools.accumulate(padded, initial=0)

        keys = [(id(member.dataset), member.settings.seed) for member in members]
        index = {key: feed for feed, key in enumerate(dict.fromkeys(keys))}
        self.feed_of = np.array([index[key] for key in keys])
        self.feeds = [members[keys.index(key)] for key in index]
        self.shift = np.stack([feed.scaling.shift for feed in self.feeds])
        self.scale = np.stack([feed.scaling.scale for feed in self.feeds])

        samples = {id(feed.dataset.x): feed.dataset for feed in self.feeds}
        firsts = dict(zip(samples, itertools.accumulate((len(s.x) for s in samples.values()), initial=0), strict=False))
        self.offsets = [firsts[id(feed.dataset.x)] for feed in self.feeds]
        self.x, self.y = (_joined([getattr(sample, name) for sample in samples.values()]) for name in "xy")

    def span(self, member: int) -> slice:
        """Where a member's weights are."""
        return slice(self.starts[member], self.starts[member] + self.members[member].net.trained)

    def select(self, rows: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Turn each feed's own row numbers into a padded table of rows of `x` and `y`, and their counts."""
        counts = np.array([len(mine) for mine in rows])
        table = np.zeros((len(rows), counts.max()), np.int64)
        for feed, mine in enumerate(rows):
            table[feed, : len(mine)] = mine + self.offsets[feed]
        return table, counts


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    """A read-only array of them all. One alone is not copied."""
    joined = np.ascontiguousarray(arrays[0]).view() if len(arrays) == 1 else np.concatenate(arrays)
    joined.flags.writeable = False
    return joined
