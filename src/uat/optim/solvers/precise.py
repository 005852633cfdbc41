"""`optim=precise`: the recipe that takes a network as low as it can go. `docs/optimisers.md` gives the reasons."""

import math
from typing import ClassVar

import msgspec
import numpy as np

from uat.models.architecture import has_units_in_series
from uat.optim.solvers.few_parameters import SeveralRuns, fits_constants, has_few_parameters, polished
from uat.optim.solvers.limits import BROYDEN_PARAMS
from uat.optim.solvers.lm import LevenbergMarquardt
from uat.optim.solvers.problem import Problem
from uat.optim.solvers.projection import Projection
from uat.optim.solvers.quasi_newton import LBFGS, Broyden
from uat.optim.solvers.renewal import move_a_unit
from uat.optim.solvers.spreading import spread_units

_TIGHT, _FIRM, _LOOSE = 0.08, 2.0, 20.0
"""The size of weight that the prior expects: at first if there are weights to spare, then up to stage 1, and after."""
_WELL_FITTED = 1e-6
"""Below this loss the first prior grows, with the square of the loss's logarithm, up to the strongest."""
_STRONGEST_PRIOR = 0.15
_MOST_DECAY = 3e-4
_STEPS_TO_SHRINK = 100
"""A run that is shorter has no time to shrink its weights first, and starts with a weaker prior."""
_WINDOW = 3
_WORTHWHILE = 0.01
"""A stage ends when a window of steps lowers the objective by less than this share."""
_WORTH_A_TIGHT_PRIOR = 0.1
"""Likewise, before the first prior is halved."""
_WORTH_A_SHALLOW_START = 0.2
"""Likewise for a shallow network's first stage, which only has to pass through the smooth fits that noise calls for."""
_FRUITLESS_MOVES = 25
_FRUITLESS_TURNS = 4
"""Where no unit can be moved, a new stage only gives another solver its turn."""
_ITERATIONS = {LevenbergMarquardt: 1, Projection: 1, Broyden: 30, LBFGS: 10}
"""How many of a solver's own iterations make one step. For the dense ones, that costs about the same."""


