"""Where to look for a fit's largest error. Random points nearly always miss the corners and faces, where it is."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_MOST_VALUES = 2**22
"""Points times inputs."""
_MARGINS = (0.0, 0.0, 0.15, 0.5)
"""Equal shares of the points come from a cube that is larger by these on each side, and are clipped to the unit one."""

_TRIES_A_STEP = 8
_LARGEST_RADIUS = 0.1


class Effort(NamedTuple):
    points: int
    starts: int
    steps: int
    least_radius: float


QUICK = Effort(2**14, 128, 8, 2e-3)
THOROUGH = Effort(2**18, 1024, 25, 1e-4)


def corners_faces_and_inside(inputs: int, count: int, seed: int = 0) -> np.ndarray:
    """About `count` points of the unit cube."""
    if inputs == 1:
        return np.linspace(0, 1, count + 1 + seed)[:, None]
    count, rng = min(count, _MOST_VALUES // inputs), np.random.default_rng(seed)
    if 2**inputs <= count:
        corners = np.indices((2,) * inputs).reshape(inputs, -1).T
    else:
        corners = rng.integers(2, size=(count // 4, inputs))
    margins = np.resize(_MARGINS, count)[:, None]
    spread = np.clip(rng.random((count, inputs)) * (1 + 2 * margins) - margins, 0, 1)
    return np.concatenate([corners, spread])


def worst_points(
    error_at: Callable[[np.ndarray], np.ndarray], inputs: int, effort: Effort = THOROUGH, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Points of the unit cube and their errors: the worst of a dense sample, after a random ascent from each."""
    points, rng = corners_faces_and_inside(inputs, effort.points, seed), np.random.default_rng([seed, 9])
    errors = error_at(points)
    # The very worst lie around one peak. The others start from further down, and so climb other peaks too.
    ranks = np.unique(np.geomspace(1, len(points) / 8, effort.starts).astype(int)) - 1
    worst = np.argsort(-errors)[ranks]
    points, errors = points[worst], errors[worst]
    each = np.arange(len(points))
    for radius in np.geomspace(_LARGEST_RADIUS, effort.least_radius, effort.steps):
        tries = np.clip(points + radius * rng.standard_normal((_TRIES_A_STEP, *points.shape)), 0, 1)
        their_errors = error_at(tries.reshape(-1, inputs)).reshape(_TRIES_A_STEP, -1)
        best = their_errors.argmax(axis=0)
        is_worse = their_errors[best, each] > errors
        points[is_worse], errors[is_worse] = tries[best, each][is_worse], their_errors[best, each][is_worse]
    return points, errors
