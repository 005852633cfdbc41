"""Trying the user's code on fixed inputs. What it gives is part of a trial's hash, since it may read other files.

The inputs depend on no trial's size or seed, so that the trials of a sweep stay comparable.
"""

import contextlib
import dataclasses
import hashlib
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from uat import usercode
from uat.errors import UatError
from uat.losses import Loss
from uat.models.architecture import Architecture
from uat.models.module_info import trainable
from uat.models.modules import build_module, convert
from uat.models.network import Network
from uat.optim.optimizers import TorchOptimizer
from uat.optim.torch_optim import step_with
from uat.seeding import seeded_everywhere
from uat.settings import OptimSettings

_SHAPES = ((8, 8), (32, 32), (64,), (48,) * 4)
"""The widths to try a network at. A factory may refuse some."""
_ROWS = 64
_DIGITS = 7
"""Machines differ in the last of float64's 16."""


class Behaviour(NamedTuple):
    digest: str
    """Empty if the code gives other values each time."""
    changes_globals: bool


def behaviour_of(attempt: Callable[[], list[Tensor]], modules: list[str]) -> Behaviour:
    """The first attempt may fill caches, so only the second must leave the globals as they are."""

    def digest() -> str:
        with seeded_everywhere(0), torch.enable_grad():
            values = [value for tensor in attempt() for value in tensor.detach().flatten().tolist()]
        return hashlib.sha256(" ".join(f"{value + 0.0:.{_DIGITS}g}" for value in values).encode()).hexdigest()[:8]

    first, before = digest(), usercode.global_state(modules)
    return Behaviour(first if first == digest() else "", usercode.global_state(modules) != before)


def _inputs(rows: int, columns: int) -> Tensor:
    """Of all sizes from 0.01 to 100."""
    return torch.tensor(np.random.default_rng(0).standard_normal((rows, columns)) * np.logspace(-2, 2, rows)[:, None])


def _values_and_slopes(module: nn.Module, x: Tensor) -> list[Tensor]:
    """Also away from its initial weights, where a zero may hide what it computes, and in training mode."""
    found, parameters = [module.eval()(x).detach()], list(trainable(module).values())
    with torch.no_grad():
        for parameter in parameters:
            parameter += 0.1 * torch.tensor(np.random.default_rng(0).standard_normal(parameter.shape)).to(parameter)
    for is_training in (False, True):
        found.append(outputs := module.train(is_training)(x.requires_grad_()))
        found += torch.autograd.grad(outputs.sum(), [x], materialize_grads=True) if outputs.requires_grad else []
    return found


def try_network(net: Network) -> list[Tensor]:
    """In float64, if it runs in that."""
    if isinstance(net, Architecture):  # only its activation is the user's
        net = Architecture(1, 1, net.widths, net.activation, activation_args=net.activation_args)
    for widths, dtype in itertools.product((*_SHAPES, net.widths), (torch.float64, torch.float32)):
        with contextlib.suppress(Exception):  # the trial's own network has been built and run already
            module = convert(build_module(dataclasses.replace(net, widths=widths), seed=0), dtype)
            return _values_and_slopes(module, _inputs(_ROWS, net.inputs).to(dtype))
    return []


def try_loss(loss: Loss, outputs: int) -> list[Tensor]:
    predictions = torch.linspace(-3, 3, 15 * outputs).reshape(15, outputs).requires_grad_()
    with usercode.blamed_on_user(f"{loss.code}(predictions, targets), both of shape (rows, outputs),"):
        value = loss.terms(predictions, predictions.detach().flip(0) / 2)
    if not (isinstance(value, Tensor) and value.requires_grad):
        raise UatError(f"{loss.code} must return a tensor that autograd can differentiate by the predictions.")
    pairs, found = _inputs(2 * _ROWS, outputs).reshape(_ROWS, 2, outputs), []
    for rows in pairs.split(_ROWS // 4):  # or the largest would swamp the others
        with contextlib.suppress(Exception):  # it need not take every value
            found.append(loss.terms(rows[:, 0], rows[:, 1]))
    return [*found, loss.terms(predictions.double(), predictions.detach().double().flip(0) / 2)]


def try_optimizer(optimizer: TorchOptimizer, optim: OptimSettings) -> list[Tensor]:
    """A few steps on a matrix and a bias."""
    shapes = {"weight": (2, 2), "bias": (2,)}
    parameters = {name: torch.ones(shape, dtype=torch.float64, requires_grad=True) for name, shape in shapes.items()}

    def closure() -> Tensor:
        for parameter in parameters.values():
            parameter.grad = parameter.detach().cumsum(0).cos()
        return torch.ones(())

    for instance in optimizer.create(parameters, optim):
        with usercode.blamed_on_user(f"A step of {optim.cls or optim.name}"), seeded_everywhere(0):
            for _ in range(3):
                step_with(instance, closure)
    return list(parameters.values())


def try_sampler(path: str, inputs: int) -> list[Tensor]:
    with usercode.blamed_on_user(path):
        return [torch.tensor(np.array(usercode.load(path)(np.random.default_rng(0), _ROWS, inputs), np.float64))]
