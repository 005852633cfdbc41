"""A network is described to the kernel by a row of integers, its *layout*.

It has the fields below, the size of every layer from the inputs to the outputs, and then the fields of its own kind of
network. Sizes are run-time values, so one compilation serves every shape.
"""

from uat.engines.numba.compiling import Pointer, inlined

START, LENGTH, LOADER, BUFFERS, LAYERS, SIZES = range(6)
"""START and LENGTH find its weights among the pack's, and BUFFERS its values that are not trained."""


@inlined
def output_count(layout: Pointer) -> int:
    return layout[SIZES + layout[LAYERS]]


@inlined
def own_fields(layout: Pointer) -> Pointer:
    return layout + (SIZES + layout[LAYERS] + 1)
