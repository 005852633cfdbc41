"""Variable projection: Levenberg-Marquardt on the weights that matter, with the linear ones solved exactly.

In a shallow network, moving one kink changes the output on a whole half-space, and other units must make up for
it. That curves the valley so sharply that other methods crawl.
"""

import msgspec
import numpy as np
from scipy.linalg import lapack

from uat.optim.solvers.lm import cholesky
from uat.optim.solvers.problem import Problem

_ATTEMPTS = 10
_ROUNDING = 3e-16


def _project(problem: Problem, w: np.ndarray, decay: float) -> tuple[np.ndarray, float]:
    """`w` with the best linear weights for its others, and the objective there."""
    w, linear, z = w.copy(), problem.linear, problem.predict(w)
    features = problem.linearise(w, linear)
    gram = features.gram(problem.curvature(z))
    if (factor := cholesky(gram, decay + _ROUNDING * gram.trace())) is not None:
        for _ in range(2):  # the second pass mends the rounding of the first
            w[linear] -= lapack.dpotrs(factor, features.vjp(problem.slopes(z)) + decay * w[linear], lower=True)[0]
            z = problem.predict(w)
    return w, problem.penalise(problem.loss(z), w)[0]


class Projection(msgspec.Struct, tag=True):
    w: np.ndarray
    value: float
    damping: float
    """That of the weights that are not linear."""

    @classmethod
    def start(cls, problem: Problem, w: np.ndarray) -> "Projection":
        for _ in range(2):  # the prior's decay falls with the loss
            w, value = _project(problem, w, problem.penalise(problem.loss(problem.predict(w)), w)[2])
        return cls(w, value, 10 * value)

    def step(self, problem: Problem) -> bool:
        z, jacobian = problem.predict(self.w), problem.linearise(self.w)
        slopes, curvature = problem.slopes(z), problem.curvature(z)
        _, _, decay = problem.penalise(problem.loss(z), self.w)
        hessian, gradient = jacobian.gram(curvature), jacobian.vjp(slopes) + decay * self.w
        for _ in range(_ATTEMPTS):
            damping = np.full(len(self.w), self.damping)
            damping[problem.linear] = 0.0
            if (factor := cholesky(hessian, damping + decay + _ROUNDING * hessian.trace())) is not None:
                w, value = _project(problem, self.w - lapack.dpotrs(factor, gradient, lower=True)[0], decay)
                if value < self.value:
                    self.w, self.value, self.damping = w, value, self.damping / 3
                    return True
            self.damping *= 4
        return False
