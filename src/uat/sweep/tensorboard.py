"""A pack's observations, as each trial's TensorBoard events."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from uat.engines.one_network import OneNetwork
from uat.fitting.loop import Training
from uat.fitting.metrics import Observation
from uat.records.events import EventLog
from uat.records.record import Probe
from uat.sweep.pictures import fit_picture

FLUSH_SECONDS = 3.0
_NETWORKS_A_FLUSH = 150
"""A larger pack is flushed more rarely, so that its GPU does not wait for files."""
_SNAPSHOTS = 20
"""About how many histograms and pictures a trial gets."""


def log_probes(log: EventLog, probes: Sequence[Probe], start: int = 0) -> None:
    """Those from `start` on, each at its number."""
    for number, probe in enumerate(probes[start:], start):
        values = {
            "search/learning_rate": probe.lr,
            "search/weight_decay": probe.weight_decay,
            "search/val_loss": math.inf if probe.val_loss is None else probe.val_loss,
        }
        if probe.frequency:
            values["search/frequency"] = probe.frequency
        log.scalars(list(values), [(number, time.time(), list(values.values()))])


class Curves(NamedTuple):
    """One network's metrics at some logging points."""

    tags: list[str]
    steps: list[int]
    wall_times: list[float]
    values: np.ndarray  # (logging points, tags)

    def write(self, log: EventLog) -> None:
        log.scalars(self.tags, zip(self.steps, self.wall_times, self.values.tolist(), strict=True))


class TensorBoardWriter:
    """Holds observations back for a few seconds, and then writes each trial's in one go."""

    def __init__(self, training: Training, log_of: Callable[[int], EventLog]) -> None:
        self.training, self._log_of = training, log_of
        self._pending: list[Observation] = []
        self._flushed_at = time.monotonic()
        self._flush_seconds = FLUSH_SECONDS * max(len(training.pack) / _NETWORKS_A_FLUSH, 1)
        train = [trial.settings.train for trial in training.pack.trials]
        self._with_snapshots = [index for index, each in enumerate(train) if each.log_weights or each.log_fit]
        self._log_every = train[0].log_every or 1
        self._points_per_snapshot = max((train[0].steps or 0) // self._log_every // _SNAPSHOTS, 1)

    def add(self, observation: Observation, ended: list[int]) -> list[Curves]:
        """Returns the unwritten curves of the networks that have `ended` here."""
        self._pending.append(observation)
        is_due = observation.step // self._log_every % self._points_per_snapshot == 0
        for index in self._with_snapshots:
            is_finite = index in observation.active and np.isfinite(observation.metrics["loss/train"][index])
            if is_finite and (is_due or index in ended):
                self._snapshot(index, observation.step)
        return list(self._curves(ended))

    def flush_if_due(self) -> None:
        if self._pending and time.monotonic() - self._flushed_at >= self._flush_seconds:
            self.flush()

    def flush(self) -> None:
        """Write all that the active networks have logged."""
        active = self.training.active.tolist()
        for index, curves in zip(active, self._curves(active), strict=False):
            curves.write(self._log_of(index))
            self._log_of(index).flush()
        self._pending = []
        self._flushed_at = time.monotonic()

    def _curves(self, indices: list[int]) -> Iterator[Curves]:
        training, pending = self.training, self._pending
        if not (indices and pending):
            return
        steps = [each.step for each in pending]
        times = [each.wall_time for each in pending]
        metrics = {tag: np.array([each.metrics[tag] for each in pending]) for tag in pending[0].metrics}
        with np.errstate(all="ignore"):  # TensorBoard opens on the tags that sort first, and on a linear scale
            metrics |= {f"curves/log10_{split}_loss": np.log10(metrics[f"loss/{split}"]) for split in ("train", "val")}
        layered = {tag: np.array([each.layer_metrics[tag] for each in pending]) for tag in pending[0].layer_metrics}
        for index in indices:
            columns = {tag: values[:, index] for tag, values in metrics.items()}
            if not training.monitor.has_val[index]:
                del columns["loss/val"], columns["curves/log10_val_loss"]
            for tag, values in layered.items():
                for layer, column in enumerate(values[:, training.pack.layers(index)].T, 1):
                    columns[f"{tag}/layer_{layer}"] = column
            yield Curves(list(columns), steps, times, np.array(list(columns.values())).T)

    def _snapshot(self, index: int, step: int) -> None:
        trainer, pack = self.training.trainer, self.training.pack
        train, weights = pack.trials[index].settings.train, trainer.get_weights(index)
        if train.log_weights:
            for name, values in pack.nets[index].unpack(weights).items():
                self._log_of(index).histogram(f"weights/{name}", step, values)
        if train.log_fit:
            model = OneNetwork(trainer, index)
            picture = fit_picture(pack.samples[index], lambda rows: model.predict(weights, model.load_batch(rows)))
            self._log_of(index).image("fit", step, picture)
