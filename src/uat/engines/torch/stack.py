"""Networks of one architecture, evaluated together by `torch.vmap`."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uat.engines.pack import Arrays
from uat.models.modules import build_module, convert
from uat.models.network import Given, Network

type Buffers = dict[str, Tensor]
"""Buffers and frozen parameters, by name."""
_VALUES_A_PASS = 2**15
"""Values times the directions that are taken together, which bounds the memory."""


class Stack:
    def __init__(self, net: Network, buffers: Sequence[Arrays], like: Tensor) -> None:
        """`buffers` has an entry for each network. `like` gives the dtype and the device."""
        self.net = net
        self.module = convert(build_module(net), like.dtype, like.device).eval()
        self._sizes = [math.prod(shape) for shape in net.shapes.values()]
        self.buffers: Buffers = {}
        """With a first axis for the networks."""
        for name in buffers[0]:
            stacked = torch.tensor(np.stack([each[name] for each in buffers]), device=like.device)
            self.buffers[name] = stacked.to(like.dtype) if stacked.is_floating_point() else stacked
        self._probe_weights, self._probe_x = like.new_ones(2, net.trainable_params), like.new_ones(2, 3, net.inputs)

    @functools.cached_property
    def _can_vmap_networks(self) -> bool:
        """A module that branches on values or calls NumPy cannot be mapped over, and is looped over instead."""
        weights, buffers = self._probe_weights.clone().requires_grad_(), self.buffers_of([0, 0])
        with torch.enable_grad():
            return self.net.plain or _works(lambda: self._vmapped(weights, buffers, self._probe_x).sum().backward())

    @functools.cached_property
    def _can_vmap_rows(self) -> bool:
        """Asked apart, because `torch.func.grad` takes a second to load."""
        arguments = self._probe_weights[0], self.buffers_of(0), self._probe_x[0]
        return self.net.plain or _works(lambda: self._vmapped_jacobian(*arguments, output=0))

    def buffers_of(self, chosen: Any) -> Buffers:
        return {name: tensor[chosen] for name, tensor in self.buffers.items()}

    def call(self, weights: Tensor, buffers: Buffers, x: Tensor) -> Tensor:
        """(trained,), (rows, inputs) -> (rows, outputs)"""
        parts = zip(self.net.shapes.items(), weights.split(self._sizes), strict=True)
        parameters = {name: part.view(shape) for (name, shape), part in parts}
        return torch.func.functional_call(self.module, parameters | buffers, x)

    def call_each(self, weights: Tensor, buffers: Buffers, x: Tensor) -> Tensor:
        """The same, with a first axis for the networks on everything."""
        if len(weights) > 1 and self._can_vmap_networks:
            return self._vmapped(weights, buffers, x)
        outputs = [
            self.call(weights[index], {name: tensor[index] for name, tensor in buffers.items()}, x[index])
            for index in range(len(weights))
        ]
        return torch.stack(outputs)

    def jacobian(self, weights: Tensor, buffers: Buffers, x: Tensor, output: int) -> Tensor:
        """(trained, rows)"""
        leaf = weights.detach().requires_grad_()
        if isinstance(self.net, Given) and self.net.couples_rows:
            with torch.enable_grad():
                return _jacobian_from_graph(self.call(leaf, buffers, x)[:, output], leaf)
        if self._can_vmap_rows:
            return self._vmapped_jacobian(weights, buffers, x, output)
        with torch.enable_grad():
            gradients = [torch.autograd.grad(self.call(leaf, buffers, row[None])[0, output], leaf)[0] for row in x]
        return torch.stack(gradients, dim=1)

    def _vmapped(self, weights: Tensor, buffers: Buffers, x: Tensor) -> Tensor:
        return torch.vmap(self.call)(weights, buffers, x)

    def _vmapped_jacobian(self, weights: Tensor, buffers: Buffers, x: Tensor, output: int) -> Tensor:
        of_one_row = torch.func.grad(lambda leaf, row: self.call(leaf, buffers, row[None])[0, output])
        return torch.vmap(of_one_row, in_dims=(None, 0))(weights, x).T


def _jacobian_from_graph(values: Tensor, leaf: Tensor) -> Tensor:
    """(len(leaf), len(values)), by autograd alone: `torch.func` refuses code that calls `torch.autograd.grad`.

    It takes a pass for each value, or else for each weight: J' v is linear in v, and its derivative by v is J'.
    """

    def derivatives(outputs: Tensor, inputs: Tensor) -> Tensor:
        def along(direction: Tensor) -> Tensor:
            return torch.autograd.grad(outputs, inputs, direction, retain_graph=True)[0]

        directions = torch.eye(len(outputs), dtype=outputs.dtype, device=outputs.device)
        try:
            return torch.vmap(along, chunk_size=max(_VALUES_A_PASS // len(values), 1))(directions)
        except RuntimeError:  # a backward that branches on values, or calls NumPy
            return torch.stack([along(direction) for direction in directions])

    if len(leaf) < len(values):
        v = torch.zeros_like(values, requires_grad=True)
        with contextlib.suppress(RuntimeError):  # an operation that can be differentiated only once
            return derivatives(torch.autograd.grad(values, leaf, v, create_graph=True)[0], v)
    return derivatives(values, leaf).T


def _works(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except RuntimeError:
        return False
    return True
