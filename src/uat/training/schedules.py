"""Learning-rate schedules."""

from collections.abc import Callable

import numpy as np

SCHEDULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "constant": np.ones_like,
    "cosine": lambda done: (1 + np.cos(np.pi * done)) / 2,
    "linear": lambda done: 1 - done,
    "exponential": lambda done: 1e-3**done,
    "step": lambda done: 0.1 ** np.digitize(done, (0.5, 0.75)),
}
"""The factor on the rate, from the share of the steps that is done."""


def factors(schedule: str, warmup: float, steps: np.ndarray, total: int) -> np.ndarray:
    """The factor at each of `steps`, which count from 0. It first rises over `warmup` of the total."""
    rising = round(warmup * total)
    done = np.maximum(steps - rising, 0) / max(total - rising, 1)
    return SCHEDULES[schedule](done) * np.minimum((steps + 1) / (rising + 1), 1.0)
