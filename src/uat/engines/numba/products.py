"""The matrix products of a dense layer, on one tile of points.

A tile holds a row of `STRIDE` values for each unit, so a vector is many points of one unit and no width
needs padding. `points` is always a whole number of vectors.
"""

from uat.engines.numba.compiling import Pointer, Vec, inlined, internal
from uat.engines.numba.simd import PARTS, add_totals, fill, lanes, load, load_rows, store, total

TILE = 256
STRIDE = TILE + 16
"""The spare values keep the rows of a tile from competing for the same cache sets."""
NO_BIAS, PLUS_OUT, TIMES_OUT = -1, -2, -3
"""In place of a bias: nothing, or the product is added to what `out` holds, or multiplies it."""
_CACHED_VALUES = 2**15
"""Large products go by panels of about so many values, which stay in the second-level cache."""
_BLOCK = 4
"""The rows that a product works on at once."""

Share = tuple[int, int]
"""(part, parts): which of so many threads this is."""


@inlined
def rows_in(share: Share, rows: int) -> tuple[int, int]:
    """The first row of that share, and how many it has."""
    part, parts = share
    if parts == 1:
        return 0, rows
    blocks = -(-rows // _BLOCK)
    first = blocks * part // parts * _BLOCK
    return first, min(blocks * (part + 1) // parts * _BLOCK, rows) - first


@inlined
def _put(out: Pointer, product: Vec, bias_at: int) -> None:
    if bias_at == TIMES_OUT:
        product = product * load(out)
    elif bias_at == PLUS_OUT:
        product = product + load(out)
    store(out, product)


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

    The bias starts at `weights[bias_at]`.
    """
    panel = rows if rows * columns <= _CACHED_VALUES else max(_CACHED_VALUES // columns // 16, 1) * 16
    for first in range(0, rows, panel):
        its_out, its_weights, bias = out + first * STRIDE, weights + first * steps[0], weights + (bias_at + first)
        _combine_panel(its_out, min(panel, rows - first), source, columns, its_weights, steps, bias, bias_at, points)


@inlined
def _combine_panel(
    out: Pointer,
    rows: int,
    source: Pointer,
    columns: int,
    weights: Pointer,
    steps: tuple[int, int],
    bias: Pointer,
    bias_at: int,
    points: int,
) -> None:
    (down, across), biased = steps, bias_at >= 0
    blocked = rows - rows % _BLOCK
    for p in range(0, points, lanes(out)):
        for j in range(0, blocked, _BLOCK):
            a = b = c = d = fill(out, 0.0)
            if biased:
                a, b = fill(out, bias[j]), fill(out, bias[j + 1])
                c, d = fill(out, bias[j + 2]), fill(out, bias[j + 3])
            weight, value = weights + j * down, source + p
            for _ in range(columns):
                h = load(value)
                a += weight[0] * h
                b += weight[down] * h
                c += weight[2 * down] * h
                d += weight[3 * down] * h
                weight += across
                value += STRIDE
            at = out + (j * STRIDE + p)
            _put(at, a, bias_at)
            _put(at + STRIDE, b, bias_at)
            _put(at + 2 * STRIDE, c, bias_at)
            _put(at + 3 * STRIDE, d, bias_at)
        for j in range(blocked, rows):
            a = fill(out, bias[j] if biased else 0.0)
            for k in range(columns):
                a += weights[j * down + k * across] * load(source + (k * STRIDE + p))
            _put(out + (j * STRIDE + p), a, bias_at)


@internal
def correlate(out: Pointer, left: Pointer, rows: int, right: Pointer, columns: int, points: int) -> None:
    """out[j, k] += sum over p of left[j, p] * right[k, p]."""
    panel = _CACHED_VALUES // TILE
    for first in range(0, columns, panel):
        _correlate_panel(out + first, columns, left, rows, right + first * STRIDE, min(panel, columns - first), points)


@inlined
def _correlate_panel(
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
