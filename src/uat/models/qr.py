"""Triangular factors by QR, for least squares and for the solvers.

A large matrix goes a panel of columns at a time. LAPACK gives the panel's reflections as I - V T V', and threads share
applying them to the later columns. On tall matrices these routines are several times as fast as NumPy's `qr`.
"""

import numpy as np

from uat.threads import blocks, for_each

_FACTORISED_WHOLE = 768
"""Columns."""
_LAPACK_BLOCK = 32
_PANEL = 128
_COLUMNS_A_THREAD = 256


def triangular_factor(matrix: np.ndarray) -> np.ndarray:
    """R of a QR factorisation. The matrix is overwritten."""
    from scipy.linalg import lapack  # SciPy is slow to load

    size = matrix.shape[1]
    if min(matrix.shape) <= _FACTORISED_WHOLE:
        matrix = lapack.dgeqrt(min(_LAPACK_BLOCK, *matrix.shape), matrix, overwrite_a=True)[0]
        return np.asfortranarray(np.triu(matrix[:size]))
    matrix = np.asfortranarray(matrix)
    for panel in blocks(min(matrix.shape), _PANEL):
        width, rows = panel.stop - panel.start, matrix[panel.start :]
        v, t, _ = lapack.dgeqrt(width, rows[:, panel])
        matrix[panel, panel] = v[:width]
        v[:width] = np.tril(v[:width], -1) + np.eye(width)
        _reflect(rows[:, panel.stop :], v, t)
    return np.asfortranarray(np.triu(matrix[:size]))


def shifted_triangle(triangle: np.ndarray, shift: float | np.ndarray) -> np.ndarray:
    """The upper factor of R' R + diag(shift), without forming that. In panels it gains little from threads."""
    from scipy.linalg import lapack

    height, size = triangle.shape
    roots = np.diag(np.broadcast_to(np.sqrt(shift), size)).T
    return lapack.dtpqrt(height, min(_LAPACK_BLOCK, size), roots, triangle, overwrite_a=True)[0]


def _reflect(columns: np.ndarray, v: np.ndarray, t: np.ndarray) -> None:
    """Multiply the columns by the transpose of I - v t v'."""

    def reflect_some(some: slice) -> None:
        columns[:, some] -= (columns[:, some].T @ v @ t @ v.T).T

    for_each(reflect_some, blocks(columns.shape[1], _COLUMNS_A_THREAD))
