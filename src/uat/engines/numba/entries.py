"""The compiled functions that Python calls. Each works through the `active` networks of a pack.

Points arrive as `tiles[loader, tile, column, STRIDE]`, with the inputs' columns before the outputs', and
`counts[loader]` of them are real. `layouts[index]` is described in `layout`.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from uat.engines.numba.compiling import Pointer, entry, inlined, internal, pasted
from uat.engines.numba.formulas import for_vectors, one_of
from uat.engines.numba.layout import BUFFERS, LENGTH, LOADER, SIZES, START, output_count
from uat.engines.numba.products import STRIDE, TILE, Share
from uat.engines.numba.simd import (
    CACHE_LINE,
    FLUSH_DENORMALS,
    address,
    fill,
    lanes,
    load,
    prefetch,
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
def stage(tiles: Array, counts: Array, x: Array, y: Array, rows: Array, shift: Array, scale: Array) -> None:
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


@inlined
def _tile(tiles: Array, counts: Array, loader: int, tile: int) -> tuple[Pointer, int, int]:
    """Where a tile starts, its number of points, and that number rounded up to whole vectors."""
    start = address(tiles) + (loader * tiles.shape[1] + tile) * tiles.shape[2] * STRIDE
    real = min(TILE, counts[loader] - tile * TILE)
    return start, real, -(-real // lanes(start)) * lanes(start)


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
    return 1.0 / (counts[layout[LOADER]] * (1 if softmax else output_count(layout)))


@internal
def _sum_of_terms(terms: Pointer, outputs: int, real: int) -> float:
    summed = 0.0
    for first in range(0, outputs * STRIDE, STRIDE):
        for at in range(first, first + real):
            summed += np.float64(terms[at])
    return summed


class Entries(NamedTuple):
    evaluate: Callable[..., None]
    propagate: Callable[..., None]
    collect: Callable[..., float]
    read_rows: Callable[..., None]
    jacobian: Callable[..., None]


def compile_entries(kind: str, passes: ModuleType) -> Entries:
    """For one kind of network, from a module with the four functions that `passes` has for MLPs.

    Where there is a loss, the scratch space starts with a row of its terms for each output.
    """
    forward, backward, accumulate, spread = passes.forward, passes.backward, passes.accumulate, passes.spread

    @pasted
    def there_and_back(
        layout: Pointer,
        weights: Pointer,
        buffers: Pointer,
        x: Pointer,
        terms: Pointer,
        real: int,
        points: int,
        loss: tuple[int, bool, float],
        goes_back: bool,
    ) -> None:
        outputs, (which, softmax, weight) = output_count(layout), loss
        own_weights, scratch = weights + layout[START], terms + outputs * STRIDE
        predicted = forward(layout, own_weights, buffers + layout[BUFFERS], x, scratch, points)
        if softmax:
            _log_softmax(predicted, outputs, points)
        _apply_loss(which, predicted, x + layout[SIZES] * STRIDE, terms, outputs, real, points, weight)
        if goes_back:
            backward(layout, own_weights, scratch, points)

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
        mode, terms, goes_back = swap_float_mode(FLUSH_DENORMALS), address(scratch), gradients.size > 0
        for index in active:
            layout = address(layouts) + index * layouts.shape[1]
            loader, outputs, gradient = layout[LOADER], output_count(layout), address(gradients) + layout[START]
            weight, summed = _weight_of_a_term(layout, counts, softmax), 0.0
            if goes_back:
                for at in range(0, layout[LENGTH], lanes(gradient)):
                    store(gradient + at, fill(gradient, 0.0))
            for tile in range(_tile_count(counts, loader)):
                x, real, points = _tile(tiles, counts, loader, tile)
                how = loss, softmax, weight
                there_and_back(layout, address(weights), address(buffers), x, terms, real, points, how, goes_back)
                if losses.size:
                    summed += _sum_of_terms(terms, outputs, real)
                if goes_back:
                    accumulate(layout, gradient, x, terms + outputs * STRIDE, points, (0, 1))
            if losses.size:
                losses[index] = summed * weight
        swap_float_mode(mode)

    def propagate(
        layout: Array,
        weights: Array,
        buffers: Array,
        tiles: Array,
        counts: Array,
        scratches: Array,
        first_tile: int,
        loss: int,
        softmax: bool,
        goes_back: bool,
        share: Share,
    ) -> None:
        """The first half of `evaluate`, for a share of the points of some tiles. Each tile has a scratch space."""
        mode, loader, (part, parts) = swap_float_mode(FLUSH_DENORMALS), layout[LOADER], share
        how = loss, softmax, _weight_of_a_term(address(layout), counts, softmax)
        blocks = -(-min(len(scratches) * TILE, counts[loader] - first_tile * TILE) // ALIGN)
        start, stop = blocks * part // parts * ALIGN, blocks * (part + 1) // parts * ALIGN
        while start < stop:
            tile, p = divmod(start, TILE)
            x, real, points = _tile(tiles, counts, loader, first_tile + tile)
            terms, most = address(scratches) + (tile * scratches.shape[1] + p), min(TILE - p, stop - start)
            real, points = min(real - p, most), min(points - p, most)
            there_and_back(
                address(layout), address(weights), address(buffers), x + p, terms, real, points, how, goes_back
            )
            start += most
        swap_float_mode(mode)

    def collect(
        layout: Array,
        gradients: Array,
        tiles: Array,
        counts: Array,
        scratches: Array,
        first_tile: int,
        summed: float,
        share: Share,
    ) -> float:
        """The second half, for a share of the gradient. Returns `summed` plus the tiles' terms."""
        mode, outputs = swap_float_mode(FLUSH_DENORMALS), output_count(address(layout))
        for tile in range(len(scratches)):
            x, real, points = _tile(tiles, counts, layout[LOADER], first_tile + tile)
            terms = address(scratches) + tile * scratches.shape[1]
            summed += _sum_of_terms(terms, outputs, real)
            if gradients.size:
                gradient = address(gradients) + layout[START]
                accumulate(address(layout), gradient, x, terms + outputs * STRIDE, points, share)
        swap_float_mode(mode)
        return summed

    @pasted
    def run_one(
        layout: Pointer, weights: Pointer, buffers: Pointer, x: Pointer, scratch: Pointer, output: int, points: int
    ) -> None:
        """Unless `output` is `FORWARD_ONLY`, carry its derivatives back to every layer too."""
        predicted = forward(layout, weights, buffers + layout[BUFFERS], x, scratch, points)
        if output != FORWARD_ONLY:
            for j in range(output_count(layout)):
                for p in range(points):
                    predicted[j * STRIDE + p] = j == output
            backward(layout, weights, scratch, points)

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
            run_one(address(layout), address(weights), address(buffers), x, address(scratch), output, points)
            for j in range(len(rows)):
                source, copy = address(scratch) + rows[j] * STRIDE, address(out) + (j * out.shape[1] + tile * TILE)
                for p in range(real):
                    copy[p] = source[p]

    def jacobian(
        layout: Array,
        weights: Array,
        buffers: Array,
        tiles: Array,
        counts: Array,
        scratch: Array,
        output: int,
        out: Array,
    ) -> None:
        """Write the derivatives of one output to `out[parameter, point]`, whose rows hold whole vectors."""
        mode, loader = swap_float_mode(FLUSH_DENORMALS), layout[LOADER]
        for tile in range(_tile_count(counts, loader)):
            x, _, points = _tile(tiles, counts, loader, tile)
            run_one(address(layout), address(weights), address(buffers), x, address(scratch), output, points)
            spread(address(layout), address(out) + tile * TILE, out.shape[1], x, address(scratch), points)
        swap_float_mode(mode)

    return Entries(*(entry(each, f"_{kind}") for each in (evaluate, propagate, collect, read_rows, jacobian)))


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
