"""A plain network as a list of (weight, bias) pairs, with an activation between neighbours."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uat.data.sample import Scaling
from uat.errors import UatError
from uat.models.architecture import Architecture

type Layers = list[tuple[np.ndarray, np.ndarray]]
"""Each weight is (units, fan-in), as in torch, and each bias is (units,)."""


def as_layers(pairs: Any) -> Layers:
    """Check weights that a user typed. A flat list stands for one row or one column, whichever fits the bias."""
    layers: Layers = []
    try:
        for weight, bias in pairs:
            bias = np.array(bias, np.float64, ndmin=1)
            weight = np.array(weight, np.float64)
            layers.append((weight if weight.ndim > 1 else weight.reshape(len(bias), -1), bias))
    except TypeError, ValueError:
        raise UatError("Weights must be a list of [weight, bias] pairs, with a row of weights for each bias.") from None
    for number, (weight, bias) in enumerate(layers, 1):
        if weight.ndim != 2 or bias.shape != weight.shape[:1] or not weight.size:
            raise UatError(f"Layer {number} has weights of shape {weight.shape} but biases of shape {bias.shape}.")
        if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
            raise UatError(f"Layer {number} has a weight that is not finite.")
    if not layers:
        raise UatError("There are no layers.")
    return layers


def architecture_of(layers: Layers, activation: str = "relu") -> Architecture:
    if len(layers) < 2:
        raise UatError("A network needs a hidden layer and an output layer.")
    net = Architecture(layers[0][0].shape[1], len(layers[-1][1]), tuple(w.shape[1] for w, _ in layers[1:]), activation)
    for number, ((weight, _), (rows, _)) in enumerate(zip(layers, net.layers, strict=True), 1):
        if len(weight) != rows:
            raise UatError(f"Layer {number} has {len(weight)} rows of weights, but the next layer calls for {rows}.")
    return net


def paired(arrays: Sequence[np.ndarray]) -> Layers:
    return [(w.astype(np.float64), b.astype(np.float64)) for w, b in zip(arrays[::2], arrays[1::2], strict=True)]


def flat(layers: Layers) -> np.ndarray:
    return np.concatenate([part.ravel() for layer in layers for part in layer])


def composed(before: tuple[np.ndarray, np.ndarray], layers: Layers) -> Layers:
    """The layers with the affine map `before` folded into the first."""
    (matrix, offset), (weight, bias) = before, layers[0]
    return [(weight @ matrix, weight @ offset + bias), *layers[1:]]


def _rescaled(layers: Layers, x: tuple[np.ndarray, np.ndarray], y: tuple[np.ndarray, np.ndarray]) -> Layers:
    """Fold a (factor, offset) in before the first layer and after the last."""
    (weight, bias), *rest = layers
    *rest, (weight, bias) = [(weight * x[0], weight @ x[1] + bias), *rest]
    return [*rest, (weight * y[0][:, None], bias * y[0] + y[1])]


def in_data_units(layers: Layers, scaling: Scaling) -> Layers:
    shift, scale, n = scaling.shift, scaling.scale, scaling.inputs
    return _rescaled(layers, (1 / scale[:n], -shift[:n] / scale[:n]), (scale[n:], shift[n:]))


def standardised(layers: Layers, scaling: Scaling) -> Layers:
    shift, scale, n = scaling.shift, scaling.scale, scaling.inputs
    return _rescaled(layers, (scale[:n], shift[:n]), (1 / scale[n:], -shift[n:] / scale[n:]))
