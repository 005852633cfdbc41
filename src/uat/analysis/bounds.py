"""The most linear regions that a ReLU architecture can have, and the least error that follows."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from uat.errors import UatError

MAX_WORK = 2e11
"""Points squared times pieces: about half a minute."""


def max_pieces(widths: Sequence[int], inputs: int = 1) -> int:
    """An upper bound on the regions, whatever the weights. For one input and widths over 1 it is prod(width + 1).

    A layer of n units cuts a region whose image has d dimensions into at most sum of C(n, j), j <= d, parts. The
    C(n, j) parts counted for j have j or more units off, which leaves the later layers at most n - j dimensions.
    """
    regions = Counter({inputs: 1})
    for width in widths:
        before, regions = regions, Counter()
        for dimensions, count in before.items():
            for off in range(min(dimensions, width) + 1):
                regions[min(dimensions, width - off)] += count * math.comb(width, off)
    return regions.total()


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
    from uat.analysis.search import least_squares  # Numba is slow to load

    order = np.argsort(x.ravel(), kind="stable")
    x, y = x.ravel()[order], y.reshape(len(x), -1)[order]
    unit = np.abs(y).max() or 1.0
    squares = least_squares(x / (np.abs(x).max() or 1.0), y / unit, useful)
    return np.pad(unit * np.sqrt(squares / y.size), (0, pieces - useful), mode="edge")


def architecture_limit(x: ArrayLike, y: ArrayLike, widths: Sequence[int]) -> float:
    """An RMSE on these points of one input that no ReLU network with these hidden widths can go below."""
    return float(piecewise_linear_limits(x, y, min(max_pieces(widths), np.size(x)))[-1])
