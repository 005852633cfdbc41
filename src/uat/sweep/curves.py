"""A pack's observations, as TensorBoard events and as the curves in its records."""

import time
from collections.abc import Sequence

import numpy as np

from uat.data.dataset import thinned
from uat.records.checkpoint import Checkpoint
from uat.records.events import EventLog
from uat.records.record import Curve
from uat.sweep.pictures import fit_picture
from uat.training.loop import Observation, Training

FLUSH_SECONDS = 3.0
_CURVE_POINTS = 101
_SNAPSHOTS = 20
"""About how many histograms and pictures a trial gets."""


class Curves:
    def __init__(self, training: Training, logs: list[EventLog], saved: Sequence[Checkpoint]) -> None:
        self._training, self._logs = training, logs
        self._pending: list[Observation] = []
        self._flushed = time.monotonic()
        train = [member.settings.train for member in training.pack.members]
        self._watched = [index for index, mine in enumerate(train) if mine.log_weights or mine.log_fit]
        self._steps, self._every = train[0].steps or 0, train[0].log_every or 1
        self._history = list(np.stack([each.history for each in saved], axis=-1)) if saved else []
        """For each logging point, (3, members): the step, and the training and validation loss."""
        self.fades = [each.fade for each in saved]
        """For each member, the first layer's gradient norm over the last layer's, at the initial weights."""

    def add(self, seen: Observation) -> None:
        """Events of the members that end here are left for the caller to flush."""
        training = self._training
        self._pending.append(seen)
        self._history.append(np.array([np.full(len(seen.train), seen.step), seen.train, seen.val]))
        if not seen.step:
            norms = (seen.gradient_norms[training.layers_of(member)] for member in range(len(self._logs)))
            self.fades = [float(mine[0] / mine[-1]) for mine in norms]
        due = seen.step // self._every % max(self._steps // self._every // _SNAPSHOTS, 1) == 0
        for member in self._watched:
            if member in seen.live and (due or member in seen.ended) and np.isfinite(seen.train[member]):
                self._snapshot(member, seen.step)
        self._emit(list(seen.ended))
        if time.monotonic() - self._flushed >= FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Write all that the live members have logged."""
        live = self._training.live.tolist()
        self._emit(live)
        for member in live:
            self._logs[member].flush()
        self._pending, self._flushed = [], time.monotonic()

    def history(self, member: int) -> np.ndarray:
        return np.array([point[:, member] for point in self._history])

    def curve(self, member: int) -> Curve:
        kept = thinned(np.arange(len(self._history)), _CURVE_POINTS).tolist()
        steps, *losses = np.array([self._history[index][:, member] for index in kept]).T.tolist()
        train, val = ([float(f"{loss:.5g}") for loss in split] for split in losses)
        return Curve(list(map(int, steps)), list(train), list(val) if self._training.has_val[member] else [])

    def _emit(self, members: list[int]) -> None:
        training, pending = self._training, self._pending
        if not (members and pending):
            return
        steps, times = [seen.step for seen in pending], [seen.wall_time for seen in pending]
        lines = np.array([(seen.train, seen.dial, seen.val) for seen in pending])
        norms = np.array([seen.gradient_norms for seen in pending])
        for member in members:
            tags = ["loss/train", training.optimizer.dial_name, "loss/val"][: 2 + int(training.has_val[member])]
            mine = norms[:, training.layers_of(member)]
            values = np.concatenate([lines[:, : len(tags), member], mine], axis=1).tolist()
            tags += [f"gradient_norm/layer_{layer + 1}" for layer in range(mine.shape[1])]
            self._logs[member].scalars(tags, zip(steps, times, values, strict=True))

    def _snapshot(self, member: int, step: int) -> None:
        backend, mine = self._training.backend, self._training.pack.members[member]
        weights = backend.weights(member)
        if mine.settings.train.log_weights:
            for name, values in mine.net.unpack(weights).items():
                self._logs[member].histogram(f"weights/{name}", step, values)
        if mine.settings.train.log_fit:
            picture = fit_picture(mine, lambda rows: backend.predict(member, weights, backend.stage_for(member, rows)))
            self._logs[member].image("fit", step, picture)
