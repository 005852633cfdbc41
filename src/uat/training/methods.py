"""Every choice of `optim=`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from uat.training import rules
from uat.training.backend import Backend
from uat.training.batches import Batches
from uat.training.first_order import FirstOrder
from uat.training.optimizer import Optimizer
from uat.training.second_order import SecondOrder
from uat.training.solvers import limits


@dataclass(frozen=True)
class Method:
    create: Callable[[Backend, Batches], Optimizer]
    keys: tuple[str, ...]
    """The settings that it reads, beyond those of the loop."""
    steps: int
    """The default of `train.steps`."""
    logs: int = 50
    """By default it logs about this many times."""
    dtypes: tuple[str, ...] = ("float32", "float64")
    """Those that it works in, the default first."""
    fused: bool = True
    """Whether its trials gain from sharing a pack. A solver's step is long enough alone."""
    keeps_best: bool = False
    """Whether it returns the best validation weights even without `train.patience`."""
    check: Callable[[int], None] = lambda params: None
    """Refuses a network that is too large for it."""
    step_seconds: Callable[[int, int, float], float] = lambda params, terms, gradient: gradient
    """A step's rough cost, from the parameters, the loss terms and the seconds for one gradient."""
    extra_bytes: Callable[[int], float] = lambda params: 0.0
    """The memory of its own state."""
    step_flop: Callable[[int, int, int], float] = lambda params, rows, outputs: 6.0 * params * rows
    """A step's arithmetic, to leading order."""


def _precise_seconds(params: int, terms: int, gradient: float) -> float:
    if params <= limits.DENSE_PARAMS:
        return 1e-3 + limits.dense_step_seconds(params, terms)
    return 12 * _lbfgs_seconds(params, terms, gradient)


def _dense_flop(params: int, rows: int, outputs: int) -> float:
    return (rows * outputs + params / 3) * params**2


def _lbfgs_seconds(params: int, terms: int, gradient: float) -> float:
    return 6e-5 + gradient + 5e-8 * params


_DESCENT = ("optim.lr", "optim.weight_decay", "optim.schedule", "optim.warmup", "train.batch_size")
_solver = partial(Method, keys=("optim.weight_decay", "train.goal"), fused=False, dtypes=("float64", "float32"))

METHODS = {
    "adam": Method(
        partial(FirstOrder, rules.adam, rules.adam_coefficients),
        (*_DESCENT, "optim.beta1", "optim.beta2", "optim.eps"),
        steps=2000,
    ),
    "sgd": Method(partial(FirstOrder, rules.sgd, rules.sgd_coefficients), (*_DESCENT, "optim.momentum"), steps=2000),
    "lbfgs": _solver(
        partial(SecondOrder, "quasi_newton.LBFGS", "step_length"),
        steps=5000,
        logs=200,
        check=limits.check_lbfgs,
        extra_bytes=limits.lbfgs_bytes,
        step_seconds=_lbfgs_seconds,
    ),
    "lm": _solver(
        partial(SecondOrder, "lm.LevenbergMarquardt", "damping"),
        steps=500,
        logs=250,
        check=limits.check_lm,
        extra_bytes=limits.dense_bytes,
        step_flop=_dense_flop,
        step_seconds=lambda params, terms, _: limits.dense_step_seconds(params, terms),
    ),
    "precise": _solver(
        partial(SecondOrder, "precise.Precise", "stage"),
        steps=1000,
        logs=500,
        dtypes=("float64",),
        keeps_best=True,
        extra_bytes=lambda size: (
            2 * limits.dense_bytes(size) if size <= limits.DENSE_PARAMS else limits.lbfgs_bytes(size)
        ),
        check=limits.check_lbfgs,
        step_seconds=_precise_seconds,
        step_flop=lambda size, rows, outputs: (
            _dense_flop(size, rows, outputs) if size <= limits.DENSE_PARAMS else 60.0 * size * rows
        ),
    ),
}
