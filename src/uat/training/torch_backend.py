"""The back end for any module on any device, and the reference that the kernel is tested against."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from uat.models.mlp import Hidden
from uat.training.backend import Backend
from uat.training.pack import Pack
from uat.training.rules import Rule

_VALUES_AT_A_TIME = 2**25
"""Rows are taken in slices, so that a stack's activations number about this many at most."""


@dataclass(frozen=True)
class Batch:
    x: Tensor  # (feeds, rows, inputs)
    y: Tensor  # (feeds, rows, outputs)
    share: Tensor  # (feeds, rows, 1): each loss term's part in its feed's mean, 0 for padding
    counts: np.ndarray


@dataclass(frozen=True)
class _Stack:
    """Neighbouring members with one architecture. Their weights are the rows of one matrix."""

    members: range
    module: nn.Module
    state: Tensor  # (3, members, params)
    gradients: Tensor  # (members, params)
    feeds: Tensor
    units: int

    @functools.cached_property
    def _shapes(self) -> dict[str, torch.Size]:
        return {name: parameter.shape for name, parameter in self.module.named_parameters()}

    def call(self, weights: Tensor, x: Tensor) -> Tensor:
        """(params,), (rows, inputs) -> (rows, outputs)"""
        parts = weights.split([shape.numel() for shape in self._shapes.values()])
        named = {name: part.view(shape) for (name, shape), part in zip(self._shapes.items(), parts, strict=True)}
        return torch.func.functional_call(self.module, named, x)

    def call_each(self, weights: Tensor, x: Tensor) -> Tensor:
        """(members, params), (members, rows, inputs) -> (members, rows, outputs)"""
        return self.call(weights[0], x[0])[None] if len(weights) == 1 else torch.vmap(self.call)(weights, x)


class TorchBackend(Backend):
    name = "torch"

    def __init__(self, pack: Pack, device: str) -> None:
        super().__init__(pack)
        self._like: dict[str, Any] = {
            "device": torch.device(device),
            "dtype": getattr(torch, pack.dtype.name),
        }
        self.state = torch.zeros(3, pack.size, **self._like)
        self.gradients = torch.zeros(pack.size, **self._like)
        self._stacks = []
        bounds = [*pack.starts, pack.size]
        for net, group in itertools.groupby(range(len(pack.members)), lambda member: pack.members[member].net):
            first, *rest = group
            members = range(first, first + 1 + len(rest))
            span = slice(bounds[members.start], bounds[members.stop])
            state, gradients = (
                array[..., span].unflatten(-1, (len(members), -1))[..., : net.params]
                for array in (self.state, self.gradients)
            )
            feeds = torch.as_tensor(pack.feed_of[members], device=device)
            module = net.build().to(**self._like)
            self._stacks.append(_Stack(members, module, state, gradients, feeds, sum(net.widths) + net.inputs))

    def read(self, array: Tensor) -> np.ndarray:
        return array.detach().to("cpu", copy=True).numpy()

    def place(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, **self._like)

    def stage(self, rows: np.ndarray, counts: np.ndarray, reuse: Batch | None = None) -> Batch:
        pack = self.pack
        real = (np.arange(rows.shape[1]) < counts[:, None])[..., None]
        values = (np.concatenate([pack.x[rows], pack.y[rows]], axis=-1) - pack.shift[:, None]) / pack.scale[:, None]
        x, y = self.place(np.where(real, values, 0.0)).split([pack.x.shape[1], pack.y.shape[1]], dim=-1)
        share = real / (np.maximum(counts, 1)[:, None, None] * pack.y.shape[1])
        return Batch(x.contiguous(), y.contiguous(), self.place(share), counts)

    def losses(self, points: Batch, live: np.ndarray, differentiate: bool = False) -> np.ndarray:
        losses = torch.full((len(self.pack.members),), torch.nan, **self._like)
        for stack, chosen in self._live_stacks(live):
            mine = losses[stack.members.start : stack.members.stop]
            mine[chosen] = self._evaluate(stack, chosen, points, differentiate)
        return self.read(losses).astype(np.float64)

    def descend(self, points: Batch, live: np.ndarray, rule: Rule, coefficients: Tensor) -> None:
        for stack, chosen in self._live_stacks(live):
            self._evaluate(stack, chosen, points, differentiate=True)
            mine = coefficients[stack.members.start : stack.members.stop][chosen].T[..., None]
            w, m, v = stack.state[:, chosen]
            stack.state[:, chosen] = torch.stack(rule(w, stack.gradients[chosen], m, v, mine))

    def predict(self, member: int, weights: np.ndarray, points: Batch) -> np.ndarray:
        feed = self.pack.feed_of[member]
        predicted = self._stack_of(member).call(self.place(weights), points.x[feed, : points.counts[feed]])
        return self.read(predicted).astype(np.float64)

    def units(self, member: int, weights: np.ndarray, points: Batch) -> list[np.ndarray]:
        seen: list[np.ndarray] = []
        with contextlib.ExitStack() as hooks:
            for layer in self._stack_of(member).module.modules():
                if isinstance(layer, Hidden):
                    hooks.enter_context(layer.register_forward_hook(lambda _, __, out: seen.append(self.read(out))))
            self.predict(member, weights, points)
        return [values.astype(np.float64) for values in seen]

    def jacobian(self, member: int, weights: np.ndarray, points: Batch, output: int) -> Tensor:
        feed, call = self.pack.feed_of[member], self._stack_of(member).call
        of_one_row = torch.func.grad(lambda own, row: call(own, row[None])[0, output])
        return torch.vmap(of_one_row, in_dims=(None, 0))(self.place(weights), points.x[feed, : points.counts[feed]]).T

    def _stack_of(self, member: int) -> _Stack:
        return next(stack for stack in self._stacks if member in stack.members)

    def _live_stacks(self, live: np.ndarray) -> Iterator[tuple[_Stack, Any]]:
        """Each stack with live members, and an index that picks them."""
        for stack in self._stacks:
            mine = live[(live >= stack.members.start) & (live < stack.members.stop)] - stack.members.start
            if len(mine) == len(stack.members):
                yield stack, slice(None)
            elif len(mine):
                yield stack, torch.as_tensor(mine, device=self.state.device)

    def _evaluate(self, stack: _Stack, chosen: Any, points: Batch, differentiate: bool) -> Tensor:
        weights = stack.state[0, chosen].detach().requires_grad_(differentiate)
        feeds, total = stack.feeds[chosen], weights.new_zeros(len(weights))
        size = max(1, _VALUES_AT_A_TIME // (len(weights) * stack.units))
        for start in range(0, points.x.shape[1], size):
            x, y, share = (array[:, start : start + size][feeds] for array in (points.x, points.y, points.share))
            with torch.set_grad_enabled(differentiate):
                z = stack.call_each(weights, x)
                if self.pack.logistic:
                    terms = nn.functional.binary_cross_entropy_with_logits(z, y, reduction="none")
                else:
                    terms = (z - y).square()
                losses = (terms * share).sum(dim=(1, 2))
                if differentiate:
                    losses.sum().backward()
            total += losses.detach()
        if weights.grad is not None:
            stack.gradients[chosen] = weights.grad
        return total
