"""The task of `uat.minimize`. Each residual is a row, whose input is its number and whose target is zero."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from uat.data.dataset import Dataset
from uat.data.sample import Sample, Scaling
from uat.errors import UatError
from uat.in_place.task import GivenRows, State, Task, reached_by, trainable_parameters
from uat.losses import LOSSES
from uat.models.module_info import info_of
from uat.models.network import Given
from uat.usercode import blamed_on_user

type Residuals = Callable[[nn.Module], Tensor | Sequence[Tensor]]

_DRAWS = 4
_WRONG = 0.1
"""A derivative that is off by this share in every draw."""
_ALIKE = 100.0
"""Tensors to which the residuals are this much more or less sensitive than to most are measured in other units."""


class _Lending(TorchFunctionMode):
    """Puts other tensors in the place of some, wherever torch is given them."""

    def __init__(self, by_id: Mapping[int, Tensor]) -> None:
        super().__init__()
        self._by_id = by_id

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        arguments, options = tree_map(lambda value: self._by_id.get(id(value), value), (arguments, options or {}))
        return function(*arguments, **options)


class _Call(nn.Module):
    """So that `functional_call` can lend the caller's module other weights while their function runs."""

    def __init__(self, module: nn.Module, residuals: Residuals) -> None:
        super().__init__()
        self.module, self._residuals = module, residuals
        self.reached_directly: State = {}
        """The parameters that the function also reaches by names of its own, and not through the module."""

    def forward(self, by_id: Mapping[int, Tensor]) -> Tensor:
        with (
            torch.enable_grad(),
            _Lending(by_id) if by_id else contextlib.nullcontext(),
        ):  # the function may differentiate the module
            found = self._residuals(self.module)
        parts: Sequence[Any] = found if isinstance(found, tuple | list) and found else [found]
        for part in parts:
            if not (isinstance(part, Tensor) and part.is_floating_point()):
                kind = part.dtype if isinstance(part, Tensor) else type(part).__name__
                raise UatError(f"residuals(module) must return a tensor of real numbers, or several, not {kind}.")
        if isinstance(found, Tensor) and not found.ndim and sum(map(Tensor.numel, self.module.parameters())) > 1:
            raise UatError(
                "residuals(module) gave 1 value with no axis. Return the residuals themselves, not their loss."
            )
        return torch.cat([part.reshape(-1) for part in parts])

    def with_state(self, state: State) -> Tensor:
        # A module in training mode may write to its buffers.
        buffers = {name: tensor.clone() for name, tensor in self.module.named_buffers()}
        lent = {f"module.{name}": tensor for name, tensor in (buffers | state).items()}
        direct = {id(parameter): state[name] for name, parameter in self.reached_directly.items()}
        return torch.func.functional_call(self, lent, (direct,))


class _AsRows(nn.Module):
    """It has weights of its own, on the CPU. The caller's module is no part of it, and so is never converted."""

    def __init__(self, residuals: Callable[[Sequence[Tensor]], Tensor], weights: Sequence[Tensor]) -> None:
        super().__init__()
        self.weights, self._residuals = nn.ParameterList(tensor.clone() for tensor in weights), residuals

    def forward(self, numbers: Tensor) -> Tensor:
        return self._residuals(list(self.weights)).to(numbers)[numbers.long()]


def _first_residuals(call: _Call, leaves: State) -> Tensor:
    """Refuses a problem that no solver could start on."""
    with blamed_on_user("residuals(module)"):
        residuals, again = call.with_state(leaves), call.with_state(leaves)
    if not len(residuals):
        raise UatError("residuals(module) gave no values.")
    for (place,) in (~residuals.isfinite()).nonzero()[:1].tolist():
        raise UatError(f"Residual {place} of {len(residuals):,} is {residuals[place].item()} at the initial weights.")
    rounding = 100 * torch.finfo(residuals.dtype).eps * residuals.abs().max().item()
    if again.shape != residuals.shape or not torch.allclose(residuals, again, rtol=0, atol=rounding):
        raise UatError(
            "residuals(module) gave other values when it was called again. Draw any random points before the call, "
            "and call module.eval() if it has dropout."
        )
    return residuals


def _sensitivities(residuals: Tensor, leaves: State) -> np.ndarray:
    """For each tensor, about the size of the residuals' derivatives by one of its entries."""
    sizes, rng = np.zeros(len(leaves)), np.random.default_rng(0)
    for _ in range(_DRAWS if residuals.requires_grad else 0):
        direction = torch.tensor(rng.standard_normal(len(residuals))).to(residuals)
        with blamed_on_user("Differentiating residuals(module)"):
            gradients = torch.autograd.grad(residuals, [*leaves.values()], direction, True, materialize_grads=True)
        sizes += [_root_mean_square(gradient) for gradient in gradients]
    for name, size in zip(leaves, sizes, strict=True):
        if not np.isfinite(size):
            raise UatError(f"The residuals' derivatives by {name} are not finite at the initial weights.")
    if not sizes.any():
        raise UatError(
            "The residuals do not depend on the module's parameters at their initial values. Start elsewhere, or "
            "if they come from torch.autograd.grad, give it create_graph=True."
        )
    return sizes


