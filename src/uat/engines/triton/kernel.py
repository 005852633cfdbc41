"""The kernel. Each program trains one network, a tile of points at a time; `layout` says how it is stored.

Only the padded width and the dtype are compiled in. Sizes, the activation, the loss and the update rule are run-time
values, so six compilations serve every built-in network. A traced activation takes the place of the built-in ones, in
compilations of its own.

A program's activations go through its own scratch space, which stays in cache. Between a store and a load of the same
memory there is always a barrier, as other threads do the loading.
"""

import functools
from typing import Any, TypeAlias

import triton
import triton.language as tl
from triton.language import tensor as Tensor

from uat.engines.triton import layout, ops
from uat.formulas import Formula, log_add_exp, specialise
from uat.losses import LOSS_FORMULAS
from uat.optim.rules import RULES

Pointer: TypeAlias = Tensor


def _for_tensors(formula: Formula) -> Any:
    constant = float if triton.knobs.runtime.interpret else tl.constexpr  # each of the two refuses the other
    return specialise(formula, ops, triton.jit, constant=constant, tl=tl, Array=Tensor)


@functools.cache
def tables(activations: tuple[Formula, ...]) -> dict[str, Any]:
    """The formulas that the kernel chooses among, and what each rule takes. Triton 3.6 cannot index nested tuples."""
    formulas = {
        "ACTIVATIONS": tuple(map(_for_tensors, activations)),
        "LOSSES": tuple(map(_for_tensors, LOSS_FORMULAS)),
        "RULES": tuple(_for_tensors(rule.update) for rule in RULES.values()),
    }
    return formulas | {
        "RULE_ARRAYS": tuple(len(rule.state) for rule in RULES.values()),
        "RULE_COEFFICIENTS": tuple(len(rule.coefficient_names) for rule in RULES.values()),
        # Triton's cache on disk knows a function in a tuple only by its name, and would miss a change to it.
        "FORMULA_KEYS": "".join(getattr(each, "cache_key", "") for table in formulas.values() for each in table),
    }


_log_add_exp = _for_tensors(log_add_exp)

BLOCK = tl.constexpr(layout.BLOCK)
FIRST_ROW = tl.constexpr(layout.FIRST_ROW)
ROWS = tl.constexpr(layout.ROWS)
LOADER = tl.constexpr(layout.LOADER)
ACTIVATION = tl.constexpr(layout.ACTIVATION)
FOLD = tl.constexpr(layout.FOLD)
DEPTH = tl.constexpr(layout.DEPTH)
WIDTHS = tl.constexpr(layout.WIDTHS)
KEPT_TILES = tl.constexpr(3)
"""For each layer: its outputs, and their slopes by each of its two matrices' results.

After these comes a tile for each trained argument of the activation.
"""
FORWARD = tl.constexpr(0)
BACKWARD = tl.constexpr(1)
UPDATE = tl.constexpr(2)
"""How far a step goes."""


@triton.jit
def _dot(a: Tensor, b: Tensor, total: Tensor) -> Tensor:
    """total + a b. One TF32 product would keep three digits; three of them are as accurate as float32."""
    if a.dtype == tl.float32:
        result = tl.dot(a, b, total, input_precision="tf32x3")
    else:
        result = tl.dot(a, b, total, input_precision="ieee", out_dtype=tl.float64)
    return result


@triton.jit
def _tile(start: Pointer, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> Pointer:
    return start + tl.arange(0, HEIGHT)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]


@triton.jit
def _add(gradient: Pointer, values: Tensor) -> None:
    """No other program adds here, and tiles take turns, so the order of the sum is fixed."""
    tl.atomic_add(gradient, values, sem="relaxed")


@triton.jit
def _input_block(x: Pointer, is_real: Tensor, inputs: Tensor, first: Tensor) -> Tensor:
    """(points, BLOCK) of the inputs, which are followed by a column of ones. `x` points to each point's first."""
    column = first + tl.arange(0, BLOCK)[None, :]
    values = tl.load(x[:, None] + column, mask=is_real[:, None] & (column < inputs), other=0.0)
    return tl.where(column == inputs, 1.0, values)


@triton.jit
def _matrix_row(layer: Tensor, half: Tensor, fold: Tensor, inputs: Tensor, WIDTH: tl.constexpr) -> Tensor:
    """The row at which a layer's matrix starts. The layer after the last hidden one is the outputs'."""
    input_rows = (inputs + BLOCK) // BLOCK * BLOCK
    later = fold * input_rows + ((layer - 1) * fold + half) * (WIDTH + 1)
    return tl.where(layer == 0, half * input_rows, later)


