"""An activation on a layer's rows. Each is compiled apart from the kernel, so a new one takes about a second."""

import functools

import numba
import numpy as np
from numba.core.ccallback import CFunc

from uat.engines.numba.compiling import Pointer, callback
from uat.engines.numba.formulas import for_vectors
from uat.engines.numba.products import STRIDE
from uat.engines.numba.simd import REGISTER_BYTES, gather_each, lane_counter, loader, store, store_each
from uat.engines.pack import ALIGN
from uat.formulas import Formula

_PARTS = 4
"""A formula is a long chain of operations that each wait for the last. So many registers keep a processor busy."""
assert ALIGN * np.dtype(np.float32).itemsize >= _PARTS * REGISTER_BYTES
_lanes, _load = lane_counter(_PARTS), loader(_PARTS)


@functools.cache
def compiled_activation(formula: Formula, trained: int, fixed: int, dtype: np.dtype) -> CFunc:
    """For a formula with so many arguments of each kind. The cache keeps the machine code in memory."""
    apply, gather_trained, gather_fixed = for_vectors(formula), gather_each(trained, _PARTS), gather_each(fixed, _PARTS)

    def activate(
        values: Pointer,
        slopes: Pointer,
        by_trained: Pointer,
        weights: Pointer,
        buffers: Pointer,
        places: Pointer,
        units: int,
        points: int,
    ) -> None:
        """Replace the pre-activations in `slopes` by the slopes.

        `places[argument * units + unit]` is among the weights for a trained argument, and else among the buffers.
        It may work on unused points too, up to a multiple of `ALIGN`.
        """
        for j in range(units):
            own = gather_trained(weights, places + j, units)
            own_fixed = gather_fixed(buffers, places + (trained * units + j), units)
            for at in range(j * STRIDE, j * STRIDE + points, _lanes(values)):
                results = apply(*((_load(slopes + at),) + own + own_fixed))  # noqa: RUF005
                store(values + at, results[0])
                store(slopes + at, results[1])
                store_each(by_trained + at, units * STRIDE, results[2:])

    floats, integer = numba.types.CPointer(numba.from_dtype(dtype)), numba.int64
    types = *[floats] * 5, numba.types.CPointer(integer), *[integer] * 2
    return callback(activate, f"_{formula.__name__}", *types)
