"""The one training loop. It owns validation, early stopping and divergence; optimisers only move weights."""

import itertools
import time
from dataclasses import dataclass

import numpy as np

from uat.data.dataset import thinned
from uat.models.init import initial_weights
from uat.training.backend import open_backend
from uat.training.batches import Batches
from uat.training.methods import METHODS
from uat.training.pack import Pack

KEYS = (
    *("optim.name", "dtype", "backend"),
    *("train.steps", "train.patience", "train.log_every", "train.log_weights", "train.log_fit"),
)
"""The settings that apply to every trained network."""

_BLOWN_UP = 1e3
"""A finite loss that ends this many times above where it began has diverged too."""


@dataclass(frozen=True)
class Observation:
    """The pack at one logging point. Arrays have an entry for each member; only the `live` ones are valid."""

    step: int
    wall_time: float
    live: np.ndarray
    train: np.ndarray
    val: np.ndarray
    dial: np.ndarray
    gradient_norms: np.ndarray
    """For every layer of every member; `Training.layers_of` finds a member's."""
    ended: dict[int, str]
    """The members that end here, and why."""


class Training:
    def __init__(self, pack: Pack, device: str) -> None:
        self.pack, members = pack, pack.members
        self.backend = open_backend(pack, device)
        for index, member in enumerate(members):
            self.backend.set_weights(
                index, initial_weights(member.net, member.settings.model.init, member.settings.seed)
            )
        self._batches = Batches(self.backend)
        self.optimizer = METHODS[pack.settings.optim.name].create(self.backend, self._batches)
        self._val = self.backend.stage(*pack.select([thinned(feed.dataset.val) for feed in pack.feeds]))
        self.has_val = np.array([len(member.dataset.val) > 0 for member in members])
        self._patience = np.array([member.settings.train.patience or np.inf for member in members])
        self._keeps_best = np.isfinite(self._patience) & self.has_val
        sizes = [member.net.layer_sizes for member in members]
        self._first_layers = list(itertools.accumulate(map(len, sizes), initial=0))
        self._layer_starts = np.concatenate(
            [np.cumsum([start, *mine[:-1]]) for start, mine in zip(pack.starts, sizes, strict=True)]
        )

        self.step = -1
        self.live = np.arange(len(members))
        self._first_loss = np.full(len(members), np.nan)
        self._best_loss = np.full(len(members), np.inf)
        self.best_step = np.zeros(len(members), np.int64)
        self._best_weights = np.zeros(pack.size, pack.dtype)

    def advance(self) -> Observation:
        """Train up to the next logging point. The first call only observes the initial weights."""
        train = self.pack.settings.train
        assert train.steps is not None and train.log_every is not None
        stop = 0 if self.step < 0 else min(self.step + train.log_every, train.steps)
        if stop:
            self.optimizer.advance(self.live, self.step, stop)
        self.step, live = stop, self.live

        loss = self.backend.losses(next(self._batches.between(stop, stop + 1)), live, differentiate=True)
        with np.errstate(all="ignore"):
            squares = np.square(self.backend.read(self.backend.gradients), dtype=np.float64)
        norms = np.sqrt(np.add.reduceat(squares, self._layer_starts))
        val = self.backend.losses(self._val, live[self.has_val[live]])
        if stop == 0:
            self._first_loss = loss
        for member in np.flatnonzero(self._keeps_best & (val < self._best_loss)).tolist():
            self._best_loss[member], self.best_step[member] = val[member], stop
            self._best_weights[self.pack.span(member)] = self.backend.weights(member)

        ended = self._judge(loss, stop == train.steps)
        if ended:
            self.live = live[~np.isin(live, list(ended))]
        return Observation(stop, time.time(), live, loss, val, self.optimizer.dial(stop), norms, ended)

    def layers_of(self, member: int) -> slice:
        return slice(self._first_layers[member], self._first_layers[member + 1])

    def result(self, member: int) -> np.ndarray:
        """The weights to save: under early stopping, those with the best validation loss."""
        if np.isfinite(self._best_loss[member]):
            return self._best_weights[self.pack.span(member)].copy()
        return self.backend.weights(member)

    def _judge(self, loss: np.ndarray, last: bool) -> dict[int, str]:
        impatient = self._keeps_best & (self.step - self.best_step >= self._patience)
        over = impatient | ~np.isfinite(loss) | last
        ended = {}
        for member in self.live[over[self.live]].tolist():
            if not loss[member] <= _BLOWN_UP * max(self._first_loss[member], 1.0):
                ended[member] = "diverged"
            else:
                ended[member] = "stopped_early" if impatient[member] and not last else "out_of_steps"
        return ended