def _check_derivatives(call: _Call, leaves: State, units: Sequence[float]) -> None:
    """Autograd must agree with a finite difference. It is tried beside the initial weights, which may be on a kink."""
    rng = np.random.default_rng(0)
    length = float(np.finfo(_least_precise(leaves)).eps) ** 0.4

    def drawn(like: Tensor) -> Tensor:
        return torch.tensor(rng.standard_normal(like.shape)).to(like)

    sizes = [
        torch.where(leaf != 0, leaf.detach().abs(), unit) for leaf, unit in zip(leaves.values(), units, strict=True)
    ]
    for _ in range(_DRAWS):
        near = [(leaf + 1e-2 * size * drawn(size)).detach() for leaf, size in zip(leaves.values(), sizes, strict=True)]
        direction = [length * size * drawn(size) for size in sizes]
        points = [
            [(at + sign * step).requires_grad_() for at, step in zip(near, direction, strict=True)]
            for sign in (0, 1, -1)
        ]
        middle, above, below = (call.with_state(dict(zip(leaves, point, strict=True))) for point in points)
        change = (above - below).detach() / 2
        gradients = torch.autograd.grad(middle, points[0], change, materialize_grads=True)
        by_autograd = sum(float((gradient * step).sum()) for gradient, step in zip(gradients, direction, strict=True))
        by_difference = float(change.double().square().sum())
        rounding = 100 * torch.finfo(middle.dtype).eps * _root_mean_square(middle)
        if not (abs(by_autograd - by_difference) > _WRONG * by_difference and _root_mean_square(change) > rounding):
            return
    raise UatError(
        "The residuals depend on the parameters in a way that autograd's graph misses. Give torch.autograd.grad "
        "create_graph=True, and use no detach(), item(), no_grad or NumPy on what depends on them."
    )


def _least_precise(tensors: State) -> str:
    return "float64" if all(tensor.dtype == torch.float64 for tensor in tensors.values()) else "float32"


def _units(sensitivities: np.ndarray) -> list[float]:
    """A solver damps all weights alike, which fails on a rate of 1e-4 beside an amount of 5,000."""
    usual = np.exp(np.median(np.log(sensitivities[sensitivities > 0])))
    ratios = usual / np.where(sensitivities > 0, sensitivities, usual)
    return [1.0 if 1 / _ALIKE < ratio < _ALIKE else 2.0 ** round(math.log2(ratio)) for ratio in ratios]


def _root_mean_square(values: Tensor) -> float:
    return float(torch.linalg.vector_norm(values.detach().cpu().double())) / math.sqrt(max(values.numel(), 1))


def minimizing_task(module: nn.Module, residuals: Residuals) -> Task:
    """The function holds tensors of the module's dtype and device, so that is where it runs."""
    parameters, call = trainable_parameters(module), _Call(module, residuals)
    leaves = {name: tensor.detach().clone().requires_grad_() for name, tensor in parameters.items()}
    call.reached_directly = reached_by(_first_residuals(call, leaves), parameters)
    first = call.with_state(leaves)
    units, first_size = _units(_sensitivities(first, leaves)), _root_mean_square(first) or 1.0
    _check_derivatives(call, leaves, units)
    weights = [tensor.detach().cpu().double() / unit for tensor, unit in zip(leaves.values(), units, strict=True)]

    def as_own(tensors: Sequence[Tensor]) -> State:
        each = zip(parameters.items(), tensors, units, strict=True)
        return {name: (tensor * unit).to(like) for (name, like), tensor, unit in each}

    def scaled_residuals(tensors: Sequence[Tensor]) -> Tensor:
        values = call.with_state(as_own(tensors))
        if len(values) != len(first):
            raise UatError(f"residuals(module) gave {len(first):,} values at first, and then {len(values):,}.")
        return values / first_size

    def build() -> nn.Module:
        return _AsRows(scaled_residuals, weights)

    def state_of(arrays: Mapping[str, np.ndarray]) -> State:
        return as_own([torch.tensor(arrays[name]) for name in net.shapes])

    def measure(state: State) -> dict[str, float]:
        leaves = {name: tensor.detach().requires_grad_() for name, tensor in state.items()}
        return {"train_rmse": _root_mean_square(call.with_state(leaves))}

    net = Given(
        1,
        1,
        (),
        build,
        couples_rows=True,
        dtype=_least_precise(parameters),
        names=tuple(parameters),
        module_info=info_of(build()),
    )
    numbers = np.arange(len(first))
    dataset = Dataset(numbers[:, None].astype(np.float64), np.zeros((len(first), 1)), numbers, numbers, numbers[:0])
    sample = Sample(GivenRows(dataset), dataset, Scaling(np.zeros(2), np.ones(2), 1), LOSSES["mse"])
    start = {name: tensor.numpy() for name, tensor in zip(net.shapes, weights, strict=True)}
    return Task(net, start, sample, "float64", state_of, measure)
