"""L-BFGS and the self-scaled Broyden method. Both learn curvature from gradients, and share a line search."""

import math
from typing import ClassVar, override

import msgspec
import numpy as np
from scipy.linalg import blas, lapack

from uat.optim.solvers.cholesky import cholesky
from uat.optim.solvers.problem import Problem

HISTORY = 32
_TRIES = 40
_WEIGHTS_A_PENDING_VECTOR = 40
"""Rewriting a large matrix is bound by memory, so Broyden's updates wait until there are enough of them."""


class _QuasiNewton(msgspec.Struct):
    w: np.ndarray
    value: float
    gradient: np.ndarray
    step_length: float
    """The length of the last step, as a multiple of the proposed one."""
    fresh: bool
    """Whether it knows nothing of the curvature."""
    LOGGED: ClassVar[str] = "step_length"

    def step(self, problem: Problem) -> bool:
        """Returns whether it found a lower point. If its curvature leads nowhere, it starts afresh once."""
        if self._search(problem):
            return True
        if self.fresh:
            return False
        self.fresh = True
        return self._search(problem)

    def _search(self, problem: Problem) -> bool:
        """Bisect for the weak Wolfe conditions, which a step across a ReLU's kink can meet too."""
        direction = -self.gradient / max(np.linalg.norm(self.gradient), 1.0) if self.fresh else self._direction()
        slope = float(self.gradient @ direction)
        if not slope < 0:
            return False
        length, low, high = 1.0, 0.0, math.inf
        for _ in range(_TRIES):
            step = length * direction
            value, gradient = problem.value_and_gradient(self.w + step)
            if not value < self.value + 1e-4 * length * slope:
                high = length
            elif gradient @ direction < 0.9 * slope:
                low = length
            else:
                self._learn(step, gradient - self.gradient, -length * length * slope)
                self.w, self.value, self.gradient = self.w + step, value, gradient
                self.step_length = length
                self.fresh = False
                return True
            length = 2 * length if high == math.inf else (low + high) / 2
        return False

    def _direction(self) -> np.ndarray:
        raise NotImplementedError

    def _learn(self, s: np.ndarray, y: np.ndarray, expected: float) -> None:
        """From a step s and the change y of the gradient. `expected` is what the model gave for s'y."""
        raise NotImplementedError


class LBFGS(_QuasiNewton, tag=True):
    """In the compact form, which takes a few matrix products where the two-loop recursion takes hundreds."""

    steps: np.ndarray  # (HISTORY, params), a ring
    changes: np.ndarray
    step_changes: np.ndarray  # (HISTORY, HISTORY), oldest first: s_i'y_j above the diagonal
    change_changes: np.ndarray
    count: int = 0

    @classmethod
    def start(cls, problem: Problem, w: np.ndarray) -> LBFGS:
        rings, products = np.zeros((2, HISTORY, len(w))), np.zeros((2, HISTORY, HISTORY))
        return cls(w, *problem.value_and_gradient(w), 1.0, True, rings[0], rings[1], products[0], products[1])

    def _slots(self) -> np.ndarray:
        return np.arange(max(self.count - HISTORY, 0), self.count) % HISTORY

    @override
    def _direction(self) -> np.ndarray:
        slots, g = self._slots(), self.gradient
        n = len(slots)
        s, y, sy, yy = self.steps[:n], self.changes[:n], self.step_changes[:n, :n], self.change_changes[:n, :n]
        scale, (p, u) = sy[-1, -1] / yy[-1, -1], np.empty((2, n))
        p[slots] = first = blas.dtrsv(sy, (s @ g)[slots])
        u[slots] = blas.dtrsv(sy, sy.diagonal() * first + scale * (yy @ first - (y @ g)[slots]), trans=1)
        return scale * (p @ y - g) - u @ s

    @override
    def _learn(self, s: np.ndarray, y: np.ndarray, expected: float) -> None:
        if self.fresh:
            self.count = 0
        if self.count >= HISTORY:
            for products in (self.step_changes, self.change_changes):
                products[:-1, :-1] = products[1:, 1:]
        self.steps[self.count % HISTORY], self.changes[self.count % HISTORY] = s, y
        self.count += 1
        slots = self._slots()
        n = len(slots)
        self.step_changes[:n, n - 1] = (self.steps[:n] @ y)[slots]
        self.change_changes[:n, n - 1] = self.change_changes[n - 1, :n] = (self.changes[:n] @ y)[slots]


