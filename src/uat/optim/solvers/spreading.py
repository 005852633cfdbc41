"""A start for one smooth layer on one input: evenly spaced units, a basis as good as a spline of high order."""

import numpy as np

from uat.models.architecture import has_units_in_series
from uat.optim.solvers.problem import Problem
from uat.optim.solvers.projection import project_fully

_REACH = 1.3
"""The units span so many times the range of the data, since those outside fit its ends."""
_SLOPES = (0.125, 0.18, 0.25, 0.35, 0.5, 0.7, 1.0)
"""Over the units' spacing. Too steep, they leave ripples; too gentle, they are too much alike to follow the target."""
_ROWS_A_UNIT = 3
"""Units that are closer than this are made no steeper, or they could bend between the rows."""


def spread_units(problem: Problem, w: np.ndarray) -> np.ndarray:
    """The best such weights, or `w` if those are better or the network is of another kind."""
    net = problem.net
    if not (has_units_in_series(net) and problem.is_shallow and net.inputs == 1):
        return w
    if net.unit.function in ("relu", "identity"):
        return w
    (low,), (high,) = problem.box
    units, span = net.widths[0], _REACH * (high - low)
    centres = (low + high) / 2 + span * ((np.arange(units) + 0.5) / units - 0.5)
    spacing = span / min(units, problem.rows / _ROWS_A_UNIT)
    candidates = [project_fully(problem, w)]
    for slope in _SLOPES:
        spread = w.copy()
        spread[problem.linear] = 0.0
        parts = net.unpack(spread)
        parts["hidden.0.linear.weight"][:units] = slope / spacing
        parts["hidden.0.linear.bias"][:units] = -slope / spacing * centres
        candidates.append(project_fully(problem, spread))
    return min(candidates, key=lambda candidate: candidate[1])[0]
