"""Moving a useless unit to where the error is."""

import numpy as np

from uat.models.architecture import has_units_in_series
from uat.optim.solvers.problem import Problem

_WIDEST = 4096
"""A move inverts the covariance of a layer's units."""


def move_a_unit(problem: Problem, w: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """New weights in which one unit of a random layer starts again, bending at a badly fitted row.

    The unit is one that its neighbours can best stand in for, and they take over its part by least squares.
    So the network's function changes little, and not at all if the unit was dead. A network whose layers
    are not simply in series is left as it is.
    """
    net = problem.net
    if not (has_units_in_series(net) and max(net.widths) <= _WIDEST):
        return w
    w, (layers, misfit) = w.copy(), problem.inspect(w)
    layer = int(rng.choice(len(net.widths), p=np.divide(net.widths, sum(net.widths))))
    incoming, bias, outgoing, next_bias = map(
        net.unpack(w).__getitem__, list(net.linear_shapes)[2 * layer : 2 * layer + 4]
    )
    below, units = layers[layer : layer + 2]

    means = units.mean(axis=0)
    covariance = (units - means).T @ (units - means)
    precision = np.linalg.inv(covariance + (1e-12 * covariance.trace() + 1e-30) * np.eye(len(means)))
    missed = np.square(outgoing).sum(axis=0) / precision.diagonal()
    unit = np.argsort(missed)[min(rng.geometric(0.4), len(means)) - 1]
    stand_ins, part = -precision[unit] / precision[unit, unit], outgoing[:, unit].copy()
    outgoing += np.outer(part, stand_ins)  # which zeroes the unit's own column
    next_bias -= part * (stand_ins @ means)

    row = rng.choice(len(misfit), p=misfit / misfit.sum() if misfit.any() else None)
    direction = rng.standard_normal(below.shape[1])
    incoming[unit] = direction / (2 * np.std(below @ direction) or 1.0)
    bias[unit] = -incoming[unit] @ below[row]
    if net.unit.gated:
        # Silenced through its partner, all of whose weights then act on the output linearly.
        incoming[len(means) + unit], bias[len(means) + unit] = 0.0, 0.0
        outgoing[:, unit] = rng.standard_normal(len(outgoing)) * np.sqrt(np.square(outgoing).mean())
    return w
