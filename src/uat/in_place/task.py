"""What `uat.fit` and `uat.minimize` both come down to: a trial that starts from the caller's weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from uat.data.dataset import Column, Conventions, Dataset
from uat.data.sample import Sample
from uat.errors import UatError
from uat.models.module_info import refuse_gradient_hooks, trainable
from uat.models.network import Network
from uat.optim.optimizers import Optimizer
from uat.settings import DataSettings, Settings, nest, parse, with_values
from uat.sweep.trials.automatic import automatic_values
from uat.sweep.trials.checks import check
from uat.sweep.trials.resolve import resolve
from uat.trial import Job, Trial

type State = dict[str, Tensor]
"""Tensors that training changes, by their names in the caller's module, each in its dtype and on its device."""


@dataclass(frozen=True, eq=False)
class GivenRows:
    """A `Source` that is split already."""

    dataset: Dataset
    inputs: tuple[Column, ...] = ()
    outputs: tuple[Column, ...] = ()
    fingerprint: str = ""
    conventions = Conventions()
    ids: tuple[str, ...] = ()
    box: None = None

    @property
    def binary(self) -> bool:
        return bool(np.isin(self.dataset.y, (0, 1)).all())

    def notes(self, data: DataSettings) -> tuple[str, ...]:
        return ()

    def sizes(self, data: DataSettings) -> tuple[int, int, int]:
        return len(self.dataset.train), len(self.dataset.val), 0

    def draw(self, data: DataSettings) -> Dataset:
        return self.dataset


@dataclass(frozen=True)
class Task:
    net: Network
    start: Mapping[str, np.ndarray]
    """The network's parameters and buffers."""
    sample: Sample
    dtype: str
    """What it is trained in."""
    state_of: Callable[[Mapping[str, np.ndarray]], State]
    """From arrays like `start`."""
    measure: Callable[[State], dict[str, float]]
    """How the caller's module itself does with that state. The state that is lowest in the last entry is kept."""
    device: str = "cpu"


def trainable_parameters(module: nn.Module) -> dict[str, Tensor]:
    if not isinstance(module, nn.Module):
        raise UatError(f"The module must be a torch.nn.Module, not {type(module).__name__}.")
    if not (parameters := trainable(module)):
        raise UatError("The module has no parameters to train: none has requires_grad=True.")
    for name, tensor in parameters.items():
        if nn.parameter.is_lazy(tensor):
            raise UatError(f"The parameter {name} has no shape yet. Call the module once first.")
        if tensor.is_complex() or not tensor.isfinite().all():
            raise UatError(f"The parameter {name} must hold finite, real numbers.")
    refuse_gradient_hooks(module)
    return parameters


def reached_by(outputs: Tensor, parameters: State) -> State:
    """Those of the parameters that are in the graph of the outputs."""
    if not outputs.requires_grad:
        return {}
    gradients = torch.autograd.grad(outputs.sum(), list(parameters.values()), retain_graph=True, allow_unused=True)
    return {
        name: parameters[name] for name, gradient in zip(parameters, gradients, strict=True) if gradient is not None
    }


def settings_for(given: Mapping[str, Any]) -> tuple[Settings, dict[str, Any], tuple[str, ...]]:
    """Check values by dotted key, where None leaves the default.

    Returns them as settings, the values of the keys that apply, and the keys that are `auto`.
    """
    given = {key: value for key, value in given.items() if value is not None}
    parsed = parse(Job.from_defaults({"train.keep_best": False, "optim.weight_decay": 0.0} | given).config)
    resolved = resolve(parsed.settings)
    if unused := sorted(given.keys() - resolved.keys()):
        raise UatError(f"optim={parsed.settings.optim.name!r} takes no {unused[0].rpartition('.')[2]}.")
    return parsed.settings, resolved, parsed.automatic


def as_trial(task: Task, given: Mapping[str, Any], optimizer: Optimizer) -> Trial:
    """With the defaults and the checks that a sweep has on a table."""
    typed, resolved, automatic = settings_for(given)
    settings = msgspec.convert(nest(resolved | {"dtype": task.dtype}), Settings)
    settings = with_values(settings, automatic_values(resolved, typed, automatic, task.sample.source))
    trial = Trial(
        settings, task.sample.source, task.net, task.start, given_loss=task.sample.loss, given_optimizer=optimizer
    )
    check(trial)
    return trial