class Broyden(_QuasiNewton, tag=True):
    """Keeps a dense inverse Hessian, and rescales it at every step so that it can follow a falling loss."""

    inverse: np.ndarray
    scale: float = 1.0
    pending: list[np.ndarray] = []
    factors: list[float] = []
    """The inverse Hessian is scale * inverse, plus factor * v v' for each pending vector v."""

    @classmethod
    def start(cls, problem: Problem, w: np.ndarray) -> Broyden:
        """Begin from the damped Gauss-Newton matrix, which saves about as many steps as there are weights."""
        value, gradient = problem.value_and_gradient(w)
        hessian = problem.linearise(w).gram(problem.curvature(problem.predict(w)))
        factor = cholesky(hessian, value + 1e-13 * hessian.trace())
        if factor is None:
            return cls(w, value, gradient, 1.0, True, hessian)
        lower = np.tril(lapack.dpotri(factor, lower=True, overwrite_c=True)[0])
        return cls(w, value, gradient, 1.0, False, np.ascontiguousarray(lower + np.tril(lower, -1).T))

    @override
    def _direction(self) -> np.ndarray:
        return -self._times(self.gradient)

    def _times(self, vector: np.ndarray) -> np.ndarray:
        product = blas.dsymv(self.scale, self.inverse.T, vector)
        if not self.pending:
            return product
        pending = np.array(self.pending)
        return product + (pending @ vector * self.factors) @ pending

    @override
    def _learn(self, s: np.ndarray, y: np.ndarray, expected: float) -> None:
        sy = s @ y
        if self.fresh:
            self._set_inverse(np.eye(len(s)) * (sy / (y @ y)))
            expected = (s @ s) * (y @ y) / sy
        hy = self._times(y)
        yhy = y @ hy
        shrink, mix = _self_scaling(expected / sy, yhy / sy, len(s))
        self.scale /= shrink
        self.pending += hy, s / sy - hy / yhy, s
        self.factors = [factor / shrink for factor in self.factors]
        self.factors += -1 / (yhy * shrink), mix * yhy / shrink, 1 / sy
        if len(self.pending) * _WEIGHTS_A_PENDING_VECTOR >= len(s):
            vectors = np.array(self.pending).T
            updated = blas.dgemm(
                1.0, vectors * self.factors, vectors, self.scale, self.inverse.T, trans_b=1, overwrite_c=1
            )
            self._set_inverse(updated.T)

    def _set_inverse(self, inverse: np.ndarray) -> None:
        self.inverse = inverse
        self.scale = 1.0
        self.pending, self.factors = [], []


def _self_scaling(b: np.float64, h: np.float64, size: int) -> tuple[np.float64, np.float64]:
    """The divisor of the inverse Hessian, and the place in Broyden's family (1 is BFGS, 0 is DFP).

    `b` and `h` compare the model with the curvature found: s'Bs / s'y and y'Hy / s'y.
    """
    a = np.maximum(b * h - 1, 1e-12)
    least = np.minimum(1, h * (1 - np.sqrt(a / (1 + a))))
    theta = np.maximum((least - 1) / a, np.minimum(1 / least, (1 - b) / b))
    sigma = 1 + theta * a
    rho, root = np.minimum(1, 1 / b), np.abs(sigma) ** (1 / (1 - size))
    return np.minimum(rho * root, sigma) if theta <= 0 else rho * np.minimum(root, 1 / theta), (1 - theta) / sigma
