"""The forward and backward pass of one MLP over one tile of points.

Weights are in torch's order: for each layer the matrix, the bias, the norm's and then the activation's. A gated layer
has the gates' rows first.

For each hidden layer the scratch space has these sets of rows, with a row for each unit: its outputs; its slopes, in
two sets if it is gated; a set for each of the norm's parameters; and one for each trained argument of the activation.
With a norm one more row follows. The backward pass turns all but the outputs into derivatives of the loss. Last come
the predictions, and working space.
"""

from uat.engines.numba.compiling import Pointer, inlined, internal
from uat.engines.numba.layout import LAYERS, SIZES, own_fields
from uat.engines.numba.norms import norm_backward, norm_forward
from uat.engines.numba.pointers import call_at
from uat.engines.numba.products import (
    NO_BIAS,
    PLUS_OUT,
    STRIDE,
    TIMES_OUT,
    can_multiply_out,
    combine,
    correlate,
    outer_products,
    row_sum,
    share_of,
)
from uat.engines.numba.simd import fill, lanes, load, store

WEIGHTS, OUTPUTS, SLOPES, FOLD, NORM, SKIPS, ACTIVATION, TRAINED, PLACES, BY_TRAINED, NORM_SCALE, FIELDS = range(12)
"""The layout has these fields for each layer, and then the tables that PLACES points to.

WEIGHTS is a place among the weights. OUTPUTS, SLOPES, BY_TRAINED and NORM_SCALE are places in the scratch space; the
last layer's slopes are its outputs. FOLD is 2 if it is gated, else 1. NORM counts a norm's parameters for each unit,
and TRAINED the activation's trained arguments. ACTIVATION is the address of a `compiled_activation`.
"""
_LAYER_NORM = 2


@inlined
def _fields(layout: Pointer, layer: int) -> Pointer:
    return own_fields(layout) + layer * FIELDS


@internal
def _multiply(rows: Pointer, sets: int, factors: Pointer, units: int, points: int) -> None:
    """Each of so many sets of rows, by the same factors."""
    for first in range(0, sets * units, units):
        for j in range(units):
            row, factor = rows + (first + j) * STRIDE, factors + j * STRIDE
            for p in range(0, points, lanes(rows)):
                store(row + p, load(row + p) * load(factor + p))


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
def _norm_arguments(
    layout: Pointer, layer: int, weights: Pointer, scratch: Pointer, points: int
) -> tuple[Pointer, ...]:
    fields, fan_in, units = _fields(layout, layer), layout[SIZES + layer], layout[SIZES + layer + 1]
    slopes = scratch + fields[SLOPES]
    saved, scale = slopes + fields[FOLD] * units * STRIDE, scratch + fields[NORM_SCALE]
    its_weights = weights + (fields[WEIGHTS] + fields[FOLD] * units * (fan_in + 1))
    return slopes, saved, scale, its_weights, fields[NORM] == _LAYER_NORM, units, points


def forward(layout: Pointer, weights: Pointer, buffers: Pointer, x: Pointer, scratch: Pointer, points: int) -> None:
    last = layout[LAYERS] - 1
    for layer in range(last + 1):
        fields, fan_in, units = _fields(layout, layer), layout[SIZES + layer], layout[SIZES + layer + 1]
        values, slopes, rows = scratch + fields[OUTPUTS], scratch + fields[SLOPES], fields[FOLD] * units
        combine(slopes, rows, x, fan_in, weights + fields[WEIGHTS], (fan_in, 1), rows * fan_in, points)
        if layer < last:
            if fields[NORM]:
                norm_forward(*_norm_arguments(layout, layer, weights, scratch, points))
            by_trained, places = scratch + fields[BY_TRAINED], own_fields(layout) + fields[PLACES]
            call_at(fields[ACTIVATION], (values, slopes, by_trained, weights, buffers, places, units, points))
            if fields[FOLD] == 2:
                _multiply(by_trained, fields[TRAINED], slopes + units * STRIDE, units, points)
                _gate(values, slopes, units, points)
            if fields[SKIPS]:
                for j in range(units):
                    for at in range(j * STRIDE, j * STRIDE + points, lanes(x)):
                        store(values + at, load(values + at) + load(x + at))
        x = values


