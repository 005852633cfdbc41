"""Solving the damped Gauss-Newton system (J' C J + shift I) step = J' slopes + pull, in whichever way suits it.

With C = L L' and M = L' J, it is solved over the weights, with M' M, or over the rows, with M M'. Forming either
squares M's condition number, so that directions below 1e-8 of the largest are lost in rounding. Where the shift is
small enough for those to count, the triangular factor comes from a QR factorisation of M instead.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas

from uat.models.qr import shifted_triangle, triangular_factor
from uat.optim.solvers.cholesky import cholesky
from uat.optim.solvers.jacobian import Curvature, Jacobian

type Solve = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""(slopes by the predictions, pull on the weights) -> step"""

EPS = float(np.finfo(np.float64).eps)


class DampedSystem:
    """One Jacobian and curvature, to be solved with several shifts."""

    def __init__(self, jacobian: Jacobian, curvature: Curvature, over_rows: bool, orthogonal: bool) -> None:
        self.jacobian, self.curvature = jacobian, curvature
        self._over_rows, self._orthogonal = over_rows, orthogonal
        if orthogonal:
            weighted = jacobian.weighted(curvature)
            self.trace = float(np.vdot(weighted, weighted))
            self._matrix = triangular_factor(weighted if over_rows else weighted.T)
        else:
            self._matrix = jacobian.kernel(curvature) if over_rows else jacobian.gram(curvature)
            self.trace = float(self._matrix.trace())

    @property
    def least_shift(self) -> float:
        """Below about this, a shift is lost in rounding."""
        return self.trace * (EPS**2 if self._orthogonal else EPS)

    def factorise(self, shift: float | np.ndarray) -> Solve | None:
        """Over the weights, each may have its own shift. None if it is too small."""
        factor = shifted_triangle(self._matrix, shift) if self._orthogonal else cholesky(self._matrix, shift)
        if factor is None:
            return None
        jacobian, curvature, is_lower = self.jacobian, self.curvature, not self._orthogonal

        def inverse_times(vector: np.ndarray) -> np.ndarray:
            """Two substitutions. LAPACK's routine for this is made for many vectors, and takes twice as long."""
            halfway = blas.dtrsv(factor, vector, lower=is_lower, trans=not is_lower)
            return blas.dtrsv(factor, halfway, lower=is_lower, trans=is_lower)

        def over_weights(slopes: np.ndarray, pull: np.ndarray) -> np.ndarray:
            return inverse_times(jacobian.vjp(slopes) + pull)

        def over_rows(slopes: np.ndarray, pull: np.ndarray) -> np.ndarray:
            """The pull alone gives `free`. To that comes the least change that fits the rows."""
            free = pull / shift
            misfit = curvature.as_residuals(slopes) - curvature.root_transposed_times(jacobian.jvp(free))
            return free + jacobian.vjp(curvature.root_times(inverse_times(misfit.ravel()).reshape(misfit.shape)))

        return over_rows if self._over_rows else over_weights
