"""A pack's observations, as each trial's TensorBoard events."""

import time
from collections.abc import Sequence

import numpy as np

from uat.engines.trainer import OneNetwork
from uat.fitting.loop import Training
from uat.fitting.metrics import Observation
from uat.records.events import EventLog
from uat.sweep.pictures import fit_picture

FLUSH_SECONDS = 3.0
_SNAPSHOTS = 20
"""About how many histograms and pictures a trial gets."""


class TensorBoardWriter:
    """Holds observations back for a few seconds, and then writes each trial's in one go."""

    def __init__(self, training: Training, logs: Sequence[EventLog]) -> None:
        self._training, self._logs = training, logs
        self._pending: list[Observation] = []
        self._flushed_at = time.monotonic()
        train = [trial.settings.train for trial in training.pack.trials]
        self._with_snapshots = [index for index, each in enumerate(train) if each.log_weights or each.log_fit]
        self._log_every = train[0].log_every or 1
        self._points_per_snapshot = max((train[0].steps or 0) // self._log_every // _SNAPSHOTS, 1)

    def add(self, observation: Observation) -> None:
        """The events of networks that end here are left for the caller to flush."""
        self._pending.append(observation)
        ended = [index for index in observation.active.tolist() if index in self._training.endings]
        is_due = observation.step // self._log_every % self._points_per_snapshot == 0
        for index in self._with_snapshots:
            is_finite = index in observation.active and np.isfinite(observation.metrics["loss/train"][index])
            if is_finite and (is_due or index in ended):
                self._snapshot(index, observation.step)
        self._add_scalars(ended)
        if time.monotonic() - self._flushed_at >= FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Write all that the active networks have logged."""
        active = self._training.active.tolist()
        self._add_scalars(active)
        for index in active:
            self._logs[index].flush()
        self._pending = []
        self._flushed_at = time.monotonic()

    def _add_scalars(self, indices: list[int]) -> None:
        training, pending = self._training, self._pending
        if not (indices and pending):
            return
        steps = [each.step for each in pending]
        times = [each.wall_time for each in pending]
        metrics = {tag: np.array([each.metrics[tag] for each in pending]) for tag in pending[0].metrics}
        layered = {tag: np.array([each.layer_metrics[tag] for each in pending]) for tag in pending[0].layer_metrics}
        for index in indices:
            columns = {tag: values[:, index] for tag, values in metrics.items()}
            if not training.monitor.has_val[index]:
                del columns["loss/val"]
            for tag, values in layered.items():
                for layer, column in enumerate(values[:, training.pack.layers(index)].T, 1):
                    columns[f"{tag}/layer_{layer}"] = column
            rows = np.array(list(columns.values())).T.tolist()
            self._logs[index].scalars(list(columns), zip(steps, times, rows, strict=True))

    def _snapshot(self, index: int, step: int) -> None:
        trainer, pack = self._training.trainer, self._training.pack
        train, weights = pack.trials[index].settings.train, trainer.get_weights(index)
        if train.log_weights:
            for name, values in pack.nets[index].unpack(weights).items():
                self._logs[index].histogram(f"weights/{name}", step, values)
        if train.log_fit:
            model = OneNetwork(trainer, index)
            picture = fit_picture(pack.samples[index], lambda rows: model.predict(weights, model.stage(rows)))
            self._logs[index].image("fit", step, picture)
