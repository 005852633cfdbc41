"""The one training loop. It owns validation, early stopping and divergence; optimisers only move weights."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from uat.data.dataset import chunks, thinned
from uat.records.checkpoint import Learning
from uat.training.backend import open_backend
from uat.training.batches import Batches
from uat.training.methods import METHODS
from uat.training.pack import Member, Pack

KEYS = (
    *("optim.name", "backend"),
    *("train.steps", "train.patience", "train.log_every", "train.log_weights", "train.log_fit", "train.matmul"),
)
"""The settings that apply to every trained network."""

_BLOWN_UP = 1e3
"""A finite loss that ends this many times above where it began has diverged too."""
DEAD_RANGE = 1e-6
_IMPROVING = 0.95
"""A trial is still improving if the last quarter of its steps took its least loss below this share."""


@dataclass(frozen=True)
class Ending:
    reason: Literal["converged", "reached_goal", "stopped_early", "plateau", "still_improving", "diverged"]
    steps: int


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
    ended: dict[int, Ending]
    """The members that end here."""


class Training:
    def __init__(self, pack: Pack, device: str) -> None:
        self.pack, members = pack, pack.members
        self.backend = open_backend(pack, device)
        for index, member in enumerate(members):
            self.backend.set_weights(index, member.start)
        self._batches = Batches(self.backend)
        method = METHODS[pack.settings.optim.name]
        self.optimizer = method.create(self.backend, self._batches)
        self._val = self.backend.stage(*pack.select([thinned(feed.dataset.val) for feed in pack.feeds]))
        self.has_val = np.array([len(member.dataset.val) > 0 for member in members])
        self._patience = np.array([member.settings.train.patience or np.inf for member in members])
        self._keeps_best = (np.isfinite(self._patience) | method.keeps_best) & self.has_val
        self._goal = np.array([_goal_as_loss(member) for member in members])
        sizes = [member.net.layer_sizes for member in members]
        self._first_layers = list(itertools.accumulate(map(len, sizes), initial=0))
        self._layer_starts = np.concatenate(
            [np.cumsum([start, *mine[:-1]]) for start, mine in zip(pack.starts, sizes, strict=True)]
        )

        self.step = -1
        self.live = np.arange(len(members))
        self._marks = np.repeat([[np.nan], [np.inf], [0], [-1], [np.inf], [np.inf]], len(members), axis=1)
        self._first_loss, self._best_loss, self._best_step, self._converged = self._marks[:4]
        self._least_loss = self._marks[4:]  # in the first three quarters, and in the last
        self._best_weights = np.zeros(pack.size, pack.dtype)
        self._best_fixed: dict[int, dict[str, np.ndarray]] = {}

    def advance(self, most: int = 2**62) -> Observation | None:
        """Train up to the next logging point, and observe it; or take `most` steps, if that is short of it.

        The first call only observes the initial weights. How the steps are divided changes no result.
        """
        train = self.pack.settings.train
        assert train.steps is not None and train.log_every is not None
        point = min((self.step // train.log_every + 1) * train.log_every, train.steps)
        stop = min(point, self.step + most)
        if stop:
            moving = self.live[self._converged[self.live] < 0]
            for member, step in self.optimizer.advance(moving, self.step, stop).items():
                self._converged[member] = step
        # With nothing left to move, the steps up to the logging point are no work.
        self.step, live = point if np.all(self._converged[self.live] >= 0) else stop, self.live
        if (stop := self.step) < point:
            return None
        converged = {member: int(self._converged[member]) for member in live[self._converged[live] >= 0].tolist()}

        loss = self.backend.losses(next(self._batches.between(stop, stop + 1)), live, differentiate=True)
        with np.errstate(all="ignore"):
            squares = np.square(self.backend.read(self.backend.gradients), dtype=np.float64)
        norms = np.sqrt(np.add.reduceat(squares, self._layer_starts))
        val = self.backend.losses(self._val, live[self.has_val[live]])
        if stop == 0:
            self._first_loss[:] = loss
        for member in np.flatnonzero(self._keeps_best & (val < self._best_loss)).tolist():
            self._best_loss[member], self._best_step[member] = val[member], stop
            self._best_weights[self.pack.span(member)] = self.backend.weights(member)
            if self.pack.members[member].net.moody:
                self._best_fixed[member] = self.backend.fixed(member)

        least = self._least_loss[int(stop > 0.75 * train.steps)]
        np.fmin(least, np.where(self.has_val, val, loss) if train.batch_size else loss, out=least)

        ended = self._judge(loss, converged, stop == train.steps)
        if ended:
            self.live = live[~np.isin(live, list(ended))]
        return Observation(stop, time.time(), live, loss, val, self.optimizer.dial(stop), norms, ended)

    def learning(self, member: int) -> Learning:
        """All that `restore` needs to go on from here."""
        span, backend = self.pack.span(member), self.backend
        arrays = np.vstack([backend.read(backend.state[:, span]), self._best_weights[span]])
        marks = self._marks[:, member].tolist()
        return Learning(
            arrays, marks, backend.fixed(member), self._best_fixed.get(member, {}), self.optimizer.save(member)
        )

    def restore(self, step: int, saved: Sequence[Learning]) -> None:
        self.step, backend = step, self.backend
        for member, mine in enumerate(saved):
            span = self.pack.span(member)
            backend.state[:, span], self._best_weights[span] = backend.place(mine.arrays[:3]), mine.arrays[3]
            self._marks[:, member], self._best_fixed[member] = mine.marks, mine.best_fixed
            backend.set_fixed(member, mine.fixed)
            self.optimizer.restore(member, mine.solver)

    def dead_units(self, member: int, weights: np.ndarray) -> int:
        """How many hidden units put out the same value on all training rows, or on an even sample of them."""
        mine = self.pack.members[member]
        rows, suspects = thinned(mine.dataset.train), np.arange(sum(mine.net.widths))
        low, high = np.full(len(suspects), np.inf), np.full(len(suspects), -np.inf)
        for some in (rows[:256], *chunks(rows[256:], max(2**22 // len(suspects), 1))):
            units = self.backend.units(member, weights, self.backend.stage_for(member, some), suspects)
            low, high = np.minimum(low, units.min(axis=0)), np.maximum(high, units.max(axis=0))
            still = high - low <= DEAD_RANGE
            suspects, low, high = suspects[still], low[still], high[still]
            if not len(suspects):
                break
        return len(suspects)

    def layers_of(self, member: int) -> slice:
        return slice(self._first_layers[member], self._first_layers[member + 1])

    def result(self, member: int) -> np.ndarray:
        """The weights to save: under early stopping, those with the best validation loss."""
        if np.isfinite(self._best_loss[member]):
            self.backend.set_fixed(member, self._best_fixed.get(member, {}))
            return self._best_weights[self.pack.span(member)].copy()
        return self.backend.weights(member)

    def _judge(self, loss: np.ndarray, converged: dict[int, int], last: bool) -> dict[int, Ending]:
        impatient = self._keeps_best & (self.step - self._best_step >= self._patience)
        arrived = loss <= self._goal
        over = impatient | arrived | ~np.isfinite(loss) | last
        over[list(converged)] = True
        ended = {}
        for member in self.live[over[self.live]].tolist():
            earlier, lately = self._least_loss[:, member]
            if not loss[member] <= _BLOWN_UP * max(self._first_loss[member], 1.0):
                ended[member] = Ending("diverged", self.step)
            elif arrived[member]:
                ended[member] = Ending("reached_goal", converged.get(member, self.step))
                self._best_loss[member] = np.inf  # the weights that reached it are the result
            elif member in converged:
                ended[member] = Ending("converged", converged[member])
            elif impatient[member]:
                ended[member] = Ending("stopped_early", self.step)
            else:
                ended[member] = Ending(
                    "plateau" if earlier * _IMPROVING <= lately < np.inf else "still_improving", self.step
                )
        return ended


def _goal_as_loss(member: Member) -> float:
    """The loss at or below which the training RMSE has reached `train.goal`."""
    goal = member.settings.train.goal
    return (goal / member.scaling.scale[member.net.inputs :].max()) ** 2 if goal else -np.inf
