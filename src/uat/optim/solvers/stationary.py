"""Whether a solver that can go no further has reached a minimum."""

import numpy as np

from uat.optim.solvers.problem import Problem

_WORTH_A_STEP = 1e-6
"""A step that lowers the loss by more than this share shows that it is no minimum."""
_LONGEST_STEP = 1e-3
"""As a share of a weight's size, or of 1 if that is larger."""
_MOST_GROUPS = 1024
"""More weights than this are tried in groups."""
_ROUNDING_DRAWS = 4
_MOSTLY_ROUNDING = 100.0


def rounding_of(problem: Problem, w: np.ndarray, value: float) -> float:
    """How much the objective changes with the last bits of the weights."""
    signs = np.random.default_rng(0).choice([-4.0, 4.0], (_ROUNDING_DRAWS, len(w)))
    changes = [abs(problem.value(w * (1 + problem.eps * sign)) - value) for sign in signs]
    return float(np.nan_to_num(max(changes), posinf=0.0))


def why_not_converged(problem: Problem, w: np.ndarray) -> str:
    """Empty if the loss is at rounding level, or the gradient is finite and no step of any one weight lowers the loss.

    Each step is so long that, by the gradient, it should lower the loss by 4 times what counts. If it does not, the
    curvature or a kink is in the way, and so the gradient is small in that weight's own scale. Both signs are tried, in
    case autograd's gradient is not the loss's.
    """
    value, gradient = problem.value(w), problem.value_and_gradient(w)[1]
    rounding = rounding_of(problem, w, value)
    if value <= problem.floor or 0 < abs(value) <= _MOSTLY_ROUNDING * rounding:
        return ""
    if not np.isfinite(gradient).all():
        return f"The gradient by {problem.name_of(int(np.argmin(np.isfinite(gradient))))} is not finite."

    counts = _WORTH_A_STEP * abs(value) + 4 * rounding
    longest, is_constant = _LONGEST_STEP * np.maximum(np.abs(w), 1.0), True
    steepest_first = np.argsort(-np.abs(gradient) * longest, kind="stable")
    for places in [steepest_first, *np.array_split(steepest_first, min(len(w), _MOST_GROUPS))]:
        step = np.zeros(len(w))
        step[places] = _step(gradient[places], longest[places], 4 * counts)
        tried = [problem.value(w + step), problem.value(w - step)]
        if any(other < value - counts for other in tried):
            which = "along the gradient" if len(places) == len(w) > 1 else f"of {problem.name_of(int(places[0]))}"
            return f"A step {which} still lowers the loss."
        is_constant = is_constant and tried == [value, value]
    return "The loss does not change with any parameter." if is_constant and value else ""


def _step(gradient: np.ndarray, longest: np.ndarray, gain: float) -> np.ndarray:
    """The step along the gradient for which that promises the `gain`, unless this is longer than the `longest`."""
    if not (steepest := np.abs(gradient).max()):
        return longest
    direction = gradient / steepest
    return direction * min(gain / float(gradient @ direction), 1 / np.max(np.abs(direction) / longest))
