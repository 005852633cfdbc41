"""Networks of one architecture, evaluated together by `torch.vmap`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uat.training.pack import Member

Fixed = dict[str, Tensor]
"""Buffers and frozen parameters, by name."""


class Stack:
    def __init__(self, members: Sequence[Member], like: Tensor) -> None:
        self.net = members[0].net
        self.module = self.net.build().to(like).eval()
        self._sizes = [int(np.prod(shape)) for shape in self.net.shapes.values()]
        self.fixed: Fixed = {}
        """With a first axis for the members."""
        for name in members[0].fixed:
            stacked = torch.tensor(np.stack([member.fixed[name] for member in members]), device=like.device)
            self.fixed[name] = stacked.to(like.dtype) if stacked.is_floating_point() else stacked
        self._probe = like.new_ones(2, self.net.trained), like.new_ones(2, 3, self.net.inputs)

    @functools.cached_property
    def _maps_members(self) -> bool:
        """A module that branches on values or calls NumPy cannot be mapped over, and is looped over instead."""
        w, x = self._probe[0].clone().requires_grad_(), self._probe[1]
        with torch.enable_grad():
            return self.net.plain or _works(lambda: self._mapped(w, self.fixed_of([0, 0]), x).sum().backward())

    @functools.cached_property
    def _maps_rows(self) -> bool:
        """Asked apart, because `torch.func.grad` takes a second to load."""
        w, x = self._probe
        return self.net.plain or _works(lambda: self._mapped_jacobian(w[0], self.fixed_of(0), x[0], 0))

    def fixed_of(self, chosen: Any) -> Fixed:
        return {name: tensor[chosen] for name, tensor in self.fixed.items()}

    def call(self, weights: Tensor, fixed: Fixed, x: Tensor) -> Tensor:
        """(trained,), (rows, inputs) -> (rows, outputs)"""
        parts = zip(self.net.shapes.items(), weights.split(self._sizes), strict=True)
        return torch.func.functional_call(
            self.module, {name: part.view(shape) for (name, shape), part in parts} | fixed, x
        )

    def call_each(self, weights: Tensor, fixed: Fixed, x: Tensor) -> Tensor:
        """The same, with a first axis for the members on everything."""
        if len(weights) > 1 and self._maps_members:
            return self._mapped(weights, fixed, x)
        return torch.stack(
            [self.call(w, {name: each[i] for name, each in fixed.items()}, x[i]) for i, w in enumerate(weights)]
        )

    def jacobian(self, weights: Tensor, fixed: Fixed, x: Tensor, output: int) -> Tensor:
        """(trained, rows)"""
        if self._maps_rows:
            return self._mapped_jacobian(weights, fixed, x, output)
        own = weights.detach().requires_grad_()
        with torch.enable_grad():
            return torch.stack(
                [torch.autograd.grad(self.call(own, fixed, row[None])[0, output], own)[0] for row in x], dim=1
            )

    def _mapped(self, weights: Tensor, fixed: Fixed, x: Tensor) -> Tensor:
        return torch.vmap(self.call)(weights, fixed, x)

    def _mapped_jacobian(self, weights: Tensor, fixed: Fixed, x: Tensor, output: int) -> Tensor:
        of_one_row = torch.func.grad(lambda own, row: self.call(own, fixed, row[None])[0, output])
        return torch.vmap(of_one_row, in_dims=(None, 0))(weights, x).T


def _works(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except RuntimeError:
        return False
    return True
