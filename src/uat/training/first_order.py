"""Adam and SGD: an elementwise rule after each gradient, with every coefficient per trial."""

import functools
from collections.abc import Callable

import numpy as np

from uat.settings import OptimSettings
from uat.training import rules
from uat.training.backend import Backend
from uat.training.batches import Batches
from uat.training.optimizer import Optimizer
from uat.training.schedules import factors

_STEPS_AT_A_TIME = 256

Formulas = Callable[[np.ndarray, np.ndarray, OptimSettings], rules.Coefficients]


@functools.lru_cache(maxsize=1024)
def _rates(optim: OptimSettings, start: int, stop: int, total: int) -> np.ndarray:
    return optim.lr * factors(optim.schedule, optim.warmup, np.arange(start, stop), total)


@functools.lru_cache(maxsize=1024)
def _coefficients(formulas: Formulas, optim: OptimSettings, start: int, stop: int, total: int) -> np.ndarray:
    """(steps, k). Worked out for each setting alone, as NumPy's rounding can depend on an array's shape."""
    columns = formulas(np.arange(start, stop) + 1.0, _rates(optim, start, stop, total), optim)
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


class FirstOrder(Optimizer):
    dial_name = "learning_rate"

    def __init__(self, rule: rules.Rule, formulas: Formulas, backend: Backend, batches: Batches) -> None:
        super().__init__(backend, batches)
        self._rule, self._formulas, self._total = rule, formulas, self.pack.settings.train.steps or 0
        settings = [member.settings.optim for member in self.pack.members]
        self._distinct = {optim: index for index, optim in enumerate(dict.fromkeys(settings))}
        self._which = np.array([self._distinct[optim] for optim in settings])

    def advance(self, live: np.ndarray, start: int, stop: int) -> dict[int, int]:
        descend, rule = self.backend.descend, self._rule
        for first in range(start, stop, _STEPS_AT_A_TIME):
            last = min(first + _STEPS_AT_A_TIME, stop)
            each = [_coefficients(self._formulas, optim, first, last, self._total) for optim in self._distinct]
            table = self.backend.place(np.stack(each, axis=1)[:, self._which])
            for step, points, coefficients in zip(
                range(first, last), self.batches.between(first, last), table, strict=True
            ):
                descend(points, live, rule, coefficients, step)
        return {}

    def dial(self, step: int) -> np.ndarray:
        return np.concatenate([_rates(optim, step, step + 1, self._total) for optim in self._distinct])[self._which]
