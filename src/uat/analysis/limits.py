"""The least error of any fit with a given number of linear pieces."""

import numba
import numpy as np
from numpy.typing import ArrayLike

from uat.errors import UatError

MAX_WORK = 2e11
"""Points squared times pieces: about a minute."""


def piecewise_linear_limits(x: ArrayLike, y: ArrayLike, pieces: int) -> np.ndarray:
    """Lower bounds on the RMSE of a fit to these points with at most 1, 2, ..., `pieces` linear pieces.

    `x` is (rows,) or (rows, 1), and `y` is (rows,) or (rows, outputs). Each entry is the exact optimum over
    pieces that need not meet, so no continuous fit, and no ReLU network with that many pieces, can beat it.
    """
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    if not x.size or x.size != len(x) or len(y) != len(x) or pieces < 1:
        raise UatError(f"Expected one input and as many outputs' rows, got shapes {x.shape} and {y.shape}.")
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise UatError("The points must be finite.")
    useful = min(pieces, len(x))  # more pieces than points change nothing
    if len(x) ** 2 * (useful + 20) > MAX_WORK:
        raise UatError(f"The limit for {len(x):,} points and {pieces:,} pieces would take too long. Use fewer points.")
    order = np.argsort(x.ravel(), kind="stable")
    x, y = x.ravel()[order], y.reshape(len(x), -1)[order]
    unit = np.abs(y).max() or 1.0
    squares = _least_squares(x / (np.abs(x).max() or 1.0), y / unit, useful)
    return np.pad(unit * np.sqrt(squares / y.size), (0, pieces - useful), mode="edge")


@numba.njit(cache=True, error_model="numpy")
def _least_squares(x: np.ndarray, y: np.ndarray, pieces: int) -> np.ndarray:
    """best[j, k] is the least sum of squares for the first j points in at most k pieces."""
    rows, outputs = y.shape
    best = np.full((rows + 1, pieces + 1), np.inf)
    best[0] = 0.0
    for stop in range(1, rows + 1):
        if stop < rows and x[stop] == x[stop - 1]:
            continue  # a function cannot tell equal inputs apart
        # Welford's updates, as the last piece grows leftwards. Differences of running totals would cancel.
        x_mean, xx, yy, y_mean, xy = 0.0, 0.0, 0.0, np.zeros(outputs), np.zeros(outputs)
        row = best[stop]
        for start in range(stop - 1, -1, -1):
            share, dx, explained = 1.0 / (stop - start), x[start] - x[stop - 1] - x_mean, 0.0
            x_mean += dx * share
            xx += dx * dx * (1 - share)
            for output in range(outputs):
                dy = y[start, output] - y[stop - 1, output] - y_mean[output]
                y_mean[output] += dy * share
                yy += dy * dy * (1 - share)
                xy[output] += dx * dy * (1 - share)
                explained += xy[output] ** 2
            # The allowance for rounding keeps this a lower bound.
            cost = max(yy * (1 - 1e-14) - (explained / xx if xx > 0 else 0.0), 0.0)
            before = best[start]
            for k in range(pieces):
                row[k + 1] = min(row[k + 1], before[k] + cost)
    return best[rows, 1:]
