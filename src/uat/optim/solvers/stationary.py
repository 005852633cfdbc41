"""Whether a solver that can go no further has reached a minimum."""

import numpy as np

from uat.optim.solvers.few_parameters import gauss_newton_step, has_few_parameters
from uat.optim.solvers.problem import Problem

_WORTH_A_STEP = 1e-6
"""A step that lowers the loss by more than this share shows that it is no minimum."""
_LONGEST_STEP = 1e-3
"""As a share of a weight's size, or of 1 if that is larger."""
_MOST_GROUPS = 1024
"""More weights than this are tried in groups."""
_HALVINGS = 30
_AT_ROUNDING = 100.0
"""A loss within so many times its own rounding error is as good as 0."""


def why_not_converged(problem: Problem, w: np.ndarray) -> str:
    """Empty if the loss is at rounding level, or the gradient is finite and no step of any one weight lowers the loss.

    Each step is so long that, by the gradient, it should lower the loss by 4 times what counts. If it does not, the
    curvature or a kink is in the way, and so the gradient is small in that weight's own scale. Both signs are tried, in
    case autograd's gradient is not the loss's.
    """
    value, gradient = problem.value(w), problem.value_and_gradient(w)[1]
    rounding = problem.rounding(w, value)
    if value <= problem.floor or 0 < abs(value) <= _AT_ROUNDING * rounding:
        return ""
    if not np.isfinite(gradient).all():
        return f"The gradient by {problem.name_of(int(np.argmin(np.isfinite(gradient))))} is not finite."

    counts = _WORTH_A_STEP * abs(value) + 4 * rounding
    longest, has_effect = _LONGEST_STEP * np.maximum(np.abs(w), 1.0), np.zeros(len(w), bool)
    steepest_first = np.argsort(-np.abs(gradient) * longest, kind="stable")
    for places in [steepest_first, *np.array_split(steepest_first, min(len(w), _MOST_GROUPS))]:
        step = np.zeros(len(w))
        step[places] = _step(gradient[places], longest[places], 4 * counts)
        tried = [problem.value(w + step), problem.value(w - step)]
        if any(other < value - counts for other in tried):
            which = "along the gradient" if len(places) == len(w) > 1 else f"of {problem.name_of(int(places[0]))}"
            return f"A step {which} still lowers the loss."
        has_effect[places] = tried != [value, value]

    if has_few_parameters(problem):  # a narrow valley may run between the axes
        step, _ = gauss_newton_step(problem, w)
        if any(problem.value(w + step / 2**halvings) < value - counts for halvings in range(_HALVINGS)):
            return "A Gauss-Newton step still lowers the loss."
    is_dead = np.any if has_few_parameters(problem) else np.all  # a network may well have some dead units
    for name, effects in problem.net.unpack(has_effect).items():
        if value and is_dead(~effects):
            return f"The loss does not change with {problem.net.users_name(name)} here, which leaves it untrained."
    return ""


def _step(gradient: np.ndarray, longest: np.ndarray, gain: float) -> np.ndarray:
    """The step along the gradient for which that promises the `gain`, unless this is longer than the `longest`."""
    if not (steepest := np.abs(gradient).max()):
        return longest
    direction = gradient / steepest
    return direction * min(gain / float(gradient @ direction), 1 / np.max(np.abs(direction) / longest))
