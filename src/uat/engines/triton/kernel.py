"""The kernel. Each program trains one network, a tile of points at a time; `layout` says how it is stored.

The activation, the loss, the update rule and a `layout.Shape` are compiled in. The depth, the layers' widths and the
number of points are run-time values.
"""

import triton
import triton.language as tl
from triton.language import tensor as Tensor

from uat.engines.triton import layout
from uat.engines.triton.passes import BLOCK, Network, backward, forward, loss_and_pull, matrix_start
from uat.engines.triton.products import Pointer

INDEX = tl.constexpr(layout.INDEX)
FIRST_ROW = tl.constexpr(layout.FIRST_ROW)
ROWS = tl.constexpr(layout.ROWS)
LOADER = tl.constexpr(layout.LOADER)
DEPTH = tl.constexpr(layout.DEPTH)
WIDTHS = tl.constexpr(layout.WIDTHS)
FORWARD = tl.constexpr(0)
BACKWARD = tl.constexpr(1)
UPDATE = tl.constexpr(2)
"""How far a step goes."""


@triton.jit
def _update(
    state: Pointer,
    state_stride: Tensor,
    gradients: Pointer,
    coefficients: Pointer,
    rows: Tensor,
    RULE: tl.constexpr,
    ARRAYS: tl.constexpr,
    COEFFICIENTS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """Apply an update rule, and clear the gradients."""
    for row in range(0, rows, BLOCK):
        at = row * WIDTH + tl.arange(0, BLOCK * WIDTH)
        gradient = tl.load(gradients + at, cache_modifier=".cg")  # atomic additions do not reach the nearest cache
        arguments = (tl.load(state + at), gradient)
        for array in tl.static_range(1, 1 + ARRAYS):
            state_values = tl.load(state + array * state_stride + at)
            arguments = arguments + (state_values,)  # type: ignore[assignment]  # noqa: RUF005
        for place in tl.static_range(COEFFICIENTS):
            arguments = arguments + (tl.load(coefficients + place),)  # type: ignore[assignment]  # noqa: RUF005
        updated = RULE(*arguments)
        tl.debug_barrier()
        for array in tl.static_range(1 + ARRAYS):
            tl.store(state + array * state_stride + at, updated[array])
        tl.store(gradients + at, tl.zeros_like(gradient))


_RUN_TIME_SIZES = ("state_rows", "most_depth", "loaders", "most_points", "network_count", "steps", "batches", "stage")


@triton.jit(do_not_specialize=_RUN_TIME_SIZES)
def run_steps(
    all_state: Pointer,  # (1 + RULE_ARRAYS, state_rows, width), the weights first
    all_gradients: Pointer,  # (state_rows, width), zero at first
    all_scratch: Pointer,  # (programs, most_depth, kept_tiles, points, width)
    layouts: Pointer,  # (programs, WIDTHS + most_depth)
    all_places: Pointer,  # (programs, most_depth, trained, width): of each unit's arguments among the weights
    all_fixed: Pointer,  # (programs, most_depth, fixed, width)
    is_active: Pointer,  # (network_count,)
    all_x: Pointer,  # (batches, loaders, most_points, inputs)
    all_y: Pointer,  # (batches, loaders, most_points, outputs)
    counts: Pointer,  # (loaders,)
    coefficients: Pointer,  # (steps, network_count, RULE_COEFFICIENTS)
    losses: Pointer,  # (network_count,): gets the mean loss of the last step
    state_rows: Tensor,
    most_depth: Tensor,
    loaders: Tensor,
    most_points: Tensor,
    network_count: Tensor,
    steps: Tensor,
    batches: Tensor,  # 1 if every step has the same batch
    stage: Tensor,
    ACTIVATION: tl.constexpr,
    LOSS: tl.constexpr,
    RULE: tl.constexpr,
    RULE_ARRAYS: tl.constexpr,
    RULE_COEFFICIENTS: tl.constexpr,
    SHAPE: tl.constexpr,
) -> None:
    WIDTH: tl.constexpr = SHAPE.width
    POINTS: tl.constexpr = SHAPE.points
    program = tl.program_id(0).to(tl.int64)
    fields = layouts + program * (WIDTHS + most_depth)
    index = tl.load(fields + INDEX)
    if tl.load(is_active + index) == 0:
        return
    first_value = tl.load(fields + FIRST_ROW).to(tl.int64) * WIDTH
    weights, gradients = all_state + first_value, all_gradients + first_value
    scratch = all_scratch + program * most_depth * (SHAPE.kept_tiles * POINTS * WIDTH)
    places = all_places + program * most_depth * (SHAPE.trained * WIDTH)
    fixed = all_fixed + program * most_depth * (SHAPE.fixed * WIDTH)
    network = Network(weights, gradients, scratch, places, fixed, fields + WIDTHS, tl.load(fields + DEPTH))
    loader = tl.load(fields + LOADER)
    count = tl.load(counts + loader)
    share = 1.0 / (count.to(weights.dtype.element_ty) * (1 if SHAPE.softmax else SHAPE.outputs))
    last_layer = matrix_start(network.depth, 0, SHAPE)
    is_backward = stage != FORWARD

    for step in range(0, steps):
        first_point = (step % batches * loaders + loader).to(tl.int64) * most_points
        summed = tl.zeros([POINTS], weights.dtype.element_ty)
        for start in range(0, count, POINTS):
            is_real = tl.arange(0, POINTS) < count - start
            x = all_x + (first_point + start) * SHAPE.inputs + tl.arange(0, POINTS) * SHAPE.inputs
            y = all_y + (first_point + start) * SHAPE.outputs + tl.arange(0, POINTS) * SHAPE.outputs
            hidden, slope = forward(network, x, is_real, ACTIVATION, SHAPE)
            terms, pulled = loss_and_pull(
                weights + last_layer, gradients + last_layer, hidden, y, is_real, share, is_backward, LOSS, SHAPE
            )
            summed += terms
            if is_backward:
                backward(network, pulled, slope, x, is_real, SHAPE)
            tl.debug_barrier()
        tl.store(losses + index, tl.sum(summed, 0) * share)
        if stage == UPDATE:
            _update(
                weights,
                state_rows.to(tl.int64) * WIDTH,
                gradients,
                coefficients + (step * network_count + index) * RULE_COEFFICIENTS,
                tl.load(fields + ROWS),
                RULE,
                RULE_ARRAYS,
                RULE_COEFFICIENTS,
                WIDTH,
            )
            tl.debug_barrier()
