"""Initial weights. They are drawn in NumPy, so that a seed gives the same network on every engine."""

import math
from collections.abc import Callable

import numpy as np

from uat.errors import choose
from uat.models.architecture import NORM_PARAMETERS, Architecture

type Layer = tuple[np.ndarray, np.ndarray]
type Scheme = Callable[[np.random.Generator, Architecture, int, float], Layer]
"""Its last argument is the gain that suits the activation. `model.init_gain` takes the place of a scheme's own."""

_REACH = math.sqrt(3)
"""Uniform data, once standardised, lie within this distance of zero."""
_PROBES = 32
_SIREN_FACTOR = 30.0
"""The published code multiplies each hidden layer by this, and not the output layer, which thus starts small."""


def _gain(net: Architecture, layer: int, default: float) -> float:
    """The output layer has none."""
    return (net.init_gain or default) if layer < len(net.widths) else 1.0


def _auto(rng: np.random.Generator, net: Architecture, layer: int, usual_gain: float) -> Layer:
    rows, fan_in = net.layers[layer]
    unit, weight = net.unit, rng.standard_normal((rows, fan_in)) / math.sqrt(fan_in)
    if layer == len(net.widths):
        return weight * 0.5, np.zeros(rows)
    if layer == 0:
        # Each unit bends at a random point among the data. Zero biases would put every kink at the centre.
        weight *= 2.0 if unit.function == "sigmoid" else 1.0
        bias = -(weight * rng.uniform(-_REACH, _REACH, weight.shape)).sum(axis=1)
    else:
        weight *= _gain(net, layer, usual_gain)
        # Sigmoids put out 1/2 on average, which would otherwise push the next layer into saturation.
        bias = -weight.sum(axis=1) / 2 if unit.function == "sigmoid" else np.zeros(rows)
    if unit.gated:
        # A product of two random signals explodes or dies with depth. Partners near 1 keep a deep net stable.
        weight[rows // 2 :] *= 0.1
        bias[rows // 2 :] = 1.0
    return weight, bias


def _normal(variance: Callable[[int, int], float], own_gain: float = 1.0) -> Scheme:
    def draw(rng: np.random.Generator, net: Architecture, layer: int, usual_gain: float) -> Layer:
        rows, fan_in = net.layers[layer]
        weight = rng.standard_normal((rows, fan_in)) * math.sqrt(variance(fan_in, rows))
        return weight * (_gain(net, layer, own_gain) / own_gain if layer < len(net.widths) else 1.0), np.zeros(rows)

    return draw


def _orthogonal(rng: np.random.Generator, net: Architecture, layer: int, usual_gain: float) -> Layer:
    rows, fan_in = net.layers[layer]
    q, r = np.linalg.qr(rng.standard_normal((max(rows, fan_in), min(rows, fan_in))))
    q *= np.sign(np.diag(r)) * _gain(net, layer, usual_gain)
    return q if rows >= fan_in else q.T, np.zeros(rows)


def _torch(rng: np.random.Generator, net: Architecture, layer: int, usual_gain: float) -> Layer:
    rows, fan_in = net.layers[layer]
    bound = 1 / math.sqrt(fan_in)
    return rng.uniform(-bound, bound, (rows, fan_in)) * _gain(net, layer, 1.0), rng.uniform(-bound, bound, rows)


SCHEMES: dict[str, Scheme] = {
    "auto": _auto,
    "he": _normal(lambda fan_in, _: 2 / fan_in, own_gain=math.sqrt(2)),
    "glorot": _normal(lambda fan_in, fan_out: 2 / (fan_in + fan_out)),
    "lecun": _normal(lambda fan_in, _: 1 / fan_in),
    "orthogonal": _orthogonal,
    "torch": _torch,
}


def layer_arrays(net: Architecture, scheme: str, seed: int, measured_gain: float = 1.0) -> dict[str, np.ndarray]:
    """The parameters of the linear layers and the norms, by name, in float64. A user's activation has no known gain."""
    draw, rng = choose("model.init", scheme, SCHEMES), np.random.default_rng([seed, 1])
    layers = [draw(rng, net, layer, net.unit.gain or measured_gain) for layer in range(len(net.layers))]
    depth = len(net.widths)
    if scheme == "auto" and net.unit.function == "relu" and net.sequential and depth > 1:
        _wake(layers[:-1], net, rng.uniform(-_REACH, _REACH, (_PROBES, net.inputs)))
    arrays = dict(zip(net.linear_shapes, (part for layer in layers for part in layer), strict=True))
    for layer, width in enumerate(net.widths):
        for part in NORM_PARAMETERS[net.norm]:
            arrays[f"hidden.{layer}.norm.{part}"] = np.ones(width) if part == "weight" else np.zeros(width)
        if net.skips(layer) and scheme == "auto":
            # Quiet branches, so that their sum stays of the size of one layer's output.
            scaled, divisor = ("linear", depth) if net.norm == "none" else ("norm", math.sqrt(depth))
            arrays[f"hidden.{layer}.{scaled}.weight"] /= divisor
    return arrays


def siren_weights(net: Architecture, frequency: float, seed: int) -> np.ndarray:
    """Flat, as Sitzmann et al. 2020 draw them for inputs on [-1,1], with their factor folded into the weights."""
    rng, parts = np.random.default_rng([seed, 1]), []
    for layer, (rows, fan_in) in enumerate(net.layers):
        is_output = layer == len(net.widths)
        bound = frequency / (fan_in * _REACH) if layer == 0 else math.sqrt(6 / fan_in)
        weight = rng.uniform(-bound, bound, rows * fan_in)
        parts += [weight / _SIREN_FACTOR, np.zeros(rows)] if is_output else [weight, rng.uniform(-np.pi, np.pi, rows)]
    return np.concatenate(parts)


def fourier_frequencies(inputs: int, count: int, frequency: float, seed: int) -> np.ndarray:
    """(count, inputs), in radians. `frequency` is their standard deviation in cycles over the range of an input."""
    return np.random.default_rng([seed, 8]).standard_normal((count, inputs)) * (frequency * np.pi / _REACH)


def _wake(hidden: list[Layer], net: Architecture, h: np.ndarray) -> None:
    """In a layer with few live ReLUs, turn round those that are off at nearly all these points.

    Narrow, deep nets would otherwise start dead.
    """
    for (weight, bias), width in zip(hidden, net.widths, strict=True):
        z = np.einsum("pi,ui->pu", h, weight) + bias  # not BLAS, whose threads would matter
        dead = np.mean(z[:, :width] > 0, axis=0) < 0.1
        sign = np.where(dead & (weight is not hidden[0][0]) & (np.sum(~dead) < 4), -1.0, 1.0)
        weight[:width] *= sign[:, None]
        bias[:width] *= sign
        h = np.maximum(z[:, :width] * sign, 0) * (z[:, width:] if net.unit.gated else 1)


def initial_weights(net: Architecture, scheme: str, seed: int) -> np.ndarray:
    """As a flat vector, for a built-in activation."""
    arrays = layer_arrays(net, scheme, seed)
    return np.concatenate([arrays[name].ravel() for name in net.shapes])