class Precise(msgspec.Struct, tag=True):
    """A series of stages. Levenberg-Marquardt is first. All others use Broyden's method, or mostly variable
    projection if there is one hidden layer. From stage 2 on the prior is looser, and from stage 3 on each begins
    by moving a unit. A network that is too large for those takes turns of Levenberg-Marquardt and L-BFGS.
    """

    w: np.ndarray
    """The best weights so far. A stage that follows a move explores out of sight until it beats them."""
    value: float
    solver: LevenbergMarquardt | Projection | Broyden | LBFGS
    to_beat: float
    """The best value when the stage began."""
    falls: list[float] = []
    """The factors by which the stage's last steps changed the objective."""
    stage: int = 0
    relaxed: float = 1.0
    """The factor on the first stage's prior. It falls at each stall."""
    fruitless: int = 0
    steps_ahead: float = 0.0
    """A costly iteration counts as several steps, so that `train.steps` bounds the time."""
    opening: SeveralRuns | None = None
    """For constants in the user's own units, this takes the first stage's place."""
    LOGGED: ClassVar[str] = "stage"

    @classmethod
    def start(cls, problem: Problem, w: np.ndarray) -> Precise:
        solver = LevenbergMarquardt.start(problem, w)
        relaxed = min(problem.steps / _STEPS_TO_SHRINK, 1.0) ** 2
        opening = SeveralRuns.of(problem, w) if fits_constants(problem) else None
        return cls(w, solver.value, solver, solver.value, relaxed=relaxed, opening=opening)

    def step(self, problem: Problem) -> bool:
        if self.opening:
            goes_on = self.opening.step(problem)
            self.w, self.value = self.opening.w, self.opening.value
            if not goes_on:
                self.opening = None
                self._next_stage(problem)
            return True
        if self.steps_ahead >= 1:
            self.steps_ahead -= 1
            return True
        if self.stage:
            problem.prior = _prior(problem, self.stage)
        else:
            loss = problem.loss(problem.predict(self.w))
            problem.prior = _first_prior(problem, loss, self.relaxed)
            self.value = self.solver.value = problem.penalise(loss, self.w)[0]
        before = self.solver.value
        moving = all(self.solver.step(problem) for _ in range(_ITERATIONS[type(self.solver)]))
        if isinstance(self.solver, LevenbergMarquardt | Projection):
            self.steps_ahead += self.solver.work - 1
        if self.solver.value < self.value:
            self.w, self.value = self.solver.w, self.solver.value
        self.falls = [*self.falls, self.solver.value / before if before else 1.0][-_WINDOW:]

        can_relax = not self.stage and problem.prior > _prior(problem, 0)
        worthwhile = _WORTH_A_TIGHT_PRIOR if can_relax else _WORTHWHILE
        if problem.is_shallow and not self.stage:
            worthwhile = _WORTH_A_SHALLOW_START
        if moving and (len(self.falls) < _WINDOW or np.prod(self.falls) < 1 - worthwhile):
            return True
        if moving and can_relax:
            self.relaxed, self.falls = self.relaxed / 2, []
        elif self._is_done(problem):
            if has_few_parameters(problem):
                self.w = polished(problem, self.w, self.value)
            return False
        else:
            self._next_stage(problem)
        return True

    def _is_done(self, problem: Problem) -> bool:
        """At the end of a stage. One moved unit is little among many, so a large network must gain much to go on."""
        if _is_large(problem):
            is_fruitful, patience = self.stage < 2 or self.value < self.to_beat / 2, 2
        else:
            is_fruitful = not self.stage or self.value < self.to_beat * (1 - _WORTHWHILE)
            patience = _FRUITLESS_MOVES if has_units_in_series(problem.net) else _FRUITLESS_TURNS
        self.fruitless = 0 if is_fruitful else self.fruitless + 1
        return self.fruitless >= patience

    def _next_stage(self, problem: Problem) -> None:
        self.stage += 1
        problem.prior, w = _prior(problem, self.stage), self.w
        self.value = self.to_beat = problem.value_and_gradient(w)[0]
        if self.stage == 2:
            w = spread_units(problem, w)
        elif self.stage > 2:
            w = move_a_unit(problem, w, np.random.default_rng([problem.seed, 4, self.stage]))
        self.solver = _solver(problem, self.stage).start(problem, w)
        self.falls = []


def _is_large(problem: Problem) -> bool:
    return problem.net.trainable_params > BROYDEN_PARAMS


def _solver(problem: Problem, stage: int) -> type[LevenbergMarquardt | Projection | Broyden | LBFGS]:
    if _is_large(problem):
        return LBFGS if stage % 2 else LevenbergMarquardt
    if not has_units_in_series(problem.net):
        turns = (Projection, LevenbergMarquardt, Broyden) if problem.is_shallow else (Broyden, LevenbergMarquardt)
        return turns[(stage - 1) % len(turns)]
    return Projection if problem.is_shallow and stage % 8 else Broyden


def _prior(problem: Problem, stage: int) -> float:
    """With an unknown noise level, the most probable weights minimise terms log(loss) + |w|^2 / size^2.

    Weights in the user's own units may have any size, and get no prior.
    """
    if not problem.net.is_standardised:
        return 0.0
    return 1 / (problem.terms * (_FIRM if stage < 2 else _LOOSE) ** 2)


def _first_prior(problem: Problem, loss: float, relaxed: float) -> float:
    """With weights to spare, many fits pass through the points, and it takes a stronger prior to pick a smooth one.

    While the loss is high that would shrink the network to a constant, so the decay that it amounts to is capped.
    """
    if not problem.net.is_standardised:
        return 0.0
    spare = min(problem.net.trainable_params / problem.terms, 1.0) ** 2
    loss = max(loss, problem.floor)
    progress = max(math.log(loss) / math.log(_WELL_FITTED), 1.0)
    strongest = spare * min(progress**2 / (problem.terms * _TIGHT**2), _STRONGEST_PRIOR)
    capped = min(strongest, _MOST_DECAY / (2 * loss))
    return max(relaxed * capped, _prior(problem, 0))
