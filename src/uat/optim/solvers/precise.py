"""`optim=precise`: the recipe that takes a network as low as it can go. `docs/optimisers.md` gives the reasons."""

from typing import ClassVar

import msgspec
import numpy as np

from uat.optim.solvers.limits import DENSE_PARAMS
from uat.optim.solvers.lm import LevenbergMarquardt
from uat.optim.solvers.problem import Problem
from uat.optim.solvers.projection import Projection
from uat.optim.solvers.quasi_newton import LBFGS, Broyden
from uat.optim.solvers.renewal import move_a_unit

_FIRM, _LOOSE = 2.0, 20.0
"""The size of weight that the prior expects, in the first two stages and after them."""
_WINDOW, _WORTHWHILE = 3, 0.01
"""A stage ends when so many steps lower the objective by less than this share."""
_FRUITLESS_MOVES = 25
_ITERATIONS = {LevenbergMarquardt: 1, Projection: 1, Broyden: 30, LBFGS: 10}
"""How many of a solver's own iterations make one step. For the dense two, that costs about the same."""


class Precise(msgspec.Struct, tag=True):
    """A series of stages. Levenberg-Marquardt is first. All others use Broyden's method, or mostly variable
    projection if there is one hidden layer. From stage 2 on the prior is looser, and from stage 3 on each begins
    by moving a unit. Networks too large for a dense matrix use L-BFGS throughout.
    """

    w: np.ndarray
    """The best weights so far. A stage that follows a move explores out of sight until it beats them."""
    value: float
    solver: LevenbergMarquardt | Projection | Broyden | LBFGS
    recent: list[float]
    to_beat: float
    """The best value when the stage began."""
    stage: int = 0
    fruitless: int = 0
    LOGGED: ClassVar[str] = "stage"

    @classmethod
    def start(cls, problem: Problem, w: np.ndarray) -> "Precise":
        problem.prior = _prior(problem, 0)
        solver = _solver(problem, 0).start(problem, w)
        return cls(w, solver.value, solver, [solver.value], solver.value)

    def step(self, problem: Problem) -> bool:
        problem.prior = _prior(problem, self.stage)
        moving = all(self.solver.step(problem) for _ in range(_ITERATIONS[type(self.solver)]))
        if self.solver.value < self.value:
            self.w, self.value = self.solver.w, self.solver.value
        self.recent = [*self.recent[-_WINDOW:], self.solver.value]
        # A shallow network's first stage only has to pass through the smooth fits that noisy data call for.
        worthwhile = _WORTHWHILE * (20 if _shallow(problem) and not self.stage else 1)
        if moving and (len(self.recent) <= _WINDOW or self.recent[-1] < self.recent[0] * (1 - worthwhile)):
            return True
        self.fruitless = 0 if self.value < self.to_beat * (1 - _WORTHWHILE) else self.fruitless + 1
        if self.fruitless >= _FRUITLESS_MOVES:
            return False
        self._next_stage(problem)
        return True

    def _next_stage(self, problem: Problem) -> None:
        self.stage += 1
        problem.prior, w = _prior(problem, self.stage), self.w
        self.value = self.to_beat = problem.value_and_gradient(w)[0]
        if self.stage > 2:
            w = move_a_unit(problem, w, np.random.default_rng([problem.seed, 4, self.stage]))
        self.solver = _solver(problem, self.stage).start(problem, w)
        self.recent = [self.solver.value]


def _solver(problem: Problem, stage: int) -> type[LevenbergMarquardt | Projection | Broyden | LBFGS]:
    net = problem.net
    if net.trainable_params > DENSE_PARAMS:
        return LBFGS
    if not stage:
        return LevenbergMarquardt
    return Projection if _shallow(problem) and stage % 8 else Broyden


def _shallow(problem: Problem) -> bool:
    return len(problem.net.widths) == 1 and len(problem.linear) > 0


def _prior(problem: Problem, stage: int) -> float:
    """With an unknown noise level, the most probable weights minimise terms log(loss) + |w|^2 / size^2."""
    return 1 / (problem.terms * (_FIRM if stage < 2 else _LOOSE) ** 2)
