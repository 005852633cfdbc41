"""The forward and backward pass of one network over one tile of points.

A network is described by a row of integers, its *layout*: the fields below, then the size of every layer
from the inputs to the outputs. Sizes are run-time values, so one compilation serves every shape. Weights are
in torch's order: for each layer the matrix, then the bias. A gated layer has the gates' rows first.

The scratch space holds, for each hidden layer, its outputs and then its slopes, and last the predictions.
The backward pass overwrites each layer's slopes with the derivatives by its pre-activations.
"""

from uat.engines.numba.compiling import Pointer, inlined, internal
from uat.engines.numba.formulas import one_of
from uat.engines.numba.products import NO_BIAS, STRIDE, combine, correlate, outer_products
from uat.engines.numba.simd import fill, lanes, load, store, total
from uat.models.activations import FORMULAS

START, LENGTH, LOADER, ACTIVATION, FOLD, LAYERS, SIZES = range(7)
"""FOLD is the number of pre-activations for each hidden unit: 2 if gated, else 1."""

_activation = one_of(FORMULAS)


@internal
def _activate(activation: int, values: Pointer, slopes: Pointer, units: int, points: int) -> None:
    """Replace the pre-activations in `slopes` by the activation's slopes, and put its values in `values`."""
    for j in range(units):
        for at in range(j * STRIDE, j * STRIDE + points, lanes(values)):
            value, slope = _activation(activation, (load(slopes + at),))
            store(values + at, value)
            store(slopes + at, slope)


@internal
def _gate(values: Pointer, slopes: Pointer, units: int, points: int) -> None:
    """Multiply each activated gate by its linear partner, whose pre-activations follow the gates' slopes."""
    partners = slopes + units * STRIDE
    for j in range(units):
        for at in range(j * STRIDE, j * STRIDE + points, lanes(values)):
            gate, partner = load(values + at), load(partners + at)
            store(values + at, gate * partner)
            store(slopes + at, load(slopes + at) * partner)
            store(partners + at, gate)


@inlined
def layer_rows(layout: Pointer, layer: int, scratch: Pointer) -> tuple[int, Pointer]:
    """How many pre-activations a layer has, and where they go, given the start of the layer's scratch."""
    units = layout[SIZES + layer + 1]
    if layer == layout[LAYERS] - 1:
        return units, scratch
    return layout[FOLD] * units, scratch + units * STRIDE


@internal
def forward(layout: Pointer, weights: Pointer, x: Pointer, scratch: Pointer, points: int) -> Pointer:
    """Run the network on a tile, and return where its predictions are."""
    sizes, fold, last = layout + SIZES, layout[FOLD], layout[LAYERS] - 1
    for layer in range(last + 1):
        fan_in, units = sizes[layer], sizes[layer + 1]
        rows, out = layer_rows(layout, layer, scratch)
        combine(out, rows, x, fan_in, weights, (fan_in, 1), rows * fan_in, points)
        if layer < last:
            _activate(layout[ACTIVATION], scratch, out, units, points)
            if fold == 2:
                _gate(scratch, out, units, points)
            x, weights, scratch = scratch, weights + rows * (fan_in + 1), out + rows * STRIDE
    return scratch


@internal
def backward(layout: Pointer, weights: Pointer, delta: Pointer, points: int) -> None:
    """Carry the derivatives by the predictions, which have replaced them at `delta`, back to every layer.

    The rows after the predictions are working space.
    """
    sizes, fold, layers = layout + SIZES, layout[FOLD], layout[LAYERS]
    rows = sizes[layers]
    pulled = delta + rows * STRIDE
    weights += layout[LENGTH]
    for layer in range(layers - 1, 0, -1):
        units = sizes[layer]
        weights += -rows * (units + 1)
        combine(pulled, units, delta, rows, weights, (1, units), NO_BIAS, points)
        if layer < layers - 1:
            delta += -sizes[layer + 1] * STRIDE
        rows = fold * units
        delta += -rows * STRIDE
        for half in range(fold):
            slopes = delta + half * units * STRIDE
            for j in range(units):
                for at in range(j * STRIDE, j * STRIDE + points, lanes(delta)):
                    store(slopes + at, load(slopes + at) * load(pulled + at))


@internal
def accumulate(layout: Pointer, gradient: Pointer, x: Pointer, scratch: Pointer, points: int) -> None:
    """After `backward`, add the tile's share to the gradient."""
    for layer in range(layout[LAYERS]):
        fan_in = layout[SIZES + layer]
        rows, delta = layer_rows(layout, layer, scratch)
        correlate(gradient, delta, rows, x, fan_in, points)
        gradient += rows * fan_in
        for j in range(rows):
            summed = fill(delta, 0.0)
            for at in range(j * STRIDE, j * STRIDE + points, lanes(delta)):
                summed += load(delta + at)
            gradient[j] += total(summed)
        x, gradient, scratch = scratch, gradient + rows, delta + rows * STRIDE


@internal
def spread(layout: Pointer, out: Pointer, stride: int, x: Pointer, scratch: Pointer, points: int) -> None:
    """After `backward`, write each point's own gradient to `out[parameter * stride + point]`."""
    for layer in range(layout[LAYERS]):
        fan_in = layout[SIZES + layer]
        rows, delta = layer_rows(layout, layer, scratch)
        out = outer_products(out, stride, delta, rows, x, fan_in, points)
        for j in range(rows):
            for p in range(0, points, lanes(out)):
                store(out + p, load(delta + (j * STRIDE + p)))
            out += stride
        x, scratch = scratch, delta + rows * STRIDE
