"""Learning-rate schedules."""

import functools
from collections.abc import Callable

import numpy as np

from uat.optim.rules import Rule
from uat.settings import OptimSettings

SCHEDULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "constant": np.ones_like,
    "cosine": lambda done: (1 + np.cos(np.pi * done)) / 2,
    "linear": lambda done: 1 - done,
    "exponential": lambda done: 1e-3**done,
    "step": lambda done: 0.1 ** np.digitize(done, (0.5, 0.75)),
}
"""The factor on the rate, from the share of the steps that is done."""

BLOCK = 256
"""NumPy's rounding can depend on an array's shape, so steps are always worked out in the same blocks of this size."""


def factors(schedule: str, warmup: float, steps: np.ndarray, total: int) -> np.ndarray:
    """The factor at each of `steps`, which count from 0. It first rises over `warmup` of the total."""
    rising = round(warmup * total)
    done = np.maximum(steps - rising, 0) / max(total - rising, 1)
    return SCHEDULES[schedule](done) * np.minimum((steps + 1) / (rising + 1), 1.0)


@functools.lru_cache(maxsize=1024)
def _block_of_rates(optim: OptimSettings, block: int, total: int) -> np.ndarray:
    steps = np.arange(block * BLOCK, (block + 1) * BLOCK)
    return float(optim.lr) * factors(optim.schedule, optim.warmup, np.minimum(steps, total), total)


def learning_rate(optim: OptimSettings, step: int, total: int) -> float:
    block, offset = divmod(step, BLOCK)
    return float(_block_of_rates(optim, block, total)[offset])


@functools.lru_cache(maxsize=1024)
def _block_of_coefficients(rule: Rule, optim: OptimSettings, block: int, total: int) -> np.ndarray:
    step_numbers = np.arange(block * BLOCK, (block + 1) * BLOCK) + 1.0
    named = rule.coefficients(step_numbers, _block_of_rates(optim, block, total), optim)
    return np.stack([np.broadcast_to(named[name], BLOCK) for name in rule.coefficient_names], axis=-1)


def coefficient_table(rule: Rule, optim: OptimSettings, start: int, stop: int, total: int) -> np.ndarray:
    """(steps, coefficients), for steps that count from 0."""
    blocks = range(start // BLOCK, (stop - 1) // BLOCK + 1)
    table = np.concatenate([_block_of_coefficients(rule, optim, block, total) for block in blocks])
    return table[start % BLOCK :][: stop - start]
