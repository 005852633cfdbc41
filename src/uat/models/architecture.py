"""The shape of a network, known without importing torch."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from uat.errors import choose

if TYPE_CHECKING:
    from torch import Tensor

    from uat.models.mlp import MLP


@dataclass(frozen=True)
class Activation:
    function: str
    gain: float
    """Weights of standard deviation gain / sqrt(fan-in) keep a signal's size from layer to layer."""
    gated: bool = False
    """A gated unit is function(gate) * partner, and has weights for both."""


ACTIVATIONS = {
    "relu": Activation("relu", math.sqrt(2)),
    "gelu": Activation("gelu", 1.53),
    "sigmoid": Activation("sigmoid", 4.0),
    "tanh": Activation("tanh", 1.0),
    "swiglu": Activation("silu", 1.68, gated=True),
    "reglu": Activation("relu", math.sqrt(2), gated=True),
    "silu": Activation("silu", 1.68),
    "identity": Activation("identity", 1.0),
}


@dataclass(frozen=True)
class Architecture:
    kind: ClassVar[str] = "network"

    inputs: int
    outputs: int
    widths: tuple[int, ...]
    activation: str

    @property
    def unit(self) -> Activation:
        return choose("model.activation", self.activation, ACTIVATIONS)

    @property
    def plain(self) -> bool:
        """Whether it is nothing but linear layers and built-in activations."""
        return True

    @cached_property
    def layers(self) -> list[tuple[int, int]]:
        """The shape (rows, fan-in) of each weight matrix."""
        sizes, fold = (self.inputs, *self.widths), 1 + self.unit.gated
        return [(fold * units, fan_in) for fan_in, units in itertools.pairwise(sizes)] + [(self.outputs, sizes[-1])]

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The module's parameters, in the order in which a flat vector of weights holds them."""
        names = [f"hidden.{index}.linear" for index in range(len(self.widths))] + ["output"]
        shapes: dict[str, tuple[int, ...]] = {}
        for name, (rows, fan_in) in zip(names, self.layers, strict=True):
            shapes |= {f"{name}.weight": (rows, fan_in), f"{name}.bias": (rows,)}
        return shapes

    @cached_property
    def layer_sizes(self) -> list[int]:
        """How many parameters each layer has."""
        return [rows * (fan_in + 1) for rows, fan_in in self.layers]

    @property
    def params(self) -> int:
        return sum(self.layer_sizes)

    @property
    def label(self) -> str:
        if len(set(self.widths)) == 1:
            return f"{self.activation}-{self.widths[0]}x{len(self.widths)}"
        return f"{self.activation}-{'_'.join(map(str, self.widths))}"

    @property
    def columns(self) -> dict[str, int | str]:
        """Its cells in results.csv."""
        width = self.widths[0] if len(set(self.widths)) == 1 else str(list(self.widths)).replace(" ", "")
        return {"activation": self.activation, "depth": len(self.widths), "width": width}

    def unpack(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Views of a flat vector, by parameter name."""
        views, start = {}, 0
        for name, shape in self.shapes.items():
            views[name] = weights[start : (start := start + math.prod(shape))].reshape(shape)
        return views

    def load(self, arrays: dict[str, "Tensor"]) -> "MLP":
        module = self.build()
        module.load_state_dict(arrays, assign=True)
        return module

    def build(self) -> "MLP":
        from uat.models.mlp import MLP

        return MLP(self.inputs, self.outputs, width=self.widths, activation=self.activation, seed=0)