@triton.jit
def _linear(matrix: Pointer, layer: Tensor, below: Tensor, x: Pointer, is_real: Tensor, inputs: Tensor) -> Tensor:
    """A matrix applied to the inputs, or after the first layer to the outputs `below`."""
    WIDTH: tl.constexpr = below.shape[1]
    z = tl.zeros_like(below)
    if layer == 0:
        for first in range(0, inputs + 1, BLOCK):
            z = _dot(_input_block(x, is_real, inputs, first), tl.load(_tile(matrix + first * WIDTH, BLOCK, WIDTH)), z)
    else:
        z = _dot(below, tl.load(_tile(matrix, WIDTH, WIDTH)), z)
        z += tl.load(matrix + WIDTH * WIDTH + tl.arange(0, WIDTH))[None, :]
    return z


@triton.jit
def _activation_arguments(
    z: Tensor, weights: Pointer, places: Pointer, fixed: Pointer, TRAINED: tl.constexpr, FIXED: tl.constexpr
) -> tuple[Tensor, ...]:
    """`places` and `fixed` are the layer's own."""
    WIDTH: tl.constexpr = z.shape[1]
    units = tl.arange(0, WIDTH)[None, :]
    arguments = (z,)
    for index in tl.static_range(TRAINED):
        own = tl.load(weights + tl.load(places + index * WIDTH + units))
        arguments = arguments + (tl.broadcast_to(own, z.shape),)  # type: ignore[assignment]  # noqa: RUF005
    for index in tl.static_range(FIXED):
        own = tl.load(fixed + index * WIDTH + units)
        arguments = arguments + (tl.broadcast_to(own, z.shape),)  # type: ignore[assignment]  # noqa: RUF005
    return arguments


@triton.jit
def _add_for_units(gradients: Pointer, places: Tensor, values: Tensor) -> None:
    """Of the units that have a parameter in common, the first adds for all, so that the order is fixed."""
    units = tl.arange(0, places.shape[0])
    shares = places[:, None] == places[None, :]
    is_first = tl.min(tl.where(shares, units[None, :], places.shape[0]), 1) == units
    tl.atomic_add(gradients + places, tl.sum(tl.where(shares, values[None, :], 0.0), 1), mask=is_first, sem="relaxed")
    tl.debug_barrier()  # the next argument may be the same parameter for other units


@triton.jit
def _forward(
    weights: Pointer,
    kept: Pointer,
    network: Pointer,
    x: Pointer,
    is_real: Tensor,
    inputs: Tensor,
    places: Pointer,
    fixed: Pointer,
    ACTIVATIONS: tl.constexpr,
    TRAINED: tl.constexpr,
    FIXED: tl.constexpr,
    WIDTH: tl.constexpr,
) -> Tensor:
    """The last hidden layer's outputs. What the backward pass needs is `kept`."""
    POINTS: tl.constexpr = is_real.shape[0]
    fold, activation = tl.load(network + FOLD), tl.load(network + ACTIVATION)
    hidden = tl.zeros([POINTS, WIDTH], weights.dtype.element_ty)
    for layer in range(0, tl.load(network + DEPTH)):
        z = _linear(weights + _matrix_row(layer, 0, fold, inputs, WIDTH) * WIDTH, layer, hidden, x, is_real, inputs)
        own_places, own_fixed = places + layer * TRAINED * WIDTH, fixed + layer * FIXED * WIDTH
        arguments = _activation_arguments(z, weights, own_places, own_fixed, TRAINED, FIXED)
        if len(ACTIVATIONS) == 1:
            results = ACTIVATIONS[0](*arguments)
            value, slope = results[0], results[1]
        else:
            value, slope = z, z
            for index in tl.static_range(len(ACTIVATIONS)):
                if activation == index:
                    value, slope = ACTIVATIONS[index](z)
        # For the padding, a user's activation may be NaN.
        is_unit = is_real[:, None] & (tl.arange(0, WIDTH)[None, :] < tl.load(network + WIDTHS + layer))
        value, slope = tl.where(is_unit, value, 0.0), tl.where(is_unit, slope, 0.0)
        its_tiles = _tile(kept + layer * (KEPT_TILES + TRAINED) * POINTS * WIDTH, POINTS, WIDTH)
        partner = ops.ones_like(z)
        if fold == 2:
            matrix = weights + _matrix_row(layer, 1, fold, inputs, WIDTH) * WIDTH
            partner = _linear(matrix, layer, hidden, x, is_real, inputs)
            tl.store(its_tiles + 2 * POINTS * WIDTH, value)
            value, slope = value * partner, slope * partner
        tl.store(its_tiles, value)
        tl.store(its_tiles + POINTS * WIDTH, slope)
        for argument in tl.static_range(TRAINED):
            by_argument = tl.where(is_unit, results[2 + argument] * partner, 0.0)
            tl.store(its_tiles + (KEPT_TILES + argument) * POINTS * WIDTH, by_argument)
        hidden = value
    return hidden


