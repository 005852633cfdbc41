"""The shape of a multilayer perceptron."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from uat.errors import choose
from uat.models.network import Network, Shapes

if TYPE_CHECKING:
    from uat.models.mlp import MLP


@dataclass(frozen=True)
class Activation:
    function: str
    """A built-in name, or an import path."""
    gain: float | None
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


def is_import_path(activation: str) -> bool:
    return "." in activation or ":" in activation


@dataclass(frozen=True)
class Architecture(Network):
    kind: ClassVar[str] = "network"

    activation: str
    gated: bool = False
    residual: bool = False
    norm: str = "none"
    init_gain: float | None = None
    activation_args: str = "{}"
    """As JSON."""

    @cached_property
    def unit(self) -> Activation:
        unit = (
            Activation(self.activation, None) if self.code else choose("model.activation", self.activation, ACTIVATIONS)
        )
        return replace(unit, gain=self.init_gain or unit.gain, gated=self.gated or unit.gated)

    @property
    def code(self) -> str | None:
        return self.activation if is_import_path(self.activation) else None

    @property
    def sequential(self) -> bool:
        """Whether each layer is a linear map and an activation, and no more."""
        return not self.residual and self.norm == "none"

    @property
    def plain(self) -> bool:
        return self.sequential and not self.code

    @property
    def name(self) -> str:
        return "gated_" * self.gated + self.activation.rpartition(".")[2]

    @property
    def columns(self) -> dict[str, int | str]:
        return {"activation": self.activation, **super().columns}

    @cached_property
    def layers(self) -> list[tuple[int, int]]:
        """The shape (rows, fan-in) of each weight matrix."""
        sizes, fold = (self.inputs, *self.widths), 1 + self.unit.gated
        return [(fold * units, fan_in) for fan_in, units in itertools.pairwise(sizes)] + [(self.outputs, sizes[-1])]

    @cached_property
    def linear_shapes(self) -> Shapes:
        """The linear layers' weights and biases, by their names in the module."""
        names = [f"hidden.{index}.linear" for index in range(len(self.widths))] + ["output"]
        shapes: Shapes = {}
        for name, (rows, fan_in) in zip(names, self.layers, strict=True):
            shapes |= {f"{name}.weight": (rows, fan_in), f"{name}.bias": (rows,)}
        return shapes

    @cached_property
    def shapes(self) -> Shapes:
        return self.linear_shapes if self.plain else self._survey[0]

    def _layer_of(self, parameter: str) -> str:
        return parameter.split(".")[1] if parameter.startswith("hidden.") else "output"

    def build(self, init: str = "auto", seed: int = 0) -> "MLP":
        from uat.models.mlp import MLP

        return MLP.of(self, init, seed)
