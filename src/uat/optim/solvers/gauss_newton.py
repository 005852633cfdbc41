"""The linear model of a problem at one point, set up in the cheapest way for its size."""

import numpy as np

from uat.optim.solvers.damped import DampedSystem
from uat.optim.solvers.limits import FLOP_A_STEP, Method, method_for
from uat.optim.solvers.problem import ALL, Problem, Rows

_WORTH_QR = 12
"""QR may cost so many times as much. With far more weights than rows it costs more, and only fits the rows closer."""


def _method(problem: Problem, orthogonal: bool, only: np.ndarray | None = None) -> Method:
    net = problem.net
    units = sum(net.widths) + net.inputs if problem.has_layer_factors and only is None else None
    params = net.trainable_params if only is None else len(only)
    return method_for(params, problem.rows, net.outputs, units, orthogonal)


def can_afford_qr(problem: Problem) -> bool:
    return _method(problem, orthogonal=True).flop <= _WORTH_QR * _method(problem, orthogonal=False).flop


class GaussNewton:
    def __init__(
        self,
        problem: Problem,
        w: np.ndarray,
        predictions: np.ndarray,
        orthogonal: bool,
        *,
        only: np.ndarray | None = None,
        draw: int = 0,
        over_weights: bool = False,
    ) -> None:
        """`only` picks the weights that may move. `draw` numbers the sample of rows, if it takes one.

        `over_weights` rules out a solve over the rows, which cannot damp each weight differently.
        """
        self._problem = problem
        method = _method(problem, orthogonal, only)
        over_rows = method.over_rows and not over_weights
        self.rows: Rows = ALL
        if method.rows < problem.rows:
            rng = np.random.default_rng([problem.seed, 7, draw])
            self.rows = np.sort(rng.choice(problem.rows, method.rows, replace=False))
        self._weight_of_a_row = problem.rows / method.rows

        if over_rows and only is None and problem.has_layer_factors:
            self.jacobian = problem.linearise_in_factors(w, self.rows)
        else:
            self.jacobian = problem.linearise(w, self.rows, only, held=over_rows or orthogonal)
        self.curvature = problem.curvature(predictions).of_rows(self.rows, self._weight_of_a_row)
        self.system = DampedSystem(self.jacobian, self.curvature, over_rows, orthogonal)

        usual_flop = min(_method(problem, orthogonal=False, only=only).flop, FLOP_A_STEP)
        self.work = max(method.flop / usual_flop, 1.0)
        """Its cost in usual steps. It is above 1 with QR, and where a step takes over about a quarter of a second."""

    def slopes(self, predictions: np.ndarray) -> np.ndarray:
        """On its rows, which stand for all."""
        return self._problem.slopes(predictions)[:, self.rows] * self._weight_of_a_row
