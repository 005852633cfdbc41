"""The matrix products of a dense layer, on one tile of points.

A tile holds a row of `STRIDE` values for each unit, so a vector is many points of one unit and no width
needs padding. `points` is always a whole number of vectors.
"""

from uat.engines.numba.compiling import Pointer, Vec, inlined, internal
from uat.engines.numba.pointers import STACK_VALUES, on_the_stack
from uat.engines.numba.simd import PARTS, add_totals, fill, lanes, load, load_rows, store, total, transpose_square
from uat.engines.pack import ALIGN

TILE = 256
STRIDE = TILE + 16
"""The spare values keep the rows of a tile from competing for the same cache sets."""
NO_BIAS, PLUS_OUT, TIMES_OUT = -1, -2, -3
"""In place of a bias: nothing, or the product is added to what `out` holds, or multiplies it."""
_TERMS = 64
"""A product goes by squares of weights with this side, which stay in the nearest cache with their sources."""
assert _TERMS % ALIGN == 0 and _TERMS**2 <= STACK_VALUES
_WORTH_TRANSPOSING = 24
"""Rows of a gradient."""
_BLOCK = 4
"""The rows that a product works on at once."""

type Share = tuple[int, int]
"""(part, parts): which of so many threads this is."""


@inlined
def share_of(share: Share, count: int, block: int) -> tuple[int, int]:
    """Where that share of so many things starts and stops. Shares are made of whole blocks."""
    part, parts = share
    if parts == 1:
        return 0, count
    blocks = -(-count // block)
    return blocks * part // parts * block, min(blocks * (part + 1) // parts * block, count)


@inlined
def _put(out: Pointer, product: Vec, bias_at: int) -> None:
    if bias_at == TIMES_OUT:
        product = product * load(out)
    elif bias_at == PLUS_OUT:
        product = product + load(out)
    store(out, product)


@inlined
def _product(
    out: Pointer,
    out_stride: int,
    rows: int,
    source: Pointer,
    source_stride: int,
    terms: int,
    weights: Pointer,
    steps: tuple[int, int],
    bias: Pointer,
    bias_at: int,
) -> None:
    """`combine` on one vector of points, for rows of any stride."""
    (down, across), biased = steps, bias_at >= 0
    blocked = rows - rows % _BLOCK
    for j in range(0, blocked, _BLOCK):
        a = b = c = d = fill(out, 0.0)
        if biased:
            a, b = fill(out, bias[j]), fill(out, bias[j + 1])
            c, d = fill(out, bias[j + 2]), fill(out, bias[j + 3])
        weight, value = weights + j * down, source
        for _ in range(terms):
            h = load(value)
            a += weight[0] * h
            b += weight[down] * h
            c += weight[2 * down] * h
            d += weight[3 * down] * h
            weight += across
            value += source_stride
        at = out + j * out_stride
        _put(at, a, bias_at)
        _put(at + out_stride, b, bias_at)
        _put(at + 2 * out_stride, c, bias_at)
        _put(at + 3 * out_stride, d, bias_at)
    for j in range(blocked, rows):
        a = fill(out, bias[j] if biased else 0.0)
        for k in range(terms):
            a += weights[j * down + k * across] * load(source + k * source_stride)
        _put(out + j * out_stride, a, bias_at)


@inlined
def can_multiply_out(columns: int) -> bool:
    """Whether `combine` can take `TIMES_OUT`, for which it must have the whole sum at once."""
    return columns <= _TERMS + _TERMS // 2


@internal
def combine(
    out: Pointer,
    rows: int,
    source: Pointer,
    columns: int,
    weights: Pointer,
    steps: tuple[int, int],
    bias_at: int,
    points: int,
) -> None:
    """out[j, p] = bias[j] + sum over k of weights[j * steps[0] + k * steps[1]] * source[k, p].

    The bias starts at `weights[bias_at]`. One of the steps is 1.
    """
    (down, across), square = steps, on_the_stack(out)
    while columns:
        terms = columns if can_multiply_out(columns) else _TERMS
        for first in range(0, rows, _TERMS):
            some, its_out, its_weights = min(_TERMS, rows - first), out + first * STRIDE, weights + first * down
            bias, its_steps = weights + (bias_at + first), steps
            if some == terms == _TERMS and max(down, across) > _TERMS:  # far apart, they would compete for cache sets
                for line in range(_TERMS):
                    for at in range(0, _TERMS, lanes(out)):
                        store(square + (line * _TERMS + at), load(its_weights + (line * max(down, across) + at)))
                its_weights, its_steps = square, (min(down, _TERMS), min(across, _TERMS))
            for p in range(0, points, lanes(out)):
                _product(its_out + p, STRIDE, some, source + p, STRIDE, terms, its_weights, its_steps, bias, bias_at)
        source += terms * STRIDE
        weights += terms * across
        columns, bias_at = columns - terms, PLUS_OUT


@internal
def correlate(out: Pointer, left: Pointer, rows: int, right: Pointer, columns: int, points: int, share: Share) -> None:
    """out[j, k] += sum over p of left[j, p] * right[k, p], for that share of the rows.

    With many rows it pays to transpose `right`, so that a vector is many columns and no lanes need adding up.
    """
    vector, register, transposed = lanes(out), lanes(out) // PARTS, on_the_stack(out)
    whole = columns - columns % vector if rows >= _WORTH_TRANSPOSING else 0
    first, stop = share_of(share, rows, _BLOCK)
    out, left, rows = out + first * columns, left + first * STRIDE, stop - first
    for k in range(0, whole, vector):
        for start in range(0, points, STACK_VALUES // vector):
            terms = min(STACK_VALUES // vector, points - start)
            for column in range(0, vector, register):
                for p in range(0, terms, register):
                    square = right + ((k + column) * STRIDE + start + p)
                    transpose_square(transposed + (p * vector + column), vector, square, STRIDE)
            _product(out + k, columns, rows, transposed, vector, terms, left + start, (STRIDE, 1), left, PLUS_OUT)
    for k in range(whole, columns, _TERMS):
        _add_dot_products(out + k, columns, left, rows, right + k * STRIDE, min(_TERMS, columns - k), points)


@inlined
def _add_dot_products(
    out: Pointer, stride: int, left: Pointer, rows: int, right: Pointer, columns: int, points: int
) -> None:
    register = lanes(out) // PARTS
    blocked = rows - rows % _BLOCK
    for j in range(0, blocked, _BLOCK):
        for k in range(0, columns, PARTS):
            a = b = c = d = fill(out, 0.0)
            left_row, right_row = left + j * STRIDE, right + k * STRIDE
            for p in range(0, points, register):
                h = load_rows(right_row + p, STRIDE, columns - k)
                a += load_rows(left_row + p, 0, 1) * h
                b += load_rows(left_row + (STRIDE + p), 0, 1) * h
                c += load_rows(left_row + (2 * STRIDE + p), 0, 1) * h
                d += load_rows(left_row + (3 * STRIDE + p), 0, 1) * h
            add_totals(out + (j * stride + k), stride, (a, b, c, d), columns - k)
    for j in range(blocked, rows):
        for k in range(0, columns, PARTS):
            a = fill(out, 0.0)
            for p in range(0, points, register):
                a += load_rows(left + (j * STRIDE + p), 0, 1) * load_rows(right + (k * STRIDE + p), STRIDE, columns - k)
            add_totals(out + (j * stride + k), stride, (a,), columns - k)


@inlined
def row_sum(row: Pointer, points: int) -> float:
    summed = fill(row, 0.0)
    for p in range(0, points, lanes(row)):
        summed += load(row + p)
    return total(summed)


@internal
def outer_products(
    out: Pointer, stride: int, left: Pointer, rows: int, right: Pointer, columns: int, points: int
) -> Pointer:
    """out[(j * columns + k) * stride + p] = left[j, p] * right[k, p]. Returns where the next row of `out` starts."""
    for j in range(rows):
        for k in range(columns):
            for p in range(0, points, lanes(out)):
                store(out + p, load(left + (j * STRIDE + p)) * load(right + (k * STRIDE + p)))
            out += stride
    return out