@triton.jit
def _output(hidden: Tensor, row: Pointer) -> tuple[Tensor, Tensor]:
    """One output at each point, and its weights."""
    WIDTH: tl.constexpr = hidden.shape[1]
    weights = tl.load(row + tl.arange(0, WIDTH))[None, :]
    return tl.sum(hidden * weights, 1) + tl.load(row + WIDTH), weights


@triton.jit
def _loss_and_pull(
    weights: Pointer,
    gradients: Pointer,
    hidden: Tensor,
    y: Pointer,
    is_real: Tensor,
    outputs: Tensor,
    loss: Tensor,
    softmax: Tensor,
    terms_in_mean: Tensor,
    stage: Tensor,
    LOSSES: tl.constexpr,
) -> tuple[Tensor, Tensor]:
    """Each point's loss terms, and the mean loss's derivatives by `hidden`. The pointers are to the output layer."""
    WIDTH: tl.constexpr = hidden.shape[1]
    log_total = tl.zeros(is_real.shape, hidden.dtype)
    if softmax != 0:
        log_total = _output(hidden, weights)[0]
        for later in range(1, outputs):
            log_total = _log_add_exp(log_total, _output(hidden, weights + 2 * later * WIDTH)[0])
    terms, pulled = tl.zeros_like(log_total), tl.zeros_like(hidden)
    for output in range(0, outputs):
        raw, its_weights = _output(hidden, weights + 2 * output * WIDTH)
        target = tl.load(y + output, mask=is_real, other=0.0)
        term, slope = raw, raw
        for index in tl.static_range(len(LOSSES)):
            if loss == index:
                term, slope = LOSSES[index](raw - log_total, target)
        terms += tl.where(is_real, term, 0.0)
        if stage != FORWARD:
            slope = tl.where(is_real, slope / terms_in_mean, 0.0)
            _add(gradients + 2 * output * WIDTH + tl.arange(0, WIDTH), tl.sum(hidden * slope[:, None], 0))
            _add(gradients + (2 * output + 1) * WIDTH, tl.sum(slope, 0))
            pulled += slope[:, None] * its_weights
    return terms, pulled


@triton.jit
def _backward(
    weights: Pointer,
    gradients: Pointer,
    kept: Pointer,
    network: Pointer,
    pulled: Tensor,
    x: Pointer,
    is_real: Tensor,
    inputs: Tensor,
    places: Pointer,
    TRAINED: tl.constexpr,
) -> None:
    """Add the tile's share to the hidden layers' gradients, given the derivatives by the last one's outputs."""
    POINTS: tl.constexpr = pulled.shape[0]
    WIDTH: tl.constexpr = pulled.shape[1]
    fold, depth = tl.load(network + FOLD), tl.load(network + DEPTH)
    for done in range(0, depth):
        layer = depth - 1 - done
        its_tiles = _tile(kept + layer * (KEPT_TILES + TRAINED) * POINTS * WIDTH, POINTS, WIDTH)
        for argument in tl.static_range(TRAINED):
            by_argument = pulled * tl.load(its_tiles + (KEPT_TILES + argument) * POINTS * WIDTH)
            own_places = tl.load(places + (layer * TRAINED + argument) * WIDTH + tl.arange(0, WIDTH))
            _add_for_units(gradients, own_places, tl.sum(by_argument, 0))
        pulled_below = tl.zeros_like(pulled)
        for half in range(0, fold):
            delta = pulled * tl.load(its_tiles + (1 + half) * POINTS * WIDTH)
            matrix = _matrix_row(layer, half, fold, inputs, WIDTH) * WIDTH
            if layer == 0:
                for first in range(0, inputs + 1, BLOCK):
                    block = tl.trans(_input_block(x, is_real, inputs, first))
                    product = _dot(block, delta, tl.zeros([BLOCK, WIDTH], delta.dtype))
                    _add(_tile(gradients + matrix + first * WIDTH, BLOCK, WIDTH), product)
            else:
                below = tl.trans(tl.load(its_tiles - (KEPT_TILES + TRAINED) * POINTS * WIDTH))
                _add(_tile(gradients + matrix, WIDTH, WIDTH), _dot(below, delta, tl.zeros([WIDTH, WIDTH], delta.dtype)))
                _add(gradients + matrix + WIDTH * WIDTH + tl.arange(0, WIDTH), tl.sum(delta, 0))
                pulled_below = _dot(delta, tl.trans(tl.load(_tile(weights + matrix, WIDTH, WIDTH))), pulled_below)
        pulled = pulled_below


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


