"""Least squares in a few parameters that are in the user's own units, such as the constants of a physical law.

They may differ in size by many orders, and which minimum a solver finds depends on how it measures a step. So several
solvers start from the same point, and the best one counts. With more parameters, only the first does.
"""

import msgspec
import numpy as np

from uat.optim.solvers.lm import LevenbergMarquardt
from uat.optim.solvers.problem import Problem

_MOST_PARAMS = 64
_MOST_JACOBIAN_VALUES = 2**24
_LM_ITERATIONS = 500
"""Those of `optim=lm`, whose result is thus never better."""
_SCALES = ("jacobian", "jacobian", "starting values", "ones")
"""What each further run measures a parameter's step by. Only the first goes on from the best point."""
_EVALUATIONS_A_STEP = 100
_STEPS_A_RUN = 20
_WORTH_REPLACING = 1e-9
"""Many models have several minima that are equally good, such as with a sign changed. The first one stays."""
_POLISHING_STEPS = 60
_FINITE_STEP = 1e-6


def _is_in_own_units(problem: Problem) -> bool:
    return problem.is_least_squares and not problem.net.is_standardised


def has_few_parameters(problem: Problem) -> bool:
    params = problem.net.trainable_params
    return params <= _MOST_PARAMS and params * problem.terms <= _MOST_JACOBIAN_VALUES and _is_in_own_units(problem)


def fits_constants(problem: Problem) -> bool:
    """A larger network does better to leave Levenberg-Marquardt once that slows down."""
    return has_few_parameters(problem) or (_is_in_own_units(problem) and problem.net.weight_matrices < 2)


def _jacobian(problem: Problem, w: np.ndarray) -> np.ndarray:
    """Where autograd has no finite slope, as for 0 ** 0.5, a finite difference takes its place."""
    jacobian = problem.residuals_jacobian(w)
    for place in np.flatnonzero(~np.isfinite(jacobian).all(axis=0)):
        step = np.zeros(len(w))
        step[place] = _FINITE_STEP * (abs(w[place]) or 1.0)
        slopes = (problem.residuals(w + step) - problem.residuals(w - step)) / (2 * step[place])
        jacobian[:, place] = np.where(np.isfinite(jacobian[:, place]), jacobian[:, place], slopes)
    return np.where(np.isfinite(jacobian), jacobian, 0.0)


class SeveralRuns(msgspec.Struct):
    start: np.ndarray
    w: np.ndarray
    """The best so far."""
    value: float
    lm: LevenbergMarquardt | None
    """The first run, until it ends."""
    run: int = 0
    """Of those after it."""
    point: np.ndarray | None = None
    steps: int = 0
    """Where that run is, and after how many steps."""

    @classmethod
    def of(cls, problem: Problem, w: np.ndarray) -> SeveralRuns:
        lm = LevenbergMarquardt.start(problem, w)
        return cls(w, w, lm.value, lm)

    def step(self, problem: Problem) -> bool:
        """Returns whether any run is left."""
        if self.lm:
            self._step_lm(problem, self.lm)
        else:
            self._step_trust_region(problem)
        return bool(self.lm) or (has_few_parameters(problem) and self.run < len(_SCALES))

    def _step_lm(self, problem: Problem, lm: LevenbergMarquardt) -> None:
        """Steps are short at first, where validation rows may want to stop."""
        a_step = 1 + lm.iteration // 10 if has_few_parameters(problem) else 1
        iterations = min(a_step, _LM_ITERATIONS - lm.iteration)
        is_moving = all(lm.step(problem) for _ in range(iterations))
        self.w, self.value = lm.w, lm.value
        self.lm = lm if is_moving and lm.iteration < _LM_ITERATIONS else None

    def _step_trust_region(self, problem: Problem) -> None:
        import scipy.optimize

        sizes = np.where(self.start != 0, np.abs(self.start), 1.0)
        scale = {"jacobian": "jac", "starting values": sizes, "ones": 1.0}[_SCALES[self.run]]
        first = self.start if self.run else self.w
        found = scipy.optimize.least_squares(
            problem.residuals,
            first if self.point is None else self.point,
            lambda w: _jacobian(problem, w),
            x_scale=scale,
            ftol=1e-15,
            xtol=1e-15,
            gtol=None,
            max_nfev=_EVALUATIONS_A_STEP,
        )
        value = problem.value(found.x)
        if value < self.value * (1 - _WORTH_REPLACING) - 4 * problem.rounding(self.w, self.value):
            self.w, self.value = found.x, value
        self.point, self.steps = found.x, self.steps + 1
        if found.success or self.steps == _STEPS_A_RUN:
            self.run, self.point, self.steps = self.run + 1, None, 0


def gauss_newton_step(problem: Problem, w: np.ndarray) -> tuple[np.ndarray, float]:
    """And how far it moves the residuals."""
    jacobian = _jacobian(problem, w)
    norms = np.linalg.norm(jacobian, axis=0)
    norms[norms == 0] = 1.0
    step = -np.linalg.lstsq(jacobian / norms, problem.residuals(w))[0] / norms
    return step, float(np.linalg.norm(jacobian @ step))


def polished(problem: Problem, w: np.ndarray, value: float) -> np.ndarray:
    """After Gauss-Newton steps, while they shrink.

    Near a minimum the loss is flat to rounding over the last half of the parameters' digits. These steps are not.
    """
    most, best, shortest = value + 4 * problem.rounding(w, value), w, np.inf
    for _ in range(_POLISHING_STEPS):
        step, length = gauss_newton_step(problem, w)
        if not length < shortest:
            break
        best, shortest, w = w, length, w + step
        if not problem.value(w) <= most:
            break
    return best
