"""The two functions."""

from typing import Any

import torch
from torch import nn

from uat.errors import UatError
from uat.in_place.residuals import Residuals, minimizing_task
from uat.in_place.rows import fitting_task
from uat.in_place.task import as_trial, settings_for
from uat.in_place.training import FitResult, train
from uat.losses import find_loss
from uat.optim.optimizers import OPTIMIZERS, Solver

type Optim = str | type[torch.optim.Optimizer]


def _optimizer_keys(optim: Optim, steps: int | None, lr: float | None, seconds: float | None) -> dict[str, Any]:
    if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
        raise UatError(f"seconds={seconds!r} must be a positive number.")
    keys = {"optim.name": optim, "train.steps": steps, "optim.lr": lr}
    if isinstance(optim, type):
        keys |= {"optim.name": "torch", "optim.cls": f"{optim.__module__}.{optim.__qualname__}"}
    elif not isinstance(optim, str) or optim == "torch":
        raise UatError("optim must be a name, such as 'precise' or 'adam', or a class, such as torch.optim.NAdam.")
    return keys


@torch.inference_mode(False)
def fit(
    module: nn.Module,
    x: Any,
    y: Any,
    *,
    optim: Optim = "precise",
    loss: str = "mse",
    validation: tuple[Any, Any] | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    weight_decay: float | None = None,
    progress: bool = True,
) -> FitResult:
    """Train `module` in place, from the weights that it has, so that `module(x)` is near `y`.

    `x` and `y` are tensors or arrays with a row for each point. With `validation=(x, y)` the module gets the weights
    that did best on those rows, which noisy data need; else those that did best on the training rows.

    `optim` and `loss` are those of a sweep, and `optim` may also be a `torch.optim.Optimizer` class. `steps`, `lr`
    and `batch_size` have a sweep's defaults, and `seconds` bounds the time.

    Only the values of its trainable parameters change, and of batch statistics if it is in training mode. Bad input
    raises `UatError`, and leaves it untouched.
    """
    keys = _optimizer_keys(optim, steps, lr, seconds)
    keys |= {"train.loss": loss, "train.batch_size": batch_size, "optim.weight_decay": weight_decay}
    is_for_a_solver = isinstance(OPTIMIZERS[settings_for(keys)[0].optim.name], Solver)
    task = fitting_task(module, x, y, validation, find_loss(loss), is_for_a_solver)
    return train(module, task, as_trial(task, keys), seconds, progress)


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
    keys = _optimizer_keys(optim, steps, lr, seconds)
    takes_batches = "train.batch_size" in OPTIMIZERS[settings_for(keys)[0].optim.name].keys
    task = minimizing_task(module, residuals)
    all_rows = {"train.batch_size": len(task.sample.dataset.train)} if takes_batches else {}
    return train(module, task, as_trial(task, keys | all_rows), seconds, progress)
