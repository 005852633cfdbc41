"""What a sweep's planner knows of an engine. Nothing here loads the engine's libraries."""

import collections
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from uat.engines.pack import Pack
from uat.engines.trainer import Trainer
from uat.models.architecture import Architecture
from uat.models.kan.design import Kan
from uat.optim.optimizers import RuleOptimizer
from uat.search import expected_steps
from uat.trial import Trial

_FLOP_PER_SECOND = 1e11
"""Of one core in float32."""
_SECONDS_A_LOGGING_POINT = 1e-3
_SECONDS_A_SHUFFLED_ROW = 4e-8
_FLOP_A_SPLINE = 200
"""What a B-spline's value and slope cost, as so many operations of a matrix product."""
_CHEAP_ACTIVATIONS = ("relu", "identity")


@dataclass(frozen=True)
class PackLimits:
    """The largest pack that an engine gains from, and the shortest."""

    trials: int
    params: float = math.inf
    least_seconds: float = 0.05
    """Splitting finer than this only adds overhead."""
    per_worker: float = 8
    """How many packs each worker should get. With several, they all finish at about the same time."""
    step_seconds: float = math.inf
    """The longest step, for an engine that cannot divide one. A GPU draws nothing on its display meanwhile."""


class Engine(ABC):
    name: str
    limits: PackLimits

    @abstractmethod
    def supports(self, trial: Trial, device: str) -> bool: ...

    @abstractmethod
    def seconds(self, trials: Sequence[Trial], device: str) -> list[float]:
        """Each trial's rough share of the time that they take to train together, on a Xeon's core or an H200."""

    def seconds_alone(self, trial: Trial) -> float:
        """The least time of a pack with this trial, if one network cannot keep the device busy."""
        return 0.0

    def bytes(self, trial: Trial) -> float:
        """The memory of one network in training, without its data."""
        net = trial.net
        size = 8 if trial.settings.dtype == "float64" else 4
        copies_of_the_weights = (6 * size + 24.0) * net.trainable_params
        activations = 1100.0 * size * net.values_per_row
        return (
            copies_of_the_weights
            + activations
            + trial.optimizer.state_bytes(net.trainable_params, batch_rows(trial) * net.outputs)
        )

    def pack_key(self, trial: Trial, device: str) -> Hashable:
        """Only trials with equal keys gain from sharing a pack."""
        return None

    def proven(self, pack: Pack, device: str) -> tuple[Engine, str]:
        """Itself if it works on this device; or else the engine to use, and a message that says why."""
        return self, ""

    @abstractmethod
    def open(self, pack: Pack, device: str) -> Trainer: ...


def has_update_rule(trial: Trial) -> bool:
    """Whether its optimiser is elementwise, so that an engine can step many networks at once."""
    return isinstance(trial.optimizer, RuleOptimizer)


def batch_rows(trial: Trial) -> int:
    rows, _, _ = trial.source.sizes(trial.settings.data)
    return min(trial.settings.train.batch_size or rows, rows)


def feeding_seconds(trials: Sequence[Trial]) -> list[float]:
    """Each trial's share of what a GPU waits for: shuffling each seed's minibatches, and the logging points."""
    train = trials[0].settings.train
    logging = (train.steps or 0) / (train.log_every or 1) * (_SECONDS_A_LOGGING_POINT / len(trials))
    loaders = [(trial.settings.data, trial.settings.seed) for trial in trials]
    users = collections.Counter(loaders)
    shuffling = max(map(expected_steps, trials)) * (train.batch_size or 0) * _SECONDS_A_SHUFFLED_ROW
    return [logging + shuffling / users[loader] for loader in loaders]


def arithmetic_seconds(trial: Trial) -> float:
    """The time to train and score a network at the arithmetic rate of one core."""
    net = trial.net
    rows, val_rows, test_rows = trial.source.sizes(trial.settings.data)
    is_cheap = isinstance(net, Architecture) and net.unit.function in _CHEAP_ACTIVATIONS
    flop_per_row = 6.0 * net.params + (60 if is_cheap else 150) * sum(net.widths)
    if isinstance(net, Kan):
        flop_per_row += _FLOP_A_SPLINE * (net.degree + 1) * sum(net.sizes[:-1])
    per_row = flop_per_row / _FLOP_PER_SECOND * (2 if trial.settings.dtype == "float64" else 1)
    gradient = per_row * (batch_rows(trial) + 32)
    step = trial.optimizer.step_seconds(net.params, rows * net.outputs, gradient)
    return expected_steps(trial) * step + per_row * (rows + val_rows + test_rows)
