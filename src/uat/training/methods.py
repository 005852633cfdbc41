"""Every choice of `optim=`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from uat.training import rules
from uat.training.backend import Backend
from uat.training.batches import Batches
from uat.training.first_order import FirstOrder
from uat.training.optimizer import Optimizer


@dataclass(frozen=True)
class Method:
    create: Callable[[Backend, Batches], Optimizer]
    keys: tuple[str, ...]
    """The settings that it reads, beyond those of the loop."""
    steps: int
    """The default of `train.steps`."""


_DESCENT = ("optim.lr", "optim.weight_decay", "optim.schedule", "optim.warmup", "train.batch_size")

METHODS = {
    "adam": Method(
        functools.partial(FirstOrder, rules.adam, rules.adam_coefficients),
        (*_DESCENT, "optim.beta1", "optim.beta2", "optim.eps"),
        steps=2000,
    ),
    "sgd": Method(
        functools.partial(FirstOrder, rules.sgd, rules.sgd_coefficients),
        (*_DESCENT, "optim.momentum"),
        steps=2000,
    ),
}
