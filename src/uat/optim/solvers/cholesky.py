"""A Cholesky factorisation that threads can share.

NumPy's products let other threads run meanwhile, and SciPy's routines do not, so those get the small pieces.
"""

import numpy as np
from scipy.linalg import blas, lapack

from uat.threads import blocks, for_each

_SOLVED_AT_ONCE = 64
_FACTORISED_WHOLE = 1024


def cholesky(matrix: np.ndarray, shift: float | np.ndarray) -> np.ndarray | None:
    """The lower factor of matrix + diag(shift), or None if rounding leaves that indefinite.

    It reads the matrix's upper half. Only the factor's lower half is valid.
    """
    size = len(matrix)
    if size <= _FACTORISED_WHOLE:
        return _factorise_whole(matrix, shift)
    upper = np.zeros((size, size))
    shifts = np.broadcast_to(shift, size)
    spans = blocks(size)
    for index, rows in enumerate(spans):
        if not _factorise_rows(upper, matrix, shifts[rows], rows, spans[index + 1 :]):
            return None
    return upper.T


def _factorise_whole(matrix: np.ndarray, shift: float | np.ndarray) -> np.ndarray | None:
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] += shift
    factor, trouble = lapack.dpotrf(shifted.T, lower=True, overwrite_a=True, clean=False)
    return None if trouble else factor


def _factorise_rows(upper: np.ndarray, matrix: np.ndarray, shift: np.ndarray, rows: slice, later: list[slice]) -> bool:
    """These rows of U in U' U = matrix + diag(shift), from those above. `later` are the columns past their corner."""
    above = upper[: rows.start]

    def subtract_rows_above(columns: slice) -> None:
        np.subtract(matrix[rows, columns], above[:, rows].T @ above[:, columns], out=upper[rows, columns])

    for_each(subtract_rows_above, [*later, rows])
    corner = _factorise_whole(upper[rows, rows], shift)
    if corner is None:
        return False
    upper[rows, rows] = corner.T
    for_each(lambda columns: _substitute(corner, upper[rows, columns]), later)
    return True


def _substitute(lower: np.ndarray, values: np.ndarray) -> None:
    """Replace the values by lower^-1 values."""
    for rows in blocks(len(lower), _SOLVED_AT_ONCE):
        left = values[rows] - lower[rows, : rows.start] @ values[: rows.start]
        values[rows] = blas.dtrsm(1.0, lower[rows, rows], left.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
