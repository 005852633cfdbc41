"""The two functions."""

import dataclasses
import functools
from typing import Any, Literal, cast

import torch
from torch import nn

from uat.errors import UatError, choose
from uat.in_place.given_loss import LossFunction, built_in_name
from uat.in_place.residuals import Residuals, minimizing_task
from uat.in_place.rows import fitting_task
from uat.in_place.task import as_trial, settings_for
from uat.in_place.training import FitResult, train
from uat.losses import find_loss
from uat.optim.optimizers import OPTIMIZERS, Optimizer, Solver, TorchOptimizer
from uat.optim.torch_optim import instance_of

type Optim = str | type[torch.optim.Optimizer]


def _optimizer(
    optim: Optim, steps: int | None, lr: float | None, seconds: float | None
) -> tuple[Optimizer, dict[str, Any]]:
    """And the settings that go with it."""
    if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
        raise UatError(f"seconds={seconds!r} must be a positive number.")
    keys = {"train.steps": steps, "optim.lr": lr}
    if isinstance(optim, type):
        named = cast(TorchOptimizer, OPTIMIZERS["torch"])
        optimizer = dataclasses.replace(named, create=functools.partial(instance_of, optim))
        return optimizer, keys | {"optim.name": "torch", "optim.cls": optim.__name__}
    if not isinstance(optim, str) or optim == "torch":
        raise UatError("optim must be a name, such as 'precise' or 'adam', or a class, such as torch.optim.NAdam.")
    return choose("optim", optim, OPTIMIZERS), keys | {"optim.name": optim}


@torch.inference_mode(False)
def fit(
    module: nn.Module,
    x: Any,
    y: Any,
    *,
    optim: Optim = "precise",
    loss: str | LossFunction = "mse",
    validation: tuple[Any, Any] | Literal[False] | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    weight_decay: float | None = None,
    progress: bool = True,
) -> FitResult:
    """Train `module` in place, from the weights that it has, so that `module(x)` is near `y`.

    `x` and `y` are tensors or arrays with a row for each point. With `validation=(x, y)` the module gets the weights
    that did best on those rows. Without them, a solver cross-validates, and stops before it would fit noise;
    `validation=False` has it fit the rows as closely as it can.

    `optim` and `loss` are those of a sweep, or a `torch.optim.Optimizer` class and a `loss(outputs, y)`. `steps`,
    `lr` and `batch_size` have a sweep's defaults, and `seconds` bounds the time. A loss object with an `lr` trains as
    a plain torch loop does: at a constant rate, and with nothing standardised.

    Only the values of its trainable parameters change, and of batch statistics if it is in training mode. Bad input
    raises `UatError`, and leaves it untouched.
    """
    optimizer, keys = _optimizer(optim, steps, lr, seconds)
    if isinstance(loss, type) or not (isinstance(loss, str) or callable(loss)):
        raise UatError("loss must be a name, such as 'mse', a function, or a module, such as torch.nn.HuberLoss().")
    is_a_plain_loop = not isinstance(loss, str) and lr is not None
    loss = built_in_name(loss, size_counts=is_a_plain_loop) or loss
    keys |= {"optim.schedule": "constant"} if is_a_plain_loop and "optim.schedule" in optimizer.keys else {}
    keys |= {"train.loss": loss if isinstance(loss, str) else None}
    keys |= {"train.batch_size": batch_size, "optim.weight_decay": weight_decay}
    settings_for(keys)  # it refuses bad values before the module is run
    is_a_solver, given_rows = isinstance(optimizer, Solver), None if validation is False else validation
    found_loss = find_loss(loss) if isinstance(loss, str) else loss
    task = fitting_task(module, x, y, given_rows, found_loss, is_a_solver, standardises=not is_a_plain_loop)
    cross_validates = is_a_solver and validation is None
    return train(module, task, as_trial(task, keys, optimizer), seconds, progress, cross_validates)


@torch.inference_mode(False)
def minimize(
    module: nn.Module,
    residuals: Residuals,
    *,
    optim: Optim = "precise",
    steps: int | None = None,
    seconds: float | None = None,
    lr: float | None = None,
    progress: bool = True,
) -> FitResult:
    """Train `module` in place, so that the sum of the squares of `residuals(module)` is least.

    `residuals` returns a tensor of any shape, or several. It may differentiate the module by its inputs, with
    `torch.func` or with `torch.autograd.grad(..., create_graph=True)`, and must give the same values for the same
    weights. It runs in the module's own dtype, so call `module.double()` for more than about six digits.

    The other arguments are those of `fit`.
    """
    optimizer, keys = _optimizer(optim, steps, lr, seconds)
    settings_for(keys)
    task = minimizing_task(module, residuals)
    all_rows = {"train.batch_size": len(task.sample.dataset.train)} if "train.batch_size" in optimizer.keys else {}
    return train(module, task, as_trial(task, keys | all_rows, optimizer), seconds, progress, cross_validates=False)
