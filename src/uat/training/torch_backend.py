"""The back end for any module on any device, and the reference that the kernel is tested against."""

import contextlib
import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from uat.models.mlp import Hidden
from uat.models.survey import seeded
from uat.training.backend import Backend
from uat.training.pack import Pack
from uat.training.rules import Rule
from uat.training.stack import Stack

_VALUES_AT_A_TIME = 2**25
"""Rows are taken in slices, so that a stack's activations number about this many at most."""


@dataclass(frozen=True)
class Batch:
    x: Tensor  # (feeds, rows, inputs)
    y: Tensor  # (feeds, rows, outputs)
    share: Tensor  # (feeds, rows, 1): each loss term's part in its feed's mean, 0 for padding
    counts: np.ndarray


@dataclass(frozen=True)
class _Group:
    """Neighbouring members with one architecture. Their weights are the rows of one matrix."""

    members: slice
    stack: Stack
    state: Tensor  # (3, members, trained)
    gradients: Tensor  # (members, trained)
    feeds: Tensor


class TorchBackend(Backend):
    name = "torch"

    def __init__(self, pack: Pack, device: str) -> None:
        super().__init__(pack)
        self.state = torch.zeros(3, pack.size, device=device, dtype=getattr(torch, pack.dtype.name))
        self.gradients = self.state.new_zeros(pack.size)
        with warnings.catch_warnings(action="ignore"):  # that the rows are read-only; on the CPU they are not copied
            rows = pack.x, pack.y, pack.shift[:, None], pack.scale[:, None]
            self._x, self._y, self._shift, self._scale = (torch.as_tensor(each, device=device) for each in rows)
        if self.state.is_cuda:
            # TF32 keeps about three digits, which would put a floor under every error.
            torch.set_float32_matmul_precision(
                {None: "highest", "tf32": "high", "bfloat16": "medium"}[pack.settings.train.matmul]
            )
        self._groups, bounds, first = list[_Group](), [*pack.starts, pack.size], 0
        for net, alike in itertools.groupby(pack.members, lambda member: member.net):
            members = slice(first, first := first + len(list(alike)))
            state, gradients = (
                array[..., bounds[members.start] : bounds[first]].unflatten(-1, (first - members.start, -1))[
                    ..., : net.trained
                ]
                for array in (self.state, self.gradients)
            )
            feeds = torch.as_tensor(pack.feed_of[members], device=device)
            self._groups.append(_Group(members, Stack(pack.members[members], self.state), state, gradients, feeds))

    def read(self, array: Tensor) -> np.ndarray:
        return array.detach().to("cpu", copy=True).numpy()

    def place(self, array: np.ndarray) -> Tensor:
        return self.state.new_tensor(array)

    def place_rows(self, rows: np.ndarray) -> Tensor:
        return torch.as_tensor(rows, device=self.state.device)

    def stage(self, rows: Any, counts: np.ndarray, reuse: Batch | None = None) -> Batch:
        rows, inputs = self.place_rows(rows), self._x.shape[1]
        if reuse is None:
            real = (np.arange(rows.shape[1]) < counts[:, None])[..., None]
            share = self.place(real / (np.maximum(counts, 1)[:, None, None] * self._y.shape[1]))
            x, y = (share.new_empty(*rows.shape, each.shape[1]) for each in (self._x, self._y))
            reuse = Batch(x, y, share, counts)
        for staged, values, columns in ((reuse.x, self._x, slice(inputs)), (reuse.y, self._y, slice(inputs, None))):
            scaled = (values[rows] - self._shift[..., columns]) / self._scale[..., columns]
            staged.copy_(torch.where(reuse.share > 0, scaled, 0.0))
        return reuse

    def losses(self, points: Batch, live: np.ndarray, differentiate: bool = False) -> np.ndarray:
        losses = self.state.new_full((len(self.pack.members),), torch.nan)
        for group, chosen in self._live_groups(live):
            losses[group.members][chosen] = self._evaluate(group, chosen, points, differentiate)
        return self.read(losses).astype(np.float64)

    def descend(self, points: Batch, live: np.ndarray, rule: Rule, coefficients: Tensor, step: int) -> None:
        for group, chosen in self._live_groups(live):
            with self._training_mode(group, step):
                self._evaluate(group, chosen, points, differentiate=True)
            w, m, v = group.state[:, chosen]
            after = rule(w, group.gradients[chosen], m, v, coefficients[group.members][chosen].T[..., None])
            for part, values in zip(group.state, after, strict=True):
                part[chosen] = values

    def predict(self, member: int, weights: np.ndarray, points: Batch) -> np.ndarray:
        stack, fixed, x = self._alone(member, points)
        return self.read(stack.call(self.place(weights), fixed, x)).astype(np.float64)

    def units(self, member: int, weights: np.ndarray, points: Batch, which: np.ndarray) -> np.ndarray:
        seen: list[np.ndarray] = []
        with contextlib.ExitStack() as hooks:
            for layer in self._group_of(member).stack.module.modules():
                if isinstance(layer, Hidden):
                    hooks.enter_context(layer.register_forward_hook(lambda _, __, out: seen.append(self.read(out))))
            self.predict(member, weights, points)
        return np.concatenate(seen, axis=1)[:, which].astype(np.float64)

    def jacobian(self, member: int, weights: np.ndarray, points: Batch, output: int) -> Tensor:
        stack, fixed, x = self._alone(member, points)
        return stack.jacobian(self.place(weights), fixed, x, output)

    def fixed(self, member: int) -> dict[str, np.ndarray]:
        group = self._group_of(member)
        return {name: self.read(part) for name, part in group.stack.fixed_of(member - group.members.start).items()}

    def set_fixed(self, member: int, arrays: dict[str, np.ndarray]) -> None:
        group = self._group_of(member)
        for name, array in arrays.items():
            group.stack.fixed[name][member - group.members.start] = torch.tensor(array)

    def _group_of(self, member: int) -> _Group:
        return next(group for group in self._groups if member < group.members.stop)

    def _alone(self, member: int, points: Batch) -> tuple[Stack, dict[str, Tensor], Tensor]:
        group, feed = self._group_of(member), self.pack.feed_of[member]
        return group.stack, group.stack.fixed_of(member - group.members.start), points.x[feed, : points.counts[feed]]

    def _live_groups(self, live: np.ndarray) -> Iterator[tuple[_Group, Any]]:
        """Each group with live members, and an index that picks them."""
        for group in self._groups:
            mine = live[(live >= group.members.start) & (live < group.members.stop)] - group.members.start
            if len(mine) == len(group.feeds):
                yield group, slice(None)
            elif len(mine):
                yield group, torch.as_tensor(mine, device=self.state.device)

    @contextlib.contextmanager
    def _training_mode(self, group: _Group, step: int) -> Iterator[None]:
        """Turn dropout and batch statistics on. A network that has them is alone in its pack."""
        if not group.stack.net.moody:
            yield
            return
        with seeded(self.pack.settings.seed, 5, step):
            group.stack.module.train()
            yield
            group.stack.module.eval()

    def _evaluate(self, group: _Group, chosen: Any, points: Batch, differentiate: bool) -> Tensor:
        weights, net = group.state[0, chosen].detach().requires_grad_(differentiate), group.stack.net
        feeds, fixed, total = group.feeds[chosen], group.stack.fixed_of(chosen), weights.new_zeros(len(weights))
        size = max(2, _VALUES_AT_A_TIME // (len(weights) * (sum(net.widths) + net.inputs)))
        for start in range(0, points.x.shape[1], size):
            x, y, share = (
                array[:, start : start + size].index_select(0, feeds) for array in (points.x, points.y, points.share)
            )
            with torch.set_grad_enabled(differentiate):
                z = group.stack.call_each(weights, fixed, x)
                if self.pack.logistic:
                    terms = nn.functional.binary_cross_entropy_with_logits(z, y, reduction="none")
                else:
                    terms = (z - y).square()
                losses = (terms * share).sum(dim=(1, 2))
                if differentiate:
                    losses.sum().backward()
            total += losses.detach()
        if weights.grad is not None:
            group.gradients[chosen] = weights.grad
        return total
