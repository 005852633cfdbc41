"""A pack's observations, as TensorBoard events and as the curves in its records."""

import time
from typing import Any

import numpy as np

from uat.data.dataset import thinned
from uat.records.events import EventLog
from uat.records.record import Curve
from uat.sweep.pictures import fit_picture
from uat.training.loop import Observation, Training

FLUSH_SECONDS = 3.0
_CURVE_POINTS = 101
_SNAPSHOTS = 20
"""About how many histograms and pictures a trial gets."""


class Curves:
    def __init__(self, training: Training, logs: list[EventLog]) -> None:
        self._training, self._logs = training, logs
        self._pending: list[Observation] = []
        self._flushed = time.monotonic()
        self._history: list[tuple[Any, ...]] = []
        train = [member.settings.train for member in training.pack.members]
        self._watched = [index for index, mine in enumerate(train) if mine.log_weights or mine.log_fit]
        self._next_snapshot, self._first_norms = 0.0, np.empty(0)

    def add(self, seen: Observation) -> None:
        """Events of the members that end here are left for the caller to flush."""
        self._pending.append(seen)
        if not seen.step:
            self._first_norms = seen.gradient_norms
        self._history.append((seen.step, seen.train, seen.val))
        due = seen.step >= self._next_snapshot
        if due:
            self._next_snapshot = seen.step + (self._training.pack.settings.train.steps or 0) / _SNAPSHOTS
        for member in self._watched:
            if member in seen.live and (due or member in seen.ended) and np.isfinite(seen.train[member]):
                self._snapshot(member, seen.step)
        if time.monotonic() - self._flushed < FLUSH_SECONDS:
            self._emit(list(seen.ended))
            return
        self._emit(seen.live.tolist())
        for member in self._training.live.tolist():
            self._logs[member].flush()
        self._pending, self._flushed = [], time.monotonic()

    def fade(self, member: int) -> float:
        """The first layer's gradient norm over the last layer's, at the initial weights."""
        norms = self._first_norms[self._training.layers_of(member)]
        return float(norms[0] / norms[-1])

    def curve(self, member: int) -> Curve:
        kept = [self._history[index] for index in thinned(np.arange(len(self._history)), _CURVE_POINTS)]
        train, val = ([float(f"{point[split][member]:.5g}") for point in kept] for split in (1, 2))
        return Curve([point[0] for point in kept], list(train), list(val) if self._training.has_val[member] else [])

    def _emit(self, members: list[int]) -> None:
        if not members:
            return
        training, pending = self._training, self._pending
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
