"""The passes of an MLP on Fourier features: `passes`, after the features have been worked out.

The layout is that of one layer from the inputs to the outputs, then the features' place in the scratch space, and then
the MLP's own. The buffers are the frequencies.
"""

from uat.engines.numba import ops
from uat.engines.numba.compiling import Pointer
from uat.engines.numba.layout import ACCUMULATE, BACKWARD, FORWARD, SIZES, SPREAD
from uat.engines.numba.pointers import call_at
from uat.engines.numba.products import NO_BIAS, STRIDE, combine
from uat.engines.numba.simd import lanes, load, store

FEATURES_AT, MLP = range(SIZES + 2, SIZES + 4)


def forward(layout: Pointer, weights: Pointer, buffers: Pointer, x: Pointer, scratch: Pointer, points: int) -> None:
    inputs, count = layout[SIZES], layout[MLP + SIZES] // 2
    sines = scratch + layout[FEATURES_AT]
    combine(sines, count, x, inputs, buffers, (inputs, 1), NO_BIAS, points)
    for j in range(count):
        for at in range(j * STRIDE, j * STRIDE + points, lanes(x)):
            sine, cosine = ops.sin_and_cos(load(sines + at))
            store(sines + at, sine)
            store(sines + (count * STRIDE + at), cosine)
    call_at(layout[MLP + FORWARD], (layout + MLP, weights, buffers, sines, scratch, points))


def backward(layout: Pointer, weights: Pointer, scratch: Pointer, points: int) -> None:
    call_at(layout[MLP + BACKWARD], (layout + MLP, weights, scratch, points))


def accumulate(
    layout: Pointer, gradient: Pointer, x: Pointer, scratch: Pointer, points: int, part: int, parts: int
) -> None:
    features = scratch + layout[FEATURES_AT]
    call_at(layout[MLP + ACCUMULATE], (layout + MLP, gradient, features, scratch, points, part, parts))


def spread(layout: Pointer, out: Pointer, stride: int, x: Pointer, scratch: Pointer, points: int) -> None:
    call_at(layout[MLP + SPREAD], (layout + MLP, out, stride, scratch + layout[FEATURES_AT], scratch, points))