def backward(layout: Pointer, weights: Pointer, scratch: Pointer, points: int) -> None:
    last = layout[LAYERS] - 1
    grad_output = scratch + (_fields(layout, last)[OUTPUTS] + layout[SIZES + last + 1] * STRIDE)
    for layer in range(last - 1, -1, -1):
        fields, above, units = _fields(layout, layer), _fields(layout, layer + 1), layout[SIZES + layer + 1]
        slopes, rows_above = scratch + fields[SLOPES], above[FOLD] * layout[SIZES + layer + 2]
        delta, matrix = scratch + above[SLOPES], weights + above[WEIGHTS]
        only_slopes_need_it = fields[FOLD] == 1 and not (fields[TRAINED] or fields[SKIPS] or above[SKIPS])
        if only_slopes_need_it and can_multiply_out(rows_above):
            combine(slopes, units, delta, rows_above, matrix, (1, units), TIMES_OUT, points)
        else:
            combine(
                grad_output, units, delta, rows_above, matrix, (1, units), PLUS_OUT if above[SKIPS] else NO_BIAS, points
            )
            _multiply(slopes, fields[FOLD], grad_output, units, points)
            _multiply(scratch + fields[BY_TRAINED], fields[TRAINED], grad_output, units, points)
        if fields[NORM]:
            norm_backward(*_norm_arguments(layout, layer, weights, scratch, points))


def accumulate(
    layout: Pointer, gradient: Pointer, x: Pointer, scratch: Pointer, points: int, part: int, parts: int
) -> None:
    for layer in range(layout[LAYERS]):
        fields, fan_in, units = _fields(layout, layer), layout[SIZES + layer], layout[SIZES + layer + 1]
        delta, matrix = scratch + fields[SLOPES], gradient + fields[WEIGHTS]
        correlate(matrix, delta, fields[FOLD] * units, x, fan_in, points, (part, parts))

        biases_and_norm = matrix + fields[FOLD] * units * fan_in
        first, stop = share_of((part, parts), (fields[FOLD] + fields[NORM]) * units, lanes(x))
        for j in range(first, stop):
            biases_and_norm[j] += row_sum(delta + j * STRIDE, points)

        if part == 0:  # units may have a parameter in common
            by_trained, places = scratch + fields[BY_TRAINED], own_fields(layout) + fields[PLACES]
            for j in range(fields[TRAINED] * units):
                gradient[places[j]] += row_sum(by_trained + j * STRIDE, points)
        x = scratch + fields[OUTPUTS]


def spread(layout: Pointer, out: Pointer, stride: int, x: Pointer, scratch: Pointer, points: int) -> None:
    for layer in range(layout[LAYERS]):
        fields, fan_in, units = _fields(layout, layer), layout[SIZES + layer], layout[SIZES + layer + 1]
        delta = scratch + fields[SLOPES]
        row = outer_products(out + fields[WEIGHTS] * stride, stride, delta, fields[FOLD] * units, x, fan_in, points)
        for j in range((fields[FOLD] + fields[NORM]) * units):
            for p in range(0, points, lanes(out)):
                store(row + p, load(delta + (j * STRIDE + p)))
            row += stride
        if layer < layout[LAYERS] - 1:
            start = fields[WEIGHTS] + (fields[FOLD] * (fan_in + 1) + fields[NORM]) * units
            for parameter in range(start, _fields(layout, layer + 1)[WEIGHTS]):
                for p in range(0, points, lanes(out)):
                    store(out + (parameter * stride + p), fill(out, 0.0))
        by_trained, places = scratch + fields[BY_TRAINED], own_fields(layout) + fields[PLACES]
        for j in range(fields[TRAINED] * units):
            row = out + places[j] * stride
            for p in range(0, points, lanes(out)):
                store(row + p, load(row + p) + load(by_trained + (j * STRIDE + p)))
        x = scratch + fields[OUTPUTS]
