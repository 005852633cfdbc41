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

_BLOCK = 256

Formulas = Callable[[np.ndarray, np.ndarray, OptimSettings], rules.Coefficients]


@functools.lru_cache(maxsize=1024)
def _block(formulas: Formulas, optim: OptimSettings, number: int, total: int) -> np.ndarray:
    """(steps, 1 + k): the rate and the rule's coefficients.

    NumPy's rounding can depend on an array's shape, so each setting is worked out alone and in the same blocks.
    """
    steps = np.arange(number * _BLOCK, (number + 1) * _BLOCK)
    rates = optim.lr * factors(optim.schedule, optim.warmup, np.minimum(steps, total), total)
    return np.stack(np.broadcast_arrays(rates, *formulas(steps + 1.0, rates, optim)), axis=-1)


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
        for first in (start, *range((start // _BLOCK + 1) * _BLOCK, stop, _BLOCK)):
            last = min((first // _BLOCK + 1) * _BLOCK, stop)
            table = self.backend.place(self._table(first, last)[..., 1:])
            for step, points, coefficients in zip(
                range(first, last), self.batches.between(first, last), table, strict=True
            ):
                descend(points, live, rule, coefficients, step)
        return {}

    def dial(self, step: int) -> np.ndarray:
        return self._table(step, step + 1)[0, :, 0]

    def _table(self, first: int, last: int) -> np.ndarray:
        """(steps, members, 1 + k), for steps within one block."""
        number, offset = divmod(first, _BLOCK)
        blocks = (_block(self._formulas, optim, number, self._total) for optim in self._distinct)
        return np.stack([block[offset : offset + last - first] for block in blocks], axis=1)[:, self._which]
