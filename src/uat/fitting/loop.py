"""The one training loop. It owns logging points, early stopping and checkpoints; a stepper only moves weights."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from uat.data.dataset import thinned
from uat.engines.engine import Engine
from uat.engines.pack import Pack
from uat.engines.trainer import Trainer
from uat.fitting.metrics import Observation, measure
from uat.fitting.monitor import Ending, Monitor
from uat.fitting.regridding import Regridding
from uat.fitting.steppers import RuleStepper, SolverStepper, State, Stepper
from uat.models.kan.design import Kan
from uat.optim.optimizers import RuleOptimizer, Solver, TorchOptimizer


def _stepper(trainer: Trainer) -> Stepper:
    optimizer = trainer.pack.optimizer
    if isinstance(optimizer, RuleOptimizer):
        return RuleStepper(trainer, optimizer.rule)
    if isinstance(optimizer, Solver):
        return SolverStepper(trainer, optimizer)
    from uat.fitting.torch_stepper import TorchStepper  # the others need no torch

    assert isinstance(optimizer, TorchOptimizer)
    return TorchStepper(trainer, optimizer)


def _prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> State:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def _under(prefix: str, arrays: Mapping[str, np.ndarray]) -> State:
    return {name.removeprefix(f"{prefix}."): array for name, array in arrays.items() if name.startswith(f"{prefix}.")}


@dataclass(frozen=True)
class Trained:
    """What training made of one network. It is on the host, and can be sent to another process."""

    weights: np.ndarray
    """Flat. Under early stopping, they and the buffers are those with the best validation loss."""
    buffers: State
    best_step: int
    """The step that they are from."""
    ending: Ending
    history: np.ndarray
    """(logging points, 3): the step, and the training and validation loss."""
    seconds: float
    gradient_fade: float
    engine: str
    device: str


class Training:
    """A pack between two steps."""

    def __init__(self, pack: Pack, engine: Engine, device: str) -> None:
        self.pack, self.engine, self.device = pack, engine, device
        self.trainer = trainer = engine.open(pack, device)
        self.monitor = Monitor(pack)
        self._stepper = _stepper(trainer)
        if any(isinstance(net, Kan) for net in pack.nets):
            self._stepper = Regridding(self._stepper)
        self._val_batch = trainer.load_batch(*pack.select([thinned(dataset.val) for dataset in pack.datasets]))

        self.step = -1
        self.active = np.arange(len(pack))
        """The networks that have not ended."""
        self.endings: dict[int, Ending] = {}
        self.seconds = np.zeros(len(pack))
        """Each network's share of the time so far."""
        self.gradient_fade = np.full(len(pack), np.nan)
        """The first layer's gradient norm over the last layer's, at the initial weights."""
        self._history: list[np.ndarray] = []
        """For each logging point, (networks, 3): the step, and the training and validation loss."""
        self._best_weights = trainer.to_device(np.zeros(pack.size, pack.dtype))
        self._best_buffers: dict[int, State] = {}

    def advance(self, most: int) -> Observation | None:
        """Train up to the next logging point, and observe it; or take `most` steps, if that is short of it.

        The first call only observes the initial weights. How the steps are divided changes no result.
        """
        train, converged_at = self.pack.settings.train, self.monitor.converged_at
        assert train.steps is not None and train.log_every is not None
        logging_point = min((self.step // train.log_every + 1) * train.log_every, train.steps)
        stop = min(logging_point, self.step + most)
        if stop > 0:
            moving = self.active[converged_at[self.active] < 0]
            for index, step in self._stepper.run(moving, self.step, stop).items():
                converged_at[index] = step
        nothing_moves = np.all(converged_at[self.active] >= 0)
        self.step = logging_point if nothing_moves else stop
        return self._observe() if self.step == logging_point else None

    def _observe(self) -> Observation:
        trainer, monitor, step, active = self.trainer, self.monitor, self.step, self.active
        next_batch = next(trainer.batches(step, step + 1))
        metrics, layer_metrics = measure(trainer, next_batch, self._val_batch, active, active[monitor.has_val[active]])
        train_loss, val_loss = metrics["loss/train"], metrics["loss/val"]
        self._history.append(np.stack([np.full(len(train_loss), step), train_loss, val_loss], axis=1))
        if step == 0:
            norms = (layer_metrics["gradient_norm"][self.pack.layers(index)] for index in range(len(self.pack)))
            self.gradient_fade[:] = [layers[0] / layers[-1] for layers in norms]
        if improved := monitor.record(step, train_loss, val_loss):
            self._keep_as_best(improved)
        if ended := monitor.endings(step, train_loss, active, self._stepper.why_not_converged):
            self.endings |= ended
            self.active = active[~np.isin(active, list(ended))]
        else:  # a stack that has lost a network rounds differently
            trainer.gradients_at = step
        return Observation(step, time.time(), active, metrics | self._stepper.metrics(step), layer_metrics)

    def _keep_as_best(self, indices: list[int]) -> None:
        self.trainer.copy_weights(indices, into=self._best_weights)
        for index in indices:
            if self.pack.nets[index].changes_buffers:
                self._best_buffers[index] = self.trainer.buffers(index)

    def _history_of(self, indices: list[int]) -> np.ndarray:
        """(networks, logging points, 3)"""
        return np.stack([point[indices] for point in self._history], axis=1)

    def val_loss(self, index: int) -> float:
        """That of the weights of a network that has just ended. Infinite if it diverged."""
        if self.endings[index].name == "diverged":
            return np.inf
        best = self.monitor.best_val_loss[index]
        return float(best if np.isfinite(best) else self._history[-1][index, 2])

    def trained(self, indices: list[int]) -> list[Trained]:
        """Networks that have ended, or as they are now."""
        trainer, has_best = self.trainer, np.isfinite(self.monitor.best_val_loss)
        last_weights = trainer.to_host(trainer.weights)
        best_weights = trainer.to_host(self._best_weights) if has_best[indices].any() else last_weights
        endings = {index: self.endings.get(index, Ending("still_improving", self.step)) for index in indices}
        return [
            Trained(
                weights=(best_weights if has_best[index] else last_weights)[self.pack.span(index)].copy(),
                buffers=(has_best[index] and self._best_buffers.get(index)) or trainer.buffers(index),
                best_step=int(self.monitor.best_step[index]) if has_best[index] else endings[index].steps,
                ending=endings[index],
                history=history,
                seconds=float(self.seconds[index]),
                gradient_fade=float(self.gradient_fade[index]),
                engine=self.engine.name,
                device=self.device,
            )
            for index, history in zip(indices, self._history_of(indices), strict=True)
        ]

    def state_dict(self, index: int) -> State:
        """All that one network needs to go on from `self.step`, on any engine."""
        return {
            "weights": self.trainer.get_weights(index),
            "best_weights": self.trainer.to_host(self._best_weights[self.pack.span(index)]),
            "history": self._history_of([index])[0],
            "seconds": np.asarray(self.seconds[index]),
            "gradient_fade": np.asarray(self.gradient_fade[index]),
            **_prefixed("buffers", self.trainer.buffers(index)),
            **_prefixed("best_buffers", self._best_buffers.get(index, {})),
            **_prefixed("optimizer", self._stepper.state_dict(index)),
            **_prefixed("monitor", {name: np.asarray(getattr(self.monitor, name)[index]) for name in Monitor.STATE}),
        }

    def load_state_dicts(self, step: int, states: Sequence[Mapping[str, np.ndarray]]) -> None:
        """Each network's, all from one step."""
        self.step = step
        self._history = list(np.stack([state["history"] for state in states], axis=1))
        for index, state in enumerate(states):
            self.trainer.set_weights(index, state["weights"])
            self._best_weights[self.pack.span(index)] = self.trainer.to_device(state["best_weights"])
            self.seconds[index] = state["seconds"]
            self.gradient_fade[index] = state["gradient_fade"]
            self.trainer.set_buffers(index, _under("buffers", state))
            self._best_buffers[index] = _under("best_buffers", state)
            self._stepper.load_state_dict(index, _under("optimizer", state))
            for name, value in _under("monitor", state).items():
                getattr(self.monitor, name)[index] = value
