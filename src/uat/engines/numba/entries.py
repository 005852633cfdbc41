"""The compiled functions that Python calls. Each works through the `active` networks of a pack.

Points arrive as `tiles[loader, tile, column, STRIDE]`, with the inputs' columns before the outputs', and
`counts[loader]` of them are real. `layouts[index]` is described in `layout`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from uat.engines.numba.compiling import Pointer, entry, inlined, internal
from uat.engines.numba.formulas import for_vectors, one_of
from uat.engines.numba.layout import (
    ACCUMULATE,
    BACKWARD,
    BUFFERS,
    FORWARD,
    LENGTH,
    LOADER,
    PREDICTIONS,
    SIZES,
    SPREAD,
    START,
    output_count,
)
from uat.engines.numba.pointers import CACHE_LINE, address, call_at, prefetch
from uat.engines.numba.products import STRIDE, TILE, Share, share_of
from uat.engines.numba.simd import (
    FLUSH_DENORMALS,
    fill,
    lanes,
    load,
    store,
    store_each,
    swap_float_mode,
    tuple_loader,
    where_less,
)
from uat.engines.pack import ALIGN
from uat.formulas import log_add_exp
from uat.losses import LOSS_FORMULAS
from uat.optim.rules import RULES, Rule

_loss = one_of(LOSS_FORMULAS)
_log_add_exp = for_vectors(log_add_exp)

Array = Any
FORWARD_ONLY = -1


@entry
def load_batch(tiles: Array, counts: Array, x: Array, y: Array, rows: Array, shift: Array, scale: Array) -> None:
    """Scale `rows[loader]` of the shared arrays into each loader's tiles."""
    inputs, outputs, line = x.shape[1], y.shape[1], CACHE_LINE // x.itemsize
    for loader in range(len(counts)):
        for tile in range(_tile_count(counts, loader)):
            start, real, _ = _tile(tiles, counts, loader, tile)
            its_rows = address(rows) + (loader * rows.shape[1] + tile * TILE)
            for p in range(real):  # a minibatch's rows are all over memory
                for k in range(0, inputs + line - 1, line):
                    prefetch(address(x) + (its_rows[p] * inputs + min(k, inputs - 1)))
                prefetch(address(y) + its_rows[p] * outputs)
            for k in range(inputs + outputs):
                column, its_shift, its_scale = start + k * STRIDE, shift[loader, k], scale[loader, k]
                if k < inputs:
                    _scale_column(column, address(x) + k, inputs, its_rows, real, its_shift, its_scale)
                else:
                    _scale_column(column, address(y) + (k - inputs), outputs, its_rows, real, its_shift, its_scale)


@inlined
def _scale_column(
    out: Pointer, source: Pointer, stride: int, rows: Pointer, count: int, shift: float, scale: float
) -> None:
    for p in range(count):
        out[p] = (source[rows[p] * stride] - shift) / scale
    for p in range(count, _in_whole_vectors(count, out)):  # at any other point an activation might be NaN
        out[p] = out[count - 1]


@inlined
def _tile(tiles: Array, counts: Array, loader: int, tile: int) -> tuple[Pointer, int, int]:
    """Where a tile starts, its number of points, and that number rounded up to whole vectors."""
    start = address(tiles) + (loader * tiles.shape[1] + tile) * tiles.shape[2] * STRIDE
    real = min(TILE, counts[loader] - tile * TILE)
    return start, real, _in_whole_vectors(real, start)


