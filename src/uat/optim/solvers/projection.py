"""Variable projection: Levenberg-Marquardt on the weights that matter, with the linear ones solved exactly.

In a shallow network, moving one kink changes the output on a whole half-space, and other units must make up for
it. That curves the valley so sharply that other methods crawl.
"""

import msgspec
import numpy as np

from uat.optim.solvers.damped import EPS
from uat.optim.solvers.gauss_newton import GaussNewton
from uat.optim.solvers.problem import Problem

_ATTEMPTS = 10
_MOST_SOLVES = 30
_GIVING_OUT = 100
"""The normal equations are done with once the loss is within so many times their rounding error."""


def _solve_linear(problem: Problem, features: GaussNewton, w: np.ndarray, z: np.ndarray, decay: float) -> np.ndarray:
    """Set the linear weights of `w`, which predicts `z`, and return its new predictions."""
    if solve := features.system.factorise(decay + features.system.least_shift):
        for _ in range(2):  # the second pass mends the rounding of the first
            w[problem.linear] -= solve(features.slopes(z), decay * w[problem.linear])
            z = problem.predict(w)
    return z


def _project(problem: Problem, w: np.ndarray, decay: float, orthogonal: bool) -> tuple[np.ndarray, float]:
    """`w` with the best linear weights for its others, and the objective there."""
    w, z = w.copy(), problem.predict(w)
    z = _solve_linear(problem, GaussNewton(problem, w, z, orthogonal, only=problem.linear), w, z, decay)
    return w, problem.penalise(problem.loss(z), w)[0]


def project_fully(problem: Problem, w: np.ndarray) -> tuple[np.ndarray, float]:
    """The same down to rounding error. The prior's decay falls with the loss, so this solves until that settles."""
    w, z = w.copy(), problem.predict(w)
    features, loss = GaussNewton(problem, w, z, orthogonal=True, only=problem.linear), problem.loss(z)
    for _ in range(_MOST_SOLVES):
        z = _solve_linear(problem, features, w, z, problem.penalise(loss, w)[2])
        before, loss = loss, problem.loss(z)
        if not loss < before / 2:
            break
    return w, problem.penalise(loss, w)[0]


class Projection(msgspec.Struct, tag=True):
    w: np.ndarray
    value: float
    damping: float
    """That of the weights that are not linear."""
    orthogonal: bool = False
    """Whether the normal equations have given out."""
    work: float = 1.0
    """`GaussNewton.work` of the last step."""

    @classmethod
    def start(cls, problem: Problem, w: np.ndarray) -> Projection:
        value = problem.value_and_gradient(w)[0]
        for _ in range(2):  # the prior's decay falls with the loss
            decay = problem.penalise(problem.loss(problem.predict(w)), w)[2]
            w, value = _project(problem, w, decay, orthogonal=value < _GIVING_OUT * EPS)
        return cls(w, value, 10 * value, orthogonal=value < _GIVING_OUT * EPS)

    def step(self, problem: Problem) -> bool:
        z = problem.predict(self.w)
        _, _, decay = problem.penalise(problem.loss(z), self.w)
        model = GaussNewton(problem, self.w, z, self.orthogonal, over_weights=True)
        self.work, least_shift = model.work, model.system.least_shift
        for _ in range(_ATTEMPTS):
            damping = np.full(len(self.w), self.damping)
            damping[problem.linear] = 0.0
            if solve := model.system.factorise(damping + decay + least_shift):
                w, value = _project(problem, self.w - solve(model.slopes(z), decay * self.w), decay, self.orthogonal)
                if value < self.value:
                    self.w, self.value, self.damping = w, value, self.damping / 3
                    self.orthogonal = self.orthogonal or value < _GIVING_OUT * least_shift
                    return True
            self.damping *= 4
        return False
