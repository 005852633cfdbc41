"""Stepping one network with `torch.optim`, on gradients from whichever engine has it."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from uat.engines.trainer import Trainer
from uat.fitting.steppers import State, Stepper
from uat.optim.optimizers import TorchOptimizer
from uat.optim.schedules import learning_rate
from uat.optim.torch_optim import load_state, save_state, step_with
from uat.seeding import seeded


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """So that a step rounds the same in this process as in a worker."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class TorchStepper(Stepper):
    """The optimiser's parameters are views of the trainer's weights, each in its layer's shape."""

    def __init__(self, trainer: Trainer, optimizer: TorchOptimizer) -> None:
        super().__init__(trainer)
        (trial,) = self.pack.trials
        self._optim, self._seed = trial.settings.optim, trial.settings.seed
        weights, gradients = (torch.as_tensor(flat) for flat in (trainer.weights, trainer.gradients))
        self._parameters = {name: view.requires_grad_() for name, view in trial.net.unpack(weights).items()}
        self._gradients = trial.net.unpack(gradients)
        self._optimizers = optimizer.create(self._parameters, self._optim)
        self._device = weights.device

    def run(self, active: np.ndarray, start: int, stop: int) -> dict[int, int]:
        first, *others = self._optimizers
        may_draw = not type(first).__module__.startswith("torch.")
        with _one_thread():
            for step in range(start, stop) if len(active) else ():
                for group in (group for optimizer in self._optimizers for group in optimizer.param_groups):
                    group["lr"] = learning_rate(self._optim, step, self.total_steps)
                closure = functools.partial(self._backward, next(self.trainer.batches(step, step + 1)), active, step)
                with seeded(self._seed, 6, step, device=self._device) if may_draw else contextlib.nullcontext():
                    step_with(first, closure)
                for optimizer in others:
                    step_with(optimizer, closure=lambda: None)
        return {}

    def _backward(self, batch: Any, active: np.ndarray, step: int) -> torch.Tensor:
        loss = self.trainer.losses(batch, active, backward=True, step=step)[0]
        for name, parameter in self._parameters.items():
            parameter.grad = self._gradients[name].clone()  # an optimiser may keep it
        return torch.as_tensor(loss)

    def metrics(self, step: int) -> dict[str, np.ndarray]:
        return {"learning_rate": np.array([learning_rate(self._optim, step, self.total_steps)])}

    def state_dict(self, index: int) -> State:
        return {"state_dict": np.frombuffer(save_state(self._optimizers), np.uint8)}

    def load_state_dict(self, index: int, state: Mapping[str, np.ndarray]) -> None:
        load_state(self._optimizers, state["state_dict"].tobytes())
