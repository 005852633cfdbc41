"""Levenberg-Marquardt, with steps that follow the curve of the valley."""

from typing import ClassVar

import msgspec
import numpy as np

from uat.optim.solvers.damped import EPS, Solve
from uat.optim.solvers.gauss_newton import GaussNewton, can_afford_qr
from uat.optim.solvers.problem import ALL, Problem

_ATTEMPTS = 24
_CORRECTIONS = 8
_GIVING_OUT = 0.01
"""The normal equations give out where their shift is this share of their rounding error, or they are indefinite."""


class LevenbergMarquardt(msgspec.Struct, tag=True):
    w: np.ndarray
    value: float
    damping: float
    orthogonal: bool = False
    """Whether the normal equations have given out."""
    iteration: int = 0
    work: float = 1.0
    """`GaussNewton.work` of the last step."""
    LOGGED: ClassVar[str] = "damping"

    @classmethod
    def start(cls, problem: Problem, w: np.ndarray) -> LevenbergMarquardt:
        value = problem.value_and_gradient(w)[0]
        return cls(w, value, min(value, 1.0))

    def step(self, problem: Problem) -> bool:
        """Returns whether it found a lower point."""
        w, z = self.w, problem.predict(self.w)
        loss = problem.loss(z)
        decay = problem.penalise(loss, w)[2]
        before = loss + decay * float(w @ w) / 2
        self.iteration += 1
        self.orthogonal = self.orthogonal and can_afford_qr(problem)
        model = GaussNewton(problem, w, z, self.orthogonal, draw=self.iteration)
        jacobian, rows, self.work = model.jacobian, model.rows, model.work
        slopes, pulls = model.slopes(z), [decay * w]
        if rows is not ALL:
            # Fitting the sample's own residuals is best near an exact fit, and the gradient of all rows under noise.
            pulls.append(decay * w + problem.loss_gradient(w) - jacobian.vjp(slopes))
        rounding = EPS * model.system.trace

        def try_step(step: np.ndarray) -> tuple[float, np.ndarray]:
            moved = w + step
            predicted = problem.predict(moved)
            return problem.loss(predicted) + decay * float(moved @ moved) / 2, predicted

        def bend(solve: Solve, pull: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
            """Correct the step until the predictions move as the linear model said that they would.

            The first correction is the geodesic acceleration. None needs a new factorisation.
            """
            step = straight = -solve(slopes, pull)
            wanted = z[:, rows] + jacobian.jvp(straight)
            after, predicted = try_step(straight)
            for _ in range(_CORRECTIONS):
                miss = model.curvature.times(predicted[:, rows] - wanted)
                bent = step - solve(miss, (self.damping + decay) * (step - straight))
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
            if not (solve := model.system.factorise(self.damping + decay)):
                self.orthogonal = True
            else:
                step, after, predicted = min(
                    (bend(solve, pull) for pull in pulls), key=lambda tried: np.nan_to_num(tried[1], nan=np.inf)
                )
                if after < before:
                    self.w = w + step
                    self.value = problem.penalise(problem.loss(predicted), self.w)[0]
                    self.damping = max(self.damping / 3, EPS * rounding)
                    self.orthogonal = self.damping + decay < rounding * (1 if self.orthogonal else _GIVING_OUT)
                    return True
            self.damping *= 2 ** (1 + attempt // 4)
        return False
