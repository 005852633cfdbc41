"""The shapes of a multilayer perceptron and its kin."""

import itertools
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, TypeGuard, override

from uat.errors import choose
from uat.models.activations import ACTIVATIONS, Activation
from uat.models.network import Network, Shapes
from uat.models.traced import Traced
from uat.usercode import is_import_path

NORM_EPS = 1e-5
NORM_PARAMETERS = {"none": (), "rms": ("weight",), "layer": ("weight", "bias")}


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
    traced: Traced | None = field(default=None, kw_only=True, compare=False, repr=False)
    """The user's activation as formulas."""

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

    def skips(self, layer: int) -> bool:
        """Whether this hidden layer's input is added to its output."""
        return self.residual and layer > 0 and self.widths[layer - 1] == self.widths[layer]

    @property
    def plain(self) -> bool:
        return self.sequential and not self.code

    @property
    def name(self) -> str:
        name = self.activation.rpartition(".")[2]
        return f"gated_{name}" if self.gated else name

    @property
    def columns(self) -> dict[str, int | str]:
        return {"activation": self.activation, **super().columns}

    @cached_property
    def layers(self) -> list[tuple[int, int]]:
        """The shape (rows, fan-in) of each weight matrix."""
        sizes, fold = (self.inputs, *self.widths), self.unit.fold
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
        """Until its module is built, without the parameters of a user's activation."""
        if self.module_info:
            return self.module_info.shapes
        shapes: Shapes = {}
        for name, shape in self.linear_shapes.items():
            shapes[name] = shape
            if name.endswith(".linear.bias"):
                layer, width = name.removesuffix(".linear.bias"), shape[0] // self.unit.fold
                shapes |= {f"{layer}.norm.{part}": (width,) for part in NORM_PARAMETERS[self.norm]}
        return shapes

    @override
    def _layer_of(self, parameter: str) -> str:
        return parameter.split(".")[1] if parameter.startswith("hidden.") else "output"


@dataclass(frozen=True)
class Siren(Architecture):
    """Sine units, with initial weights of their own (Sitzmann et al. 2020, arXiv 2006.09661)."""

    kind: ClassVar[str] = "siren"

    @property
    def label(self) -> str:
        return super().label.replace("sin", "siren", 1)


@dataclass(frozen=True)
class GivenMlp(Architecture):
    """A module given to `uat.fit`. Its activations are known only as traced, so only a kernel can train it."""

    is_standardised: ClassVar[bool] = False
    """An activation such as sin(30 z) puts the weights in other units."""

    @cached_property
    def unit(self) -> Activation:
        return Activation(self.activation, None)

    @property
    def plain(self) -> bool:
        return False


@dataclass(frozen=True)
class Fourier(Network):
    """An MLP on the sines and cosines of fixed random frequencies (Tancik et al. 2020, arXiv 2006.10739).

    There are as many frequencies as the first layer has units. They are stored, and so count as parameters.
    """

    kind: ClassVar[str] = "fourier"

    activation: str

    @cached_property
    def mlp(self) -> Architecture:
        return Architecture(2 * self.widths[0], self.outputs, self.widths, self.activation)

    @property
    def name(self) -> str:
        return f"fourier_{self.activation}"

    @property
    def code(self) -> None:
        return None

    @cached_property
    def shapes(self) -> Shapes:
        return {f"mlp.{name}": shape for name, shape in self.mlp.shapes.items()}

    @property
    def params(self) -> int:
        return self.trainable_params + self.widths[0] * self.inputs

    @property
    def columns(self) -> dict[str, int | str]:
        return self.mlp.columns


def has_units_in_series(net: Network) -> TypeGuard[Architecture]:
    """Whether a solver can tell what each unit does, and so place it or move it."""
    return isinstance(net, Architecture) and net.sequential and net.is_standardised


def has_formulas(net: Network) -> TypeGuard[Architecture]:
    """Whether it is an MLP whose activation a kernel can compile."""
    return isinstance(net, Architecture) and bool(net.unit.formula or net.traced)
