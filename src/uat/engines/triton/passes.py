"""One network's forward and backward pass over a tile of points.

What the backward pass needs goes through the program's own scratch space, which stays in cache; the last hidden layer's
stays in registers. Between a store and a load of the same memory there is always a barrier, as other threads do the
loading.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import tensor as Tensor

from uat.engines.triton import layout
from uat.engines.triton.compiling import for_tensors
from uat.engines.triton.products import Pointer, add, add_for_units, product, tile
from uat.formulas import log_add_exp

_log_add_exp = for_tensors(log_add_exp)

BLOCK = tl.constexpr(layout.BLOCK)
FEW_INPUTS = tl.constexpr(layout.FEW_INPUTS)
OUTPUT_TILE = tl.constexpr(layout.OUTPUT_TILE)
SLOPE_TILE = tl.constexpr(layout.SLOPE_TILE)


class Network(NamedTuple):
    """A program's own parts of the kernel's arrays."""

    weights: Pointer
    gradients: Pointer
    scratch: Pointer
    places: Pointer
    fixed: Pointer
    widths: Pointer
    depth: Tensor


@triton.jit
def _input_block(x: Pointer, is_real: Tensor, first: Tensor, INPUTS: tl.constexpr) -> Tensor:
    """(points, BLOCK) of the inputs, which are followed by a column of ones. `x` points to each point's first."""
    column = first + tl.arange(0, BLOCK)[None, :]
    values = tl.load(x[:, None] + column, mask=is_real[:, None] & (column < INPUTS), other=0.0)
    return tl.where(column == INPUTS, 1.0, values)


@triton.jit
def _first_linear(matrix: Pointer, x: Pointer, is_real: Tensor, SHAPE: tl.constexpr) -> Tensor:
    WIDTH: tl.constexpr = SHAPE.width
    if SHAPE.inputs <= FEW_INPUTS:
        row = matrix + tl.arange(0, WIDTH)[None, :]
        z = tl.load(row + SHAPE.inputs * WIDTH)
        for column in tl.static_range(SHAPE.inputs):
            z += tl.load(x + column, mask=is_real, other=0.0)[:, None] * tl.load(row + column * WIDTH)
    else:
        z = tl.zeros([SHAPE.points, WIDTH], matrix.dtype.element_ty)
        for first in range(0, SHAPE.input_rows, BLOCK):
            weights = tl.load(tile(matrix + first * WIDTH, BLOCK, WIDTH))
            z += product(_input_block(x, is_real, first, SHAPE.inputs), weights)
    return z


@triton.jit
def _add_first_gradient(gradient: Pointer, delta: Tensor, x: Pointer, is_real: Tensor, SHAPE: tl.constexpr) -> None:
    WIDTH: tl.constexpr = SHAPE.width
    if SHAPE.inputs <= FEW_INPUTS:
        row = gradient + tl.arange(0, WIDTH)
        for column in tl.static_range(SHAPE.inputs):
            add(row + column * WIDTH, tl.sum(tl.load(x + column, mask=is_real, other=0.0)[:, None] * delta, 0))
        add(row + SHAPE.inputs * WIDTH, tl.sum(delta, 0))
    else:
        for first in range(0, SHAPE.input_rows, BLOCK):
            block = tl.trans(_input_block(x, is_real, first, SHAPE.inputs))
            add(tile(gradient + first * WIDTH, BLOCK, WIDTH), product(block, delta))


@triton.jit
def _later_linear(matrix: Pointer, below: Tensor, SHAPE: tl.constexpr) -> Tensor:
    WIDTH: tl.constexpr = SHAPE.width
    bias = tl.load(matrix + WIDTH * WIDTH + tl.arange(0, WIDTH))
    return product(below, tl.load(tile(matrix, WIDTH, WIDTH))) + bias[None, :]


@triton.jit
def matrix_start(layer: Tensor, half: tl.constexpr, SHAPE: tl.constexpr) -> Tensor:
    """Among a network's values, for a layer after the first. The one after the last hidden layer is the outputs'."""
    row = SHAPE.fold * SHAPE.input_rows + ((layer - 1) * SHAPE.fold + half) * (SHAPE.width + 1)
    return row * SHAPE.width


