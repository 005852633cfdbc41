"""The Kolmogorov-Arnold network as a torch module."""

import itertools

import torch
from torch import Tensor, nn

from uat.models.kan.design import Kan
from uat.models.kan.splines import local_basis


class KanLayer(nn.Module):
    box: Tensor

    def __init__(self, net: Kan, fan_in: int, nodes: int) -> None:
        super().__init__()
        self.degree, self.splines = net.degree, net.grid + net.degree
        self.weight = nn.Parameter(torch.zeros(nodes, fan_in * net.features))
        self.register_buffer("box", torch.tensor([[-1.0], [1.0]]).repeat(1, fan_in))

    def features(self, x: Tensor, intervals: Tensor) -> Tensor:
        """(..., fan-in) -> (..., fan-in, features)"""
        x = x.to(self.box.dtype)  # under autocast it may be bfloat16, which cannot count the intervals
        numbers, values = local_basis(torch, x, self.box, intervals.to(x.dtype), self.degree)
        splines = values.new_zeros(*x.shape, self.splines).scatter(-1, numbers.long(), values)
        return torch.cat([(x * x.sigmoid())[..., None], splines], dim=-1)

    def forward(self, x: Tensor, intervals: Tensor) -> Tensor:
        return nn.functional.linear(self.features(x, intervals).flatten(-2), self.weight)


class KanModule(nn.Module):
    """Its weights are zero. `grids.initial_arrays` draws those to start from, since they depend on the data."""

    intervals: Tensor

    def __init__(self, net: Kan) -> None:
        super().__init__()
        self.layers = nn.ModuleList(KanLayer(net, *sizes) for sizes in itertools.pairwise(net.sizes))
        self.register_buffer("intervals", torch.tensor([net.grid]))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x, self.intervals)
        return x
