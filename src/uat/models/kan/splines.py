"""B-splines on even intervals, with their end knots repeated. Positions count intervals from the lower end."""

from typing import Any

from uat import ops
from uat.ops import Array

REACH = 0.25
"""The end pieces go on for this share of an interval beyond the grid, and their tangents from there."""


def locate(position: Array, intervals: Array) -> tuple[Array, Array]:
    """The number of the nearest interval, and the nearest position within reach. NaN is in the first interval."""
    interval = ops.floor(ops.where_less(0.0, position, position, 0.0))
    interval = ops.where_less(interval, intervals, interval, intervals - 1.0)
    within = ops.where_less(position, -REACH, -REACH, position)
    return interval, ops.where_less(intervals + REACH, within, intervals + REACH, within)


def raise_degree(
    value: Array, position: Array, last_knot: Array, degree: Array, intervals: Array
) -> tuple[Array, Array, Array]:
    """One step of the Cox-de Boor recursion, for a B-spline of `degree - 1` that ends at `last_knot`.

    Returns what it adds to the B-spline of `degree` that ends there too, what it adds to the next one, and the slope
    that it takes from the first and gives to the second.
    """
    first_knot = last_knot - degree
    low = ops.where_less(first_knot, 0.0, 0.0, first_knot)
    high = ops.where_less(intervals, last_knot, intervals, last_knot)
    share = value / (high - low)
    return (high - position) * share, (position - low) * share, share * degree


def local_basis(xp: Any, x: Array, box: Array, intervals: Array, degree: int) -> tuple[Array, Array]:
    """The numbers and values of the B-splines that are not zero at x, each with a last axis of `degree + 1`.

    `xp` is the module `numpy` or `torch`, and `box` has the lower and the upper ends of the grids.
    """
    position = ((x - box[0]) * (intervals / (box[1] - box[0])))[..., None]
    interval, within = locate(position, intervals)
    zero = xp.zeros_like(position)
    numbers, values = interval, xp.ones_like(position)
    for new_degree in range(1, degree + 1):
        own, passed_on, slope = raise_degree(values, within, numbers + 1.0, new_degree, intervals)
        if new_degree == degree:
            rise = slope * (position - within)
            own, passed_on = own - rise, passed_on + rise
        values = xp.concatenate([own, zero], axis=-1) + xp.concatenate([zero, passed_on], axis=-1)
        numbers = xp.concatenate([interval, numbers + 1.0], axis=-1)
    return numbers, values
