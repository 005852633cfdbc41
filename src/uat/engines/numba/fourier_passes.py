"""The passes of an MLP on Fourier features: `passes`, after the features have been worked out.

The layout is that of one layer from the inputs to the outputs, then the features' place in the scratch space, and then
the MLP's own. The buffers are the frequencies.
"""

from uat.engines.numba import ops, passes
from uat.engines.numba.compiling import Pointer, pasted
from uat.engines.numba.layout import SIZES
from uat.engines.numba.products import NO_BIAS, STRIDE, Share, combine
from uat.engines.numba.simd import lanes, load, store

FEATURES_AT, MLP = range(SIZES + 2, SIZES + 4)


@pasted
def forward(layout: Pointer, weights: Pointer, buffers: Pointer, x: Pointer, scratch: Pointer, points: int) -> Pointer:
    inputs, count = layout[SIZES], layout[MLP + SIZES] // 2
    sines = scratch + layout[FEATURES_AT]
    combine(sines, count, x, inputs, buffers, (inputs, 1), NO_BIAS, points)
    for j in range(count):
        for at in range(j * STRIDE, j * STRIDE + points, lanes(x)):
            sine, cosine = ops.sin_and_cos(load(sines + at))
            store(sines + at, sine)
            store(sines + (count * STRIDE + at), cosine)
    return passes.forward(layout + MLP, weights, buffers, sines, scratch, points)


@pasted
def backward(layout: Pointer, weights: Pointer, scratch: Pointer, points: int) -> None:
    passes.backward(layout + MLP, weights, scratch, points)


@pasted
def accumulate(layout: Pointer, gradient: Pointer, x: Pointer, scratch: Pointer, points: int, share: Share) -> None:
    passes.accumulate(layout + MLP, gradient, scratch + layout[FEATURES_AT], scratch, points, share)


@pasted
def spread(layout: Pointer, out: Pointer, stride: int, x: Pointer, scratch: Pointer, points: int) -> None:
    passes.spread(layout + MLP, out, stride, scratch + layout[FEATURES_AT], scratch, points)