RUN_TIME_SIZES = (
    *("state_rows", "layout_stride", "most_depth", "loaders", "most_points", "inputs", "outputs"),
    *("loss", "softmax", "rule", "network_count", "coefficient_count", "steps", "batches", "stage"),
)


@triton.jit(do_not_specialize=RUN_TIME_SIZES)
def run_steps(
    all_state: Pointer,  # (1 + arrays of the rule's state, state_rows, WIDTH), the weights first
    all_gradients: Pointer,  # (state_rows, WIDTH), zero at first
    scratch: Pointer,  # (programs, most_depth, KEPT_TILES + TRAINED, POINTS, WIDTH)
    layouts: Pointer,  # (network_count, layout_stride)
    all_places: Pointer,  # (network_count, most_depth, TRAINED, WIDTH): of each unit's arguments among the weights
    all_fixed: Pointer,  # (network_count, most_depth, FIXED, WIDTH)
    active: Pointer,  # (programs,): each one's network
    all_x: Pointer,  # (batches, loaders, most_points, inputs)
    all_y: Pointer,  # (batches, loaders, most_points, outputs)
    counts: Pointer,  # (loaders,)
    coefficients: Pointer,  # (steps, network_count, coefficient_count)
    losses: Pointer,  # (network_count,): gets the mean loss of the last step
    state_rows: Tensor,
    layout_stride: Tensor,
    most_depth: Tensor,
    loaders: Tensor,
    most_points: Tensor,
    inputs: Tensor,
    outputs: Tensor,
    loss: Tensor,
    softmax: Tensor,
    rule: Tensor,
    network_count: Tensor,
    coefficient_count: Tensor,
    steps: Tensor,
    batches: Tensor,  # 1 if every step has the same batch
    stage: Tensor,
    ACTIVATIONS: tl.constexpr,
    LOSSES: tl.constexpr,
    RULES: tl.constexpr,
    RULE_ARRAYS: tl.constexpr,
    RULE_COEFFICIENTS: tl.constexpr,
    FORMULA_KEYS: tl.constexpr,
    TRAINED: tl.constexpr,
    FIXED: tl.constexpr,
    WIDTH: tl.constexpr,
    POINTS: tl.constexpr,
) -> None:
    program = tl.program_id(0).to(tl.int64)
    index = tl.load(active + program)
    network = layouts + index * layout_stride
    first_value = tl.load(network + FIRST_ROW).to(tl.int64) * WIDTH
    weights, gradients = all_state + first_value, all_gradients + first_value
    kept = scratch + program * most_depth * ((KEPT_TILES + TRAINED) * POINTS * WIDTH)
    places = all_places + index * most_depth * (TRAINED * WIDTH)
    fixed = all_fixed + index * most_depth * (FIXED * WIDTH)
    loader = tl.load(network + LOADER)
    count = tl.load(counts + loader)
    terms_in_mean = count.to(weights.dtype.element_ty) * tl.where(softmax != 0, 1, outputs)
    output_layer = _matrix_row(tl.load(network + DEPTH), 0, tl.load(network + FOLD), inputs, WIDTH) * WIDTH

    for step in range(0, steps):
        first_point = (step % batches * loaders + loader).to(tl.int64) * most_points
        summed = tl.zeros([POINTS], weights.dtype.element_ty)
        for start in range(0, count, POINTS):
            point = start + tl.arange(0, POINTS)
            is_real = point < count
            x, y = all_x + (first_point + point) * inputs, all_y + (first_point + point) * outputs
            hidden = _forward(
                weights, kept, network, x, is_real, inputs, places, fixed, ACTIVATIONS, TRAINED, FIXED, WIDTH
            )
            tl.debug_barrier()
            terms, pulled = _loss_and_pull(
                weights + output_layer,
                gradients + output_layer,
                hidden,
                y,
                is_real,
                outputs,
                loss,
                softmax,
                terms_in_mean,
                stage,
                LOSSES,
            )
            summed += terms
            if stage != FORWARD:
                _backward(weights, gradients, kept, network, pulled, x, is_real, inputs, places, TRAINED)
            tl.debug_barrier()
        tl.store(losses + index, tl.sum(summed, 0) / terms_in_mean)
        if stage == UPDATE:
            its_coefficients = coefficients + (step * network_count + index) * coefficient_count
            state_stride, rows = state_rows.to(tl.int64) * WIDTH, tl.load(network + ROWS)
            for which in tl.static_range(len(RULES)):
                if rule == which:
                    _update(
                        weights,
                        state_stride,
                        gradients,
                        its_coefficients,
                        rows,
                        RULES[which],
                        RULE_ARRAYS[which],
                        RULE_COEFFICIENTS[which],
                        WIDTH,
                    )
            tl.debug_barrier()
