"""A network is described to the kernel by a row of integers, its *layout*.

It has the fields below, the size of every layer from the inputs to the outputs, and then the fields of its own kind of
network. Sizes are run-time values, so one compilation serves every shape.

A kind of network is four passes over a tile of points, which the kernel calls by their addresses:

- `forward(layout, weights, buffers, x, scratch, points)` leaves the predictions in the scratch space.
- `backward(layout, weights, scratch, points)` starts from the derivatives that have replaced them.
- `accumulate(layout, gradient, x, scratch, points, part, parts)` then adds to that share of the gradient.
- `spread(layout, out, stride, x, scratch, points)` instead writes each point's to `out[parameter * stride + point]`.
"""

import functools
from types import ModuleType

import numba
import numpy as np
from numba.core.ccallback import CFunc

from uat.engines.numba.compiling import Pointer, callback, inlined

START, LENGTH, LOADER, BUFFERS, FORWARD, BACKWARD, ACCUMULATE, SPREAD, PREDICTIONS, LAYERS, SIZES = range(11)
"""START and LENGTH find its weights among the pack's, and BUFFERS its values that are not trained.

PREDICTIONS is a row of the scratch space.
"""


@functools.cache
def compiled_passes(passes: ModuleType, dtype: np.dtype) -> list[CFunc]:
    """The cache keeps the machine code in memory."""
    integer, kind = numba.int64, "_" + passes.__name__.rpartition(".")[2]
    layout, floats = numba.types.CPointer(integer), numba.types.CPointer(numba.from_dtype(dtype))
    return [
        callback(passes.forward, kind, layout, floats, floats, floats, floats, integer),
        callback(passes.backward, kind, layout, floats, floats, integer),
        callback(passes.accumulate, kind, layout, floats, floats, floats, integer, integer, integer),
        callback(passes.spread, kind, layout, floats, integer, floats, floats, integer),
    ]


@inlined
def output_count(layout: Pointer) -> int:
    return layout[SIZES + layout[LAYERS]]


@inlined
def own_fields(layout: Pointer) -> Pointer:
    return layout + (SIZES + layout[LAYERS] + 1)