@triton.jit
def _kept(network: Network, layer: Tensor, which: tl.constexpr, SHAPE: tl.constexpr) -> Pointer:
    first = network.scratch + (layer * SHAPE.kept_tiles + which) * (SHAPE.points * SHAPE.width)
    return tile(first, SHAPE.points, SHAPE.width)


@triton.jit
def _activate(
    z: Tensor,
    partner: Tensor,
    layer: Tensor,
    network: Network,
    is_real: Tensor,
    ACTIVATION: tl.constexpr,
    SHAPE: tl.constexpr,
) -> tuple[Tensor, Tensor]:
    """The layer's outputs, and their slopes by `z`. Their other derivatives are kept."""
    WIDTH: tl.constexpr = SHAPE.width
    units = tl.arange(0, WIDTH)[None, :]
    arguments = (z,)
    for index in tl.static_range(SHAPE.trained):
        own = tl.load(network.weights + tl.load(network.places + (layer * SHAPE.trained + index) * WIDTH + units))
        arguments = arguments + (tl.broadcast_to(own, z.shape),)  # type: ignore[assignment]  # noqa: RUF005
    for index in tl.static_range(SHAPE.fixed):
        own = tl.load(network.fixed + (layer * SHAPE.fixed + index) * WIDTH + units)
        arguments = arguments + (tl.broadcast_to(own, z.shape),)  # type: ignore[assignment]  # noqa: RUF005
    results = ACTIVATION(*arguments)

    # For the padding, a user's activation may be NaN.
    is_unit = is_real[:, None] & (units < tl.load(network.widths + layer))
    value = tl.where(is_unit, results[0], 0.0)
    slope = tl.where(is_unit, results[1], 0.0)
    if SHAPE.fold == 2:
        tl.store(_kept(network, layer, SLOPE_TILE + 1, SHAPE), value)
    for index in tl.static_range(SHAPE.trained):
        by_argument = tl.where(is_unit, results[2 + index] * partner, 0.0)
        tl.store(_kept(network, layer, SLOPE_TILE + SHAPE.fold + index, SHAPE), by_argument)
    return value * partner, slope * partner


@triton.jit
def forward(
    network: Network,
    x: Pointer,
    is_real: Tensor,
    ACTIVATION: tl.constexpr,
    SHAPE: tl.constexpr,
) -> tuple[Tensor, Tensor]:
    """The last hidden layer's outputs and their slopes. `partner` is the second half of a gated unit."""
    weights = network.weights
    z = _first_linear(weights, x, is_real, SHAPE)
    partner = tl.full(z.shape, 1.0, z.dtype)
    if SHAPE.fold == 2:
        partner = _first_linear(weights + SHAPE.input_rows * SHAPE.width, x, is_real, SHAPE)
    hidden, slope = _activate(z, partner, 0, network, is_real, ACTIVATION, SHAPE)
    for layer in range(1, network.depth):
        tl.store(_kept(network, layer - 1, OUTPUT_TILE, SHAPE), hidden)
        tl.store(_kept(network, layer - 1, SLOPE_TILE, SHAPE), slope)
        z = _later_linear(weights + matrix_start(layer, 0, SHAPE), hidden, SHAPE)
        if SHAPE.fold == 2:
            partner = _later_linear(weights + matrix_start(layer, 1, SHAPE), hidden, SHAPE)
        hidden, slope = _activate(z, partner, layer, network, is_real, ACTIVATION, SHAPE)
    tl.debug_barrier()
    return hidden, slope


@triton.jit
def _output(hidden: Tensor, row: Pointer) -> tuple[Tensor, Tensor]:
    """One output at each point, and its weights."""
    WIDTH: tl.constexpr = hidden.shape[1]
    weights = tl.load(row + tl.arange(0, WIDTH))[None, :]
    return tl.sum(hidden * weights, 1) + tl.load(row + WIDTH), weights


