"""The dynamic programme behind the limit on piecewise-linear fits."""

import numba
import numpy as np

from uat.machine_code import cache_for


@numba.njit(error_model="numpy")
def least_squares(x: np.ndarray, y: np.ndarray, pieces: int) -> np.ndarray:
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


least_squares._cache = cache_for(least_squares.py_func, allocates=True)
