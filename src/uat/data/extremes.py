"""Where to look for a fit's largest error. Random points nearly always miss the corners and faces, where it is."""

from collections.abc import Callable

import numpy as np

_MOST_VALUES = 2**22
"""Points times inputs."""
_MARGINS = (0.0, 0.0, 0.15, 0.5)
"""Equal shares of the points come from a cube that is larger by these on each side, and are clipped to the unit one."""

_HUNT_POINTS = 2**17
_STARTS = 256
_TRIES_A_STEP = 8
_RADII = np.geomspace(0.1, 1e-4, 25)


def corners_faces_and_inside(inputs: int, count: int) -> np.ndarray:
    """About `count` points of the unit cube, always the same."""
    if inputs == 1:
        return np.linspace(0, 1, count + 1)[:, None]
    count, rng = min(count, _MOST_VALUES // inputs), np.random.default_rng(0)
    if 2**inputs <= count:
        corners = np.indices((2,) * inputs).reshape(inputs, -1).T
    else:
        corners = rng.integers(2, size=(count // 4, inputs))
    margins = np.resize(_MARGINS, count)[:, None]
    spread = np.clip(rng.random((count, inputs)) * (1 + 2 * margins) - margins, 0, 1)
    return np.concatenate([corners, spread])


def maximise_error(error_at: Callable[[np.ndarray], np.ndarray], inputs: int) -> float:
    """The largest error on the unit cube that a dense sample finds, with a random ascent from its worst points."""
    points, rng = corners_faces_and_inside(inputs, _HUNT_POINTS), np.random.default_rng(0)
    errors = error_at(points)
    worst = np.argsort(errors)[-_STARTS:]
    points, errors = points[worst], errors[worst]
    each = np.arange(len(points))
    for radius in _RADII:
        tries = np.clip(points + radius * rng.standard_normal((_TRIES_A_STEP, *points.shape)), 0, 1)
        their_errors = error_at(tries.reshape(-1, inputs)).reshape(_TRIES_A_STEP, -1)
        best = their_errors.argmax(axis=0)
        is_worse = their_errors[best, each] > errors
        points[is_worse], errors[is_worse] = tries[best, each][is_worse], their_errors[best, each][is_worse]
    return float(errors.max())
