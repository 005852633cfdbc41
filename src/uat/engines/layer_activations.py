"""What a kernel needs to know of each hidden layer's activation, built in or traced."""

from typing import NamedTuple

import numpy as np

from uat.engines.pack import Arrays
from uat.formulas import Formula
from uat.models.architecture import Architecture
from uat.tracing.operations import formula_of


class LayerActivation(NamedTuple):
    formula: Formula
    """(z, *trained, *fixed) -> (value, slope, *derivatives by the trained)"""
    trained: np.ndarray
    """(arguments, width): where each unit's are among the network's flat weights."""
    fixed: np.ndarray
    """(arguments, width): each unit's values."""


def activations_of(net: Architecture, arrays: Arrays) -> list[LayerActivation]:
    """`arrays` has the network's buffers and frozen parameters."""
    if not net.traced:
        assert net.unit.formula
        return [
            LayerActivation(net.unit.formula, np.empty((0, width), np.int64), np.empty((0, width)))
            for width in net.widths
        ]
    places, layers = net.unpack(np.arange(net.trainable_params)), []
    for layer, width in enumerate(net.widths):
        traced, prefix = net.traced.layers[layer], f"hidden.{layer}.activation."
        trained = [places[prefix + name].ravel()[at] for name, at in traced.trained]
        fixed = [
            (traced.unregistered[name] if name in traced.unregistered else arrays[prefix + name]).ravel()[at]
            for name, at in traced.fixed
        ]
        tables = np.array(trained, np.int64).reshape(-1, width), np.array(fixed, np.float64).reshape(-1, width)
        layers.append(LayerActivation(formula_of(traced.source), *tables))
    return layers
