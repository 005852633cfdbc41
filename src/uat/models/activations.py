"""Every built-in choice of `model.activation`. To add one, give it a row in `ACTIVATIONS`.

Its torch module and its gain are all that it needs. With a formula it runs on the kernels too.
"""

import math
from dataclasses import dataclass, replace

from uat import ops
from uat.formulas import Formula, log_add_exp, sigmoid
from uat.ops import Array

_SOFTPLUS_THRESHOLD = 20.0
"""Above this, torch's softplus is the identity."""


@dataclass(frozen=True)
class Activation:
    module: str
    """The definition: the name of a class in `torch.nn` or of a function in `torch`, or the user's import path."""
    gain: float | None
    """Weights of standard deviation gain / sqrt(fan-in) keep a signal's size from layer to layer."""
    formula: Formula | None = None
    """z -> (value, slope), elementwise."""
    python: str | None = None
    """Its value at `z` for `uat export`, in arithmetic, `max`, `min` and the functions of `math`."""
    gated: bool = False
    """A gated unit is function(gate) * partner, and has weights for both."""

    @property
    def fold(self) -> int:
        """How many rows of weights each unit has."""
        return 2 if self.gated else 1

    @property
    def function(self) -> str:
        """The name of the elementwise function, whether or not it is gated."""
        return self.module.lower()


def _identity(z: Array) -> tuple[Array, Array]:
    return z, ops.ones_like(z)


def _relu(z: Array) -> tuple[Array, Array]:
    return ops.where_less(z, 0.0, 0.0, z), ops.where_less(0.0, z, 1.0, 0.0)


def gelu(z: Array) -> tuple[Array, Array]:
    cdf, density = ops.normal_cdf_and_density(z)
    return z * cdf, z * density + cdf


def tanh(z: Array) -> tuple[Array, Array]:
    value = ops.tanh(z)
    return value, 1.0 - value * value


def silu(z: Array) -> tuple[Array, Array]:
    gate, gate_slope = sigmoid(z)
    return z * gate, z * gate_slope + gate


def _softplus(z: Array) -> tuple[Array, Array]:
    slope, _ = sigmoid(z)
    value = ops.where_less(_SOFTPLUS_THRESHOLD, z, z, log_add_exp(z, 0.0))
    return value, ops.where_less(_SOFTPLUS_THRESHOLD, z, 1.0, slope)


def sin(z: Array) -> tuple[Array, Array]:
    return ops.sin_and_cos(z)


_RELU = Activation("ReLU", math.sqrt(2), _relu, "max(z, 0.0)")
_SILU = Activation("SiLU", 1.68, silu, "z * (1 + tanh(z / 2)) / 2")

ACTIVATIONS = {
    "relu": _RELU,
    "gelu": Activation("GELU", 1.53, gelu, "z * (1 + erf(z / sqrt(2))) / 2"),
    "sigmoid": Activation("Sigmoid", 4.0, sigmoid, "(1 + tanh(z / 2)) / 2"),
    "tanh": Activation("Tanh", 1.0, tanh, "tanh(z)"),
    "swiglu": replace(_SILU, gated=True),
    "reglu": replace(_RELU, gated=True),
    "silu": _SILU,
    "softplus": Activation(
        "Softplus", 1.4, _softplus, "max(z, 0.0) + (z <= 20) * log1p(exp(min(z, 0.0) - max(z, 0.0)))"
    ),
    "sin": Activation("sin", math.sqrt(2), sin, "sin(z)"),
    "identity": Activation("Identity", 1.0, _identity, "z"),
}

FORMULAS = list(dict.fromkeys(each.formula for each in ACTIVATIONS.values() if each.formula))
"""A kernel knows an activation by its place in this list."""