@triton.jit
def loss_and_pull(
    weights: Pointer,
    gradients: Pointer,
    hidden: Tensor,
    y: Pointer,
    is_real: Tensor,
    share: Tensor,
    is_backward: Tensor,
    LOSS: tl.constexpr,
    SHAPE: tl.constexpr,
) -> tuple[Tensor, Tensor]:
    """Each point's loss terms, and the mean loss's derivatives by `hidden`.

    The pointers are to the output layer, and `share` is one term's part in the mean.
    """
    WIDTH: tl.constexpr = SHAPE.width
    log_total = tl.zeros(is_real.shape, hidden.dtype)
    if SHAPE.softmax:
        log_total = _output(hidden, weights)[0]
        for later in range(1, SHAPE.outputs):
            log_total = _log_add_exp(log_total, _output(hidden, weights + 2 * later * WIDTH)[0])
    terms, pulled = tl.zeros_like(log_total), tl.zeros_like(hidden)
    for output in range(0, SHAPE.outputs):
        raw, its_weights = _output(hidden, weights + 2 * output * WIDTH)
        term, slope = LOSS(raw - log_total, tl.load(y + output, mask=is_real, other=0.0))
        terms += tl.where(is_real, term, 0.0)
        slope = tl.where(is_real, slope * share, 0.0)
        pulled += slope[:, None] * its_weights
        if is_backward:
            add(gradients + 2 * output * WIDTH + tl.arange(0, WIDTH), tl.sum(hidden * slope[:, None], 0))
            add(gradients + (2 * output + 1) * WIDTH, tl.sum(slope, 0))
    return terms, pulled


@triton.jit
def _add_activation_gradients(network: Network, layer: Tensor, pulled: Tensor, SHAPE: tl.constexpr) -> None:
    for index in tl.static_range(SHAPE.trained):
        by_argument = pulled * tl.load(_kept(network, layer, SLOPE_TILE + SHAPE.fold + index, SHAPE))
        its_places = tl.load(network.places + (layer * SHAPE.trained + index) * SHAPE.width + tl.arange(0, SHAPE.width))
        add_for_units(network.gradients, its_places, tl.sum(by_argument, 0))


@triton.jit
def _later_backward(matrix: Pointer, gradient: Pointer, below: Tensor, delta: Tensor, SHAPE: tl.constexpr) -> Tensor:
    """Add to a matrix's gradient, given the derivatives by its results. Returns those by its inputs."""
    WIDTH: tl.constexpr = SHAPE.width
    add(tile(gradient, WIDTH, WIDTH), product(tl.trans(below), delta))
    add(gradient + WIDTH * WIDTH + tl.arange(0, WIDTH), tl.sum(delta, 0))
    return product(delta, tl.trans(tl.load(tile(matrix, WIDTH, WIDTH))))


@triton.jit
def backward(
    network: Network,
    pulled: Tensor,
    slope: Tensor,
    x: Pointer,
    is_real: Tensor,
    SHAPE: tl.constexpr,
) -> None:
    """Add the tile's share to the hidden layers' gradients, given the derivatives by the last one's outputs."""
    weights, gradients = network.weights, network.gradients
    delta = pulled * slope
    for done in range(1, network.depth):
        layer = network.depth - done
        _add_activation_gradients(network, layer, pulled, SHAPE)
        below = tl.load(_kept(network, layer - 1, OUTPUT_TILE, SHAPE))
        start = matrix_start(layer, 0, SHAPE)
        pulled_below = _later_backward(weights + start, gradients + start, below, delta, SHAPE)
        if SHAPE.fold == 2:
            start = matrix_start(layer, 1, SHAPE)
            delta = pulled * tl.load(_kept(network, layer, SLOPE_TILE + 1, SHAPE))
            pulled_below += _later_backward(weights + start, gradients + start, below, delta, SHAPE)
        pulled = pulled_below
        delta = pulled * tl.load(_kept(network, layer - 1, SLOPE_TILE, SHAPE))

    _add_activation_gradients(network, 0, pulled, SHAPE)
    _add_first_gradient(gradients, delta, x, is_real, SHAPE)
    if SHAPE.fold == 2:
        delta = pulled * tl.load(_kept(network, 0, SLOPE_TILE + 1, SHAPE))
        _add_first_gradient(gradients + SHAPE.input_rows * SHAPE.width, delta, x, is_real, SHAPE)
