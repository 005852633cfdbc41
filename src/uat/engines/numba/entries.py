"""The compiled functions that Python calls. Each works through the `active` networks of a pack.

Points arrive as `tiles[loader, tile, column, STRIDE]`, with the inputs' columns before the outputs', and
`counts[loader]` of them are real. `layouts[index]` is described in `passes`.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from uat.engines.numba.compiling import Pointer, entry, inlined, internal
from uat.engines.numba.formulas import for_vectors, one_of
from uat.engines.numba.passes import LAYERS, LENGTH, LOADER, SIZES, START
from uat.engines.numba.products import STRIDE, TILE
from uat.engines.numba.simd import (
    FLUSH_DENORMALS,
    address,
    fill,
    lanes,
    load,
    store,
    store_each,
    swap_float_mode,
    tuple_loader,
    where_less,
)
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
    inputs = x.shape[1]
    for loader in range(len(counts)):
        for i in range(counts[loader]):
            row, tile, p = rows[loader, i], i // TILE, i % TILE
            for k in range(inputs + y.shape[1]):
                value = x[row, k] if k < inputs else y[row, k - inputs]
                tiles[loader, tile, k, p] = (value - shift[loader, k]) / scale[loader, k]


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
    loss: int, predicted: Pointer, y: Pointer, outputs: int, real: int, points: int, share: float, add_up: bool
) -> float:
    """Replace predictions by the derivatives of the mean loss, and with `add_up` return the sum of its terms.

    Points that only fill a vector get zero. The row after the predictions is working space.
    """
    terms, summed = predicted + outputs * STRIDE, 0.0
    for j in range(outputs):
        row, targets = predicted + j * STRIDE, y + j * STRIDE
        for p in range(0, points, lanes(y)):
            term, slope = _loss(loss, (load(row + p), load(targets + p)))
            store(terms + p, term)
            store(row + p, slope * share)
        for p in range(real, points):
            row[p] = 0.0
        if add_up:
            for p in range(real):
                summed += np.float64(terms[p])
    return summed


class Entries(NamedTuple):
    evaluate: Callable[..., None]
    read_rows: Callable[..., None]
    jacobian: Callable[..., None]


def compile_entries(kind: str, passes: ModuleType) -> Entries:
    """For one kind of network, from a module with the four functions that `passes` has for MLPs."""
    forward, backward, accumulate, spread = passes.forward, passes.backward, passes.accumulate, passes.spread

    def evaluate(
        layouts: Array,
        active: Array,
        weights: Array,
        tiles: Array,
        counts: Array,
        scratch: Array,
        loss: int,
        softmax: bool,
        losses: Array,
        gradients: Array,
    ) -> None:
        """Write each network's mean loss and its gradient. Pass an empty array for the one that is not wanted."""
        mode = swap_float_mode(FLUSH_DENORMALS)
        for index in active:
            layout = address(layouts) + index * layouts.shape[1]
            loader, inputs, outputs = layout[LOADER], layout[SIZES], layout[SIZES + layout[LAYERS]]
            own_weights, gradient = address(weights) + layout[START], address(gradients) + layout[START]
            share, summed = 1.0 / (counts[loader] * (1 if softmax else outputs)), 0.0
            if gradients.size:
                for at in range(0, layout[LENGTH], lanes(gradient)):
                    store(gradient + at, fill(gradient, 0.0))
            for tile in range(_tile_count(counts, loader)):
                x, real, points = _tile(tiles, counts, loader, tile)
                predicted, y = forward(layout, own_weights, x, address(scratch), points), x + inputs * STRIDE
                if softmax:
                    _log_softmax(predicted, outputs, points)
                summed += _apply_loss(loss, predicted, y, outputs, real, points, share, losses.size > 0)
                if gradients.size:
                    backward(layout, own_weights, predicted, points)
                    accumulate(layout, gradient, x, address(scratch), points)
            if losses.size:
                losses[index] = summed * share
        swap_float_mode(mode)

    @inlined
    def differentiate(layout: Pointer, weights: Pointer, predicted: Pointer, output: int, points: int) -> None:
        """After `forward`, carry one output's derivatives back to every layer."""
        for j in range(layout[SIZES + layout[LAYERS]]):
            for p in range(points):
                predicted[j * STRIDE + p] = j == output
        backward(layout, weights, predicted, points)

    def read_rows(
        layout: Array, weights: Array, tiles: Array, counts: Array, scratch: Array, output: int, rows: Array, out: Array
    ) -> None:
        """Run one network with its own `weights`, and copy the given rows of the scratch space to `out[row, point]`.

        Unless `output` is `FORWARD_ONLY`, the scratch space then holds that output's derivatives.
        """
        loader = layout[LOADER]
        for tile in range(_tile_count(counts, loader)):
            x, real, points = _tile(tiles, counts, loader, tile)
            predicted = forward(address(layout), address(weights), x, address(scratch), points)
            if output != FORWARD_ONLY:
                differentiate(address(layout), address(weights), predicted, output, points)
            for j in range(len(rows)):
                source, copy = address(scratch) + rows[j] * STRIDE, address(out) + (j * out.shape[1] + tile * TILE)
                for p in range(real):
                    copy[p] = source[p]

    def jacobian(
        layout: Array, weights: Array, tiles: Array, counts: Array, scratch: Array, output: int, out: Array
    ) -> None:
        """Write the derivatives of one output to `out[parameter, point]`, whose rows hold whole vectors."""
        mode, loader = swap_float_mode(FLUSH_DENORMALS), layout[LOADER]
        for tile in range(_tile_count(counts, loader)):
            x, _, points = _tile(tiles, counts, loader, tile)
            predicted = forward(address(layout), address(weights), x, address(scratch), points)
            differentiate(address(layout), address(weights), predicted, output, points)
            spread(address(layout), address(out) + tile * TILE, out.shape[1], x, address(scratch), points)
        swap_float_mode(mode)

    return Entries(*(entry(function, f"_{kind}") for function in (evaluate, read_rows, jacobian)))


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