@inlined
def _in_whole_vectors(count: int, like: Pointer) -> int:
    return -(-count // lanes(like)) * lanes(like)


@inlined
def _tile_count(counts: Array, loader: int) -> int:
    return -(-counts[loader] // TILE)


@internal
def _log_softmax(logits: Pointer, classes: int, points: int) -> None:
    """In place."""
    for p in range(0, points, lanes(logits)):
        column, end = logits + p, classes * STRIDE
        largest = load(column)
        for at in range(STRIDE, end, STRIDE):
            logit = load(column + at)
            largest = where_less(largest, logit, logit, largest)
        log_total = load(column) - largest
        for at in range(STRIDE, end, STRIDE):
            log_total = _log_add_exp(log_total, load(column + at) - largest)
        for at in range(0, end, STRIDE):
            store(column + at, load(column + at) - largest - log_total)


@internal
def _apply_loss(
    loss: int, predicted: Pointer, y: Pointer, terms: Pointer, outputs: int, real: int, points: int, weight: float
) -> None:
    """Write the loss's terms, and replace predictions by its derivatives. Points that only fill a vector get zero."""
    for first in range(0, outputs * STRIDE, STRIDE):
        for at in range(first, first + points, lanes(y)):
            term, slope = _loss(loss, (load(predicted + at), load(y + at)))
            store(terms + at, term)
            store(predicted + at, slope * weight)
        for at in range(first + real, first + points):
            predicted[at] = 0.0


@inlined
def _weight_of_a_term(layout: Pointer, counts: Array, softmax: bool) -> float:
    """In the mean loss."""
    return 1.0 / (counts[layout[LOADER]] * (1 if softmax else output_count(layout)))


@internal
def _sum_of_terms(terms: Pointer, outputs: int, real: int) -> float:
    summed = 0.0
    for first in range(0, outputs * STRIDE, STRIDE):
        for at in range(first, first + real):
            summed += np.float64(terms[at])
    return summed


@internal
def _forward_backward(
    layout: Pointer,
    weights: Pointer,
    buffers: Pointer,
    x: Pointer,
    terms: Pointer,
    real: int,
    points: int,
    loss: tuple[int, bool, float],
    backward: bool,
) -> None:
    """The scratch space follows a row of the loss's `terms` for each output."""
    outputs, (which, softmax, weight) = output_count(layout), loss
    own_weights, scratch = weights + layout[START], terms + outputs * STRIDE
    call_at(layout[FORWARD], (layout, own_weights, buffers + layout[BUFFERS], x, scratch, points))
    predicted = scratch + layout[PREDICTIONS] * STRIDE
    if softmax:
        _log_softmax(predicted, outputs, points)
    _apply_loss(which, predicted, x + layout[SIZES] * STRIDE, terms, outputs, real, points, weight)
    if backward:
        call_at(layout[BACKWARD], (layout, own_weights, scratch, points))


@inlined
def _accumulate(layout: Pointer, gradients: Pointer, x: Pointer, terms: Pointer, points: int, share: Share) -> None:
    gradient, scratch = gradients + layout[START], terms + output_count(layout) * STRIDE
    call_at(layout[ACCUMULATE], (layout, gradient, x, scratch, points, share[0], share[1]))


@entry
def evaluate(
    layouts: Array,
    active: Array,
    weights: Array,
    buffers: Array,
    tiles: Array,
    counts: Array,
    scratch: Array,
    loss: int,
    softmax: bool,
    losses: Array,
    gradients: Array,
) -> None:
    """Write each network's mean loss and its gradient. Pass an empty array for the one that is not wanted."""
    mode, terms, backward = swap_float_mode(FLUSH_DENORMALS), address(scratch), gradients.size > 0
    for index in active:
        layout = address(layouts) + index * layouts.shape[1]
        loader, gradient = layout[LOADER], address(gradients) + layout[START]
        weight, summed = _weight_of_a_term(layout, counts, softmax), 0.0
        if backward:
            for at in range(0, layout[LENGTH], lanes(gradient)):
                store(gradient + at, fill(gradient, 0.0))
        for tile in range(_tile_count(counts, loader)):
            x, real, points = _tile(tiles, counts, loader, tile)
            mean_loss = loss, softmax, weight
            _forward_backward(layout, address(weights), address(buffers), x, terms, real, points, mean_loss, backward)
            if losses.size:
                summed += _sum_of_terms(terms, output_count(layout), real)
            if backward:
                _accumulate(layout, address(gradients), x, terms, points, (np.int64(0), np.int64(1)))
        if losses.size:
            losses[index] = summed * weight
    swap_float_mode(mode)


@entry
def forward_backward_share(
    layout: Array,
    tiles: Array,
    counts: Array,
    scratches: Array,
    first_tile: int,
    weights: Array,
    buffers: Array,
    loss: int,
    softmax: bool,
    backward: bool,
    share: Share,
) -> None:
    """The first half of `evaluate`, for a share of the points of some tiles. Each tile has a scratch space."""
    mode, network, loader = swap_float_mode(FLUSH_DENORMALS), address(layout), layout[LOADER]
    mean_loss = loss, softmax, _weight_of_a_term(network, counts, softmax)
    start, stop = share_of(share, min(len(scratches) * TILE, counts[loader] - first_tile * TILE), ALIGN)
    while start < stop:
        tile, p = divmod(start, TILE)
        x, terms = _tile(tiles, counts, loader, first_tile + tile)[0], address(scratches) + tile * scratches.shape[1]
        real = min(TILE - p, stop - start)
        points = _in_whole_vectors(real, x)
        _forward_backward(
            network, address(weights), address(buffers), x + p, terms + p, real, points, mean_loss, backward
        )
        start += real
    swap_float_mode(mode)


@entry
def accumulate_share(
    layout: Array,
    tiles: Array,
    counts: Array,
    scratches: Array,
    first_tile: int,
    gradients: Array,
    softmax: bool,
    summed: float,
    share: Share,
) -> tuple[float, float]:
    """The second half, for a share of the gradient. Returns `summed` plus the tiles' terms, and its mean loss."""
    mode, network = swap_float_mode(FLUSH_DENORMALS), address(layout)
    for tile in range(len(scratches)):
        x, real, points = _tile(tiles, counts, layout[LOADER], first_tile + tile)
        terms = address(scratches) + tile * scratches.shape[1]
        summed += _sum_of_terms(terms, output_count(network), real)
        if gradients.size:
            _accumulate(network, address(gradients), x, terms, points, share)
    mean = summed * _weight_of_a_term(network, counts, softmax)
    swap_float_mode(mode)
    return summed, mean


@internal
def _run_one(
    layout: Pointer, weights: Pointer, buffers: Pointer, x: Pointer, scratch: Pointer, output: int, points: int
) -> None:
    """Unless `output` is `FORWARD_ONLY`, carry its derivatives back to every layer too."""
    call_at(layout[FORWARD], (layout, weights, buffers + layout[BUFFERS], x, scratch, points))
    if output != FORWARD_ONLY:
        for j in range(output_count(layout)):
            for p in range(0, points, lanes(x)):
                store(scratch + ((layout[PREDICTIONS] + j) * STRIDE + p), fill(x, 1.0 if j == output else 0.0))
        call_at(layout[BACKWARD], (layout, weights, scratch, points))


@entry
def read_rows(
    layout: Array,
    weights: Array,
    buffers: Array,
    tiles: Array,
    counts: Array,
    scratch: Array,
    output: int,
    rows: Array,
    out: Array,
) -> None:
    """Run one network with its own `weights`, and copy the given rows of the scratch space to `out[row, point]`."""
    loader = layout[LOADER]
    for tile in range(_tile_count(counts, loader)):
        x, real, points = _tile(tiles, counts, loader, tile)
        _run_one(address(layout), address(weights), address(buffers), x, address(scratch), output, points)
        for j in range(len(rows)):
            source, copy = address(scratch) + rows[j] * STRIDE, address(out) + (j * out.shape[1] + tile * TILE)
            for p in range(real):
                copy[p] = source[p]


@entry
def jacobian(
    layout: Array, weights: Array, buffers: Array, tiles: Array, counts: Array, scratch: Array, output: int, out: Array
) -> None:
    """Write the derivatives of one output to `out[parameter, point]`, whose rows hold whole vectors."""
    mode, network, loader = swap_float_mode(FLUSH_DENORMALS), address(layout), layout[LOADER]
    for tile in range(_tile_count(counts, loader)):
        x, _, points = _tile(tiles, counts, loader, tile)
        _run_one(network, address(weights), address(buffers), x, address(scratch), output, points)
        call_at(layout[SPREAD], (network, address(out) + tile * TILE, out.shape[1], x, address(scratch), points))
    swap_float_mode(mode)


def _compile_update(name: str, rule: Rule) -> Callable[..., None]:
    formula = for_vectors(rule.update)
    load_state = tuple_loader(1 + len(rule.state), of_vectors=True)
    load_coefficients = tuple_loader(len(rule.coefficient_names), of_vectors=False)

    def update(layouts: Array, active: Array, state: Array, gradients: Array, coefficients: Array) -> None:
        """`state` has a row for the weights, and one for each array that the rule keeps."""
        mode = swap_float_mode(FLUSH_DENORMALS)
        for index in active:
            start = layouts[index, START]
            its_coefficients = load_coefficients(address(coefficients) + index * coefficients.shape[1], 1)
            for at in range(start, start + layouts[index, LENGTH], lanes(address(state))):
                before = load_state(address(state) + at, state.shape[1])
                arguments = (before[0], load(address(gradients) + at)) + before[1:] + its_coefficients  # noqa: RUF005
                store_each(address(state) + at, state.shape[1], formula(*arguments))
        swap_float_mode(mode)

    return entry(update, f"_{name}")


UPDATES = {rule: _compile_update(name, rule) for name, rule in RULES.items()}
