"""The compiled functions that Python calls. Each works through the `live` networks of a pack.

Points arrive as `tiles[feed, tile, column, STRIDE]`, with the inputs' columns before the outputs', and
`counts[feed]` of them are real. `layouts[trial]` is described in `passes`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from uat.training import rules
from uat.training.kernel import functions
from uat.training.kernel.compiling import Pointer, entry, inlined, internal
from uat.training.kernel.passes import FEED, LAYERS, LENGTH, SIZES, START, accumulate, backward, forward, spread
from uat.training.kernel.products import STRIDE, TILE
from uat.training.kernel.simd import FLUSH_DENORMALS, address, fill, lanes, load, store, swap_float_mode

Array = Any


@entry
def stage(tiles: Array, counts: Array, x: Array, y: Array, rows: Array, shift: Array, scale: Array) -> None:
    """Scale `rows[feed]` of the shared arrays into each feed's tiles."""
    inputs = x.shape[1]
    for feed in range(len(counts)):
        for i in range(counts[feed]):
            row, tile, p = rows[feed, i], i // TILE, i % TILE
            for k in range(inputs + y.shape[1]):
                value = x[row, k] if k < inputs else y[row, k - inputs]
                tiles[feed, tile, k, p] = (value - shift[feed, k]) / scale[feed, k]


@inlined
def _tile(tiles: Array, counts: Array, feed: int, tile: int) -> tuple[Pointer, int, int]:
    """Where a tile starts, its number of points, and that number rounded up to whole vectors."""
    start = address(tiles) + (feed * tiles.shape[1] + tile) * tiles.shape[2] * STRIDE
    real = min(TILE, counts[feed] - tile * TILE)
    return start, real, -(-real // lanes(start)) * lanes(start)


@inlined
def _tile_count(counts: Array, feed: int) -> int:
    return -(-counts[feed] // TILE)


@internal
def _summed_loss(predicted: Pointer, y: Pointer, outputs: int, real: int, logistic: bool) -> float:
    summed = 0.0
    for j in range(outputs):
        for at in range(j * STRIDE, j * STRIDE + real):
            z = np.float64(predicted[at])
            summed += max(z, 0.0) - z * y[at] + math.log1p(math.exp(-abs(z))) if logistic else (z - y[at]) ** 2
    return summed


@internal
def _loss_slopes(
    predicted: Pointer, y: Pointer, outputs: int, real: int, points: int, logistic: bool, share: float
) -> None:
    """Replace predictions by the derivatives of the loss. Points that only fill a vector get zero."""
    for j in range(outputs):
        for at in range(j * STRIDE, j * STRIDE + points, lanes(y)):
            z = load(predicted + at)
            slope = functions.sigmoid(z)[0] - load(y + at) if logistic else (z - load(y + at)) * 2.0
            store(predicted + at, slope * share)
        for at in range(j * STRIDE + real, j * STRIDE + points):
            predicted[at] = 0.0


@entry
def evaluate(
    layouts: Array,
    live: Array,
    weights: Array,
    tiles: Array,
    counts: Array,
    scratch: Array,
    logistic: bool,
    losses: Array,
    gradients: Array,
) -> None:
    """Write each network's mean loss and its gradient. Pass an empty array for the one that is not wanted."""
    mode = swap_float_mode(FLUSH_DENORMALS)
    for trial in live:
        layout = address(layouts) + trial * layouts.shape[1]
        feed, inputs, outputs = layout[FEED], layout[SIZES], layout[SIZES + layout[LAYERS]]
        mine, gradient = address(weights) + layout[START], address(gradients) + layout[START]
        share, summed = 1.0 / (counts[feed] * outputs), 0.0
        if gradients.size:
            for at in range(0, layout[LENGTH], lanes(gradient)):
                store(gradient + at, fill(gradient, 0.0))
        for tile in range(_tile_count(counts, feed)):
            x, real, points = _tile(tiles, counts, feed, tile)
            predicted, y = forward(layout, mine, x, address(scratch), points), x + inputs * STRIDE
            if losses.size:
                summed += _summed_loss(predicted, y, outputs, real, logistic)
            if gradients.size:
                _loss_slopes(predicted, y, outputs, real, points, logistic, share)
                backward(layout, mine, predicted, points)
                accumulate(layout, gradient, x, address(scratch), points)
        if losses.size:
            losses[trial] = summed * share
    swap_float_mode(mode)


@entry
def read_rows(
    layout: Array, weights: Array, tiles: Array, counts: Array, scratch: Array, rows: Array, out: Array
) -> None:
    """Run one network with its own `weights`, and copy the given rows of the scratch space to `out[row, point]`."""
    feed = layout[FEED]
    for tile in range(_tile_count(counts, feed)):
        x, real, points = _tile(tiles, counts, feed, tile)
        forward(address(layout), address(weights), x, address(scratch), points)
        for j in range(len(rows)):
            source, copy = address(scratch) + rows[j] * STRIDE, address(out) + (j * out.shape[1] + tile * TILE)
            for p in range(real):
                copy[p] = source[p]


@entry
def jacobian(
    layout: Array, weights: Array, tiles: Array, counts: Array, scratch: Array, output: int, out: Array
) -> None:
    """Write the derivatives of one output to `out[parameter, point]`, whose rows hold whole vectors."""
    mode, feed = swap_float_mode(FLUSH_DENORMALS), layout[FEED]
    for tile in range(_tile_count(counts, feed)):
        x, _, points = _tile(tiles, counts, feed, tile)
        predicted = forward(address(layout), address(weights), x, address(scratch), points)
        for j in range(layout[SIZES + layout[LAYERS]]):
            for p in range(points):
                predicted[j * STRIDE + p] = j == output
        backward(address(layout), address(weights), predicted, points)
        spread(address(layout), address(out) + tile * TILE, out.shape[1], x, address(scratch), points)
    swap_float_mode(mode)


def _compile_rule(rule: rules.Rule) -> Callable[..., None]:
    register_jitable(forceinline=True)(rule)

    def update(layouts: Array, live: Array, state: Array, gradients: Array, coefficients: Array) -> None:
        mode = swap_float_mode(FLUSH_DENORMALS)
        w, g = address(state), address(gradients)
        m, v = w + state.shape[1], w + 2 * state.shape[1]
        for trial in live:
            start, c = layouts[trial, START], address(coefficients) + trial * coefficients.shape[1]
            for at in range(start, start + layouts[trial, LENGTH], lanes(w)):
                after = rule(load(w + at), load(g + at), load(m + at), load(v + at), c)
                store(w + at, after[0])
                store(m + at, after[1])
                store(v + at, after[2])
        swap_float_mode(mode)

    return entry(update, f"_{rule.__name__}")


UPDATES: dict[rules.Rule, Callable[..., None]] = {rule: _compile_rule(rule) for rule in (rules.adam, rules.sgd)}
