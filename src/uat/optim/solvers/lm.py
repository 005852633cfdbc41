"""Levenberg-Marquardt, with steps that follow the curve of the valley."""

import math
from collections.abc import Callable
from typing import ClassVar

import msgspec
import numpy as np
from scipy.linalg import lapack

from uat.optim.solvers.problem import Problem

_ATTEMPTS = 24
_CORRECTIONS = 8


def cholesky(matrix: np.ndarray, shift: float | np.ndarray) -> np.ndarray | None:
    """The lower factor of matrix + diag(shift), or None if rounding leaves that indefinite."""
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] += shift
    factor, trouble = lapack.dpotrf(shifted.T, lower=True, overwrite_a=True, clean=False)
    return None if trouble else factor


class LevenbergMarquardt(msgspec.Struct, tag=True):
    w: np.ndarray
    value: float
    damping: float
    LOGGED: ClassVar[str] = "damping"

    @classmethod
    def start(cls, problem: Problem, w: np.ndarray) -> "LevenbergMarquardt":
        value = problem.value_and_gradient(w)[0]
        return cls(w, value, min(value, 1.0))

    def step(self, problem: Problem) -> bool:
        """Returns whether it found a lower point."""
        w, z = self.w, problem.predict(self.w)
        loss, slopes, curvature = problem.loss(z), problem.slopes(z), problem.curvature(z)
        jacobian = problem.linearise(w)
        decay = problem.penalise(loss, w)[2]
        hessian, gradient = jacobian.gram(curvature), jacobian.vjp(slopes) + decay * w
        before = loss + decay * float(w @ w) / 2

        def try_step(step: np.ndarray) -> tuple[float, np.ndarray]:
            moved = w + step
            predicted = problem.predict(moved)
            return problem.loss(predicted) + decay * float(moved @ moved) / 2, predicted

        def bend(solve: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, float, np.ndarray]:
            """Correct the step until the predictions move as the linear model said that they would.

            The first correction is the geodesic acceleration. None needs a new factorisation.
            """
            step = straight = -solve(gradient)
            wanted = z + jacobian.jvp(straight)
            after, predicted = try_step(straight)
            for _ in range(_CORRECTIONS):
                miss = jacobian.vjp(curvature.times(predicted - wanted)) + (self.damping + decay) * (step - straight)
                bent = step - solve(miss)
                if not np.linalg.norm(bent - straight) <= np.linalg.norm(straight):
                    break
                lower, nearer = try_step(bent)
                if not lower < after:
                    break
                gain = after - lower
                step, after, predicted = bent, lower, nearer
                if gain < 0.05 * abs(before - after):
                    break
            return step, after, predicted

        for attempt in range(_ATTEMPTS):
            if (factor := cholesky(hessian, self.damping + decay)) is not None:
                step, after, predicted = bend(lambda b, factor=factor: lapack.dpotrs(factor, b, lower=True)[0])  # type: ignore[misc]
                if after < before:
                    self.w = w + step
                    self.damping = max(self.damping / 3, math.ulp(hessian.diagonal().max()) / 16)
                    self.value = problem.penalise(problem.loss(predicted), self.w)[0]
                    return True
            self.damping *= 2 ** (1 + attempt // 4)
        return False
