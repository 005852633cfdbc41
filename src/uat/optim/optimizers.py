"""Every choice of `optim=`, as far as a sweep must know it to plan. Torch and SciPy are slow to load, so load late."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from uat.optim.rules import RULES, Rule
from uat.optim.solvers import limits
from uat.settings import POINTWISE_GOALS, OptimSettings

STEPS_IN_BATCHES = 8000
"""The default of `train.steps` with minibatches."""


class Grid(NamedTuple):
    """The values that a search may try."""

    values: tuple[float, ...]
    """Rising."""
    start: float


def _half_decades(low: int, high: int) -> tuple[float, ...]:
    """1 and 3 times each power of ten."""
    return tuple(float(f"{digit}e{power}") for power in range(low, high + 1) for digit in (1, 3))


RATES = Grid(_half_decades(-8, 2), start=1e-2)
_DECOUPLED_DECAYS = Grid((0.0, *_half_decades(-2, 1)), start=0.1)
_PENALTIES = Grid((0.0, *_half_decades(-6, 0)), start=1e-3)
"""For a decay that is added to the gradient."""


@dataclass(frozen=True, kw_only=True)
class Optimizer:
    """The defaults are for a first-order method."""

    keys: tuple[str, ...]
    """The settings that it reads, beyond those of the loop."""
    steps: int = 2000
    """The default of `train.steps` on all rows."""
    logs: int = 50
    """By default it logs about this many times."""
    dtypes: tuple[str, ...] = ("float32", "float64")
    """Those that it works in, the default first."""
    keeps_best: bool = False
    """Whether it returns the best validation weights even without `train.keep_best`."""
    decays: Grid | None = _PENALTIES
    """What `optim.weight_decay=auto` chooses among on noisy data. Without these, it is 0."""
    check_size: Callable[[int], None] = lambda params: None
    """Refuses a network that is too large for it."""
    step_seconds: Callable[[int, int, float], float] = lambda params, terms, gradient_seconds: gradient_seconds
    """A step's rough cost, from the parameters, the loss terms and the seconds for one gradient."""
    state_bytes: Callable[[int, int], float] = lambda params, terms: 0.0
    """The memory that it needs beyond a few copies of the weights, from the parameters and the loss terms."""
    step_flop: Callable[[int, int, int], float] = lambda params, rows, outputs: 6.0 * params * rows
    """A step's arithmetic, to leading order."""


@dataclass(frozen=True, kw_only=True)
class RuleOptimizer(Optimizer):
    """An elementwise rule, which an engine applies to a whole pack at once."""

    rule: Rule


@dataclass(frozen=True, kw_only=True)
class TorchOptimizer(Optimizer):
    """Instances of `torch.optim.Optimizer`, for one network."""

    create: Callable[[dict[str, Any], OptimSettings], list[Any]]
    """From the parameters by name."""


@dataclass(frozen=True, kw_only=True)
class Solver(Optimizer):
    """A method that searches the loss over all rows, for one network."""

    load: Callable[[], Any]
    """Imports its class."""
    needs_curvature: bool = True
    keys: tuple[str, ...] = ("optim.weight_decay", "train.goal", *POINTWISE_GOALS)
    dtypes: tuple[str, ...] = ("float64", "float32")


def _named_class(parameters: dict[str, Any], optim: OptimSettings) -> list[Any]:
    from uat.optim.torch_optim import named_class

    return named_class(parameters, optim)


def _muon(parameters: dict[str, Any], optim: OptimSettings) -> list[Any]:
    from uat.optim.torch_optim import muon

    return muon(parameters, optim)


def _lbfgs() -> type:
    from uat.optim.solvers.quasi_newton import LBFGS

    return LBFGS


def _levenberg_marquardt() -> type:
    from uat.optim.solvers.lm import LevenbergMarquardt

    return LevenbergMarquardt


def _precise() -> type:
    from uat.optim.solvers.precise import Precise

    return Precise


def _with_python_overhead(params: int, terms: int, gradient_seconds: float) -> float:
    return gradient_seconds + 2e-4 + 2e-9 * params


_DESCENT = ("optim.lr", "optim.weight_decay", "optim.schedule", "optim.warmup", "train.batch_size")

OPTIMIZERS: dict[str, Optimizer] = {
    **{
        name: RuleOptimizer(
            rule=rule, keys=(*_DESCENT, *rule.keys), decays=_DECOUPLED_DECAYS if rule.decoupled_decay else _PENALTIES
        )
        for name, rule in RULES.items()
    },
    "torch": TorchOptimizer(
        create=_named_class,
        keys=(*_DESCENT, "optim.cls", "optim.args"),
        decays=None,  # the class may take none
        step_seconds=_with_python_overhead,
    ),
    "muon": TorchOptimizer(
        create=_muon,
        keys=(*_DESCENT, "optim.momentum", "optim.beta1", "optim.beta2", "optim.eps"),
        decays=_DECOUPLED_DECAYS,
        step_seconds=_with_python_overhead,
    ),
    "lbfgs": Solver(
        load=_lbfgs,
        needs_curvature=False,
        steps=5000,
        logs=200,
        check_size=limits.check_lbfgs,
        state_bytes=limits.lbfgs_bytes,
        step_seconds=limits.lbfgs_step_seconds,
    ),
    "lm": Solver(
        load=_levenberg_marquardt,
        steps=500,
        logs=250,
        state_bytes=limits.lm_bytes,
        step_seconds=limits.lm_step_seconds,
        step_flop=limits.lm_step_flop,
    ),
    "precise": Solver(
        load=_precise,
        steps=1000,
        logs=500,
        dtypes=("float64",),
        keeps_best=True,
        decays=None,  # it has a prior of its own
        check_size=limits.check_lbfgs,
        state_bytes=limits.precise_bytes,
        step_seconds=limits.precise_step_seconds,
        step_flop=limits.precise_step_flop,
    ),
}
