"""The forward and backward pass of one KAN over one tile of points, as `passes` has them for an MLP.

The layout's own fields are below. The buffers are the ends of the grids, in a pair for each node but the outputs.

The scratch space starts with the predictions and working space. Then each layer has its features, what `backward` needs
of them, and its outputs, which `backward` overwrites with the derivatives by them.
"""

import numpy as np

from uat.engines.numba.compiling import Pointer, inlined, internal
from uat.engines.numba.formulas import for_vectors
from uat.engines.numba.layout import LAYERS, LENGTH, SIZES, output_count, own_fields
from uat.engines.numba.products import NO_BIAS, STRIDE, combine, correlate, outer_products
from uat.engines.numba.simd import fill, lanes, load, store
from uat.models import activations
from uat.models.kan.splines import locate, raise_degree

DEGREE, FEATURES, INTERVALS = range(3)
_INTERVAL, _SILU_SLOPE, _SLOPES = 0, STRIDE, 2 * STRIDE
"""Where a node's rows for `backward` are. There is a row of slopes for each B-spline that is not zero."""

_silu = for_vectors(activations.silu)
_locate = for_vectors(locate)
_raise_degree = for_vectors(raise_degree)


@inlined
def _working_space(layout: Pointer, scratch: Pointer) -> Pointer:
    return scratch + output_count(layout) * STRIDE


@internal
def _rows_of(layout: Pointer, layer: int, scratch: Pointer) -> tuple[Pointer, Pointer, Pointer]:
    """Where a layer's features are, its rows for `backward`, and its outputs."""
    sizes, features, kept = layout + SIZES, own_fields(layout)[FEATURES], own_fields(layout)[DEGREE] + 3
    start = _working_space(layout, scratch) + features * STRIDE
    for earlier in range(layer):
        start += (sizes[earlier] * (features + kept) + sizes[earlier + 1]) * STRIDE
    for_backward = start + sizes[layer] * features * STRIDE
    is_last = layer == layout[LAYERS] - 1
    return start, for_backward, scratch if is_last else for_backward + sizes[layer] * kept * STRIDE


@internal
def _expand(
    fields: Pointer, box: Pointer, x: Pointer, features: Pointer, kept: Pointer, values: Pointer, points: int
) -> None:
    """One node's features. `values` is working space."""
    degree, zero = fields[DEGREE], fill(x, 0.0)
    intervals = zero + fields[INTERVALS]
    stretch = intervals / (box[1] - box[0])
    for p in range(0, points, lanes(x)):
        silu, silu_slope = _silu(load(x + p))
        store(features + p, silu)
        store(kept + (_SILU_SLOPE + p), silu_slope)
        for feature in range(1, fields[FEATURES]):
            store(features + (feature * STRIDE + p), zero)

        position = (load(x + p) - box[0]) * stretch
        interval, within = _locate(position, intervals)
        store(kept + (_INTERVAL + p), interval)
        store(values + p, zero + 1.0)
        for new_degree in range(1, degree + 1):
            passed_on = slope_passed_on = zero
            beyond = position - within if new_degree == degree else zero
            for j in range(new_degree + 1):
                at = j * STRIDE + p
                own = next_passed_on = slope = zero
                if j < new_degree:
                    last_knot = interval + (j + 1)
                    own, next_passed_on, slope = _raise_degree(
                        load(values + at), within, last_knot, new_degree, intervals
                    )
                store(values + at, own + passed_on + (slope_passed_on - slope) * beyond)
                store(kept + (_SLOPES + at), (slope_passed_on - slope) * stretch)
                passed_on, slope_passed_on = next_passed_on, slope
    for p in range(points):
        first = features + ((1 + np.int64(kept[_INTERVAL + p])) * STRIDE + p)
        for j in range(degree + 1):
            first[j * STRIDE] = values[j * STRIDE + p]


def forward(layout: Pointer, weights: Pointer, box: Pointer, x: Pointer, scratch: Pointer, points: int) -> None:
    sizes, fields = layout + SIZES, own_fields(layout)
    for layer in range(layout[LAYERS]):
        features, kept, out = _rows_of(layout, layer, scratch)
        for node in range(sizes[layer]):
            its_features = features + node * fields[FEATURES] * STRIDE
            its_kept = kept + node * (fields[DEGREE] + 3) * STRIDE
            _expand(fields, box, x + node * STRIDE, its_features, its_kept, _working_space(layout, scratch), points)
            box += 2
        columns = sizes[layer] * fields[FEATURES]
        combine(out, sizes[layer + 1], features, columns, weights, (columns, 1), NO_BIAS, points)
        x, weights = out, weights + sizes[layer + 1] * columns


def backward(layout: Pointer, weights: Pointer, scratch: Pointer, points: int) -> None:
    sizes, features, degree = layout + SIZES, own_fields(layout)[FEATURES], own_fields(layout)[DEGREE]
    pulled = _working_space(layout, scratch)
    weights += layout[LENGTH]
    for layer in range(layout[LAYERS] - 1, 0, -1):
        _, kept, delta = _rows_of(layout, layer, scratch)
        earlier_delta = _rows_of(layout, layer - 1, scratch)[2]
        columns = sizes[layer] * features
        weights += -sizes[layer + 1] * columns
        for node in range(sizes[layer]):
            its_weights = weights + node * features
            combine(pulled, features, delta, sizes[layer + 1], its_weights, (1, columns), NO_BIAS, points)
            for p in range(points):
                first = pulled + ((1 + np.int64(kept[_INTERVAL + p])) * STRIDE + p)
                summed = pulled[p] * kept[_SILU_SLOPE + p]
                for j in range(degree + 1):
                    summed += first[j * STRIDE] * kept[_SLOPES + j * STRIDE + p]
                earlier_delta[node * STRIDE + p] = summed
            kept += (degree + 3) * STRIDE


def accumulate(
    layout: Pointer, gradient: Pointer, x: Pointer, scratch: Pointer, points: int, part: int, parts: int
) -> None:
    for layer in range(layout[LAYERS]):
        features, _, delta = _rows_of(layout, layer, scratch)
        nodes, columns = layout[SIZES + layer + 1], layout[SIZES + layer] * own_fields(layout)[FEATURES]
        correlate(gradient, delta, nodes, features, columns, points, (part, parts))
        gradient += nodes * columns


def spread(layout: Pointer, out: Pointer, stride: int, x: Pointer, scratch: Pointer, points: int) -> None:
    for layer in range(layout[LAYERS]):
        features, _, delta = _rows_of(layout, layer, scratch)
        nodes, columns = layout[SIZES + layer + 1], layout[SIZES + layer] * own_fields(layout)[FEATURES]
        out = outer_products(out, stride, delta, nodes, features, columns, points)
