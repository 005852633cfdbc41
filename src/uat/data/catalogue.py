"""Every choice of `target=`."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from uat.data.dataset import Request, Source
from uat.data.formula import Formula
from uat.data.functions import Box, Function, FunctionTarget, parse_domain
from uat.data.simulator import Simulator
from uat.data.tables.source import open_bundled, open_table
from uat.errors import InfeasibleError, UatError, choose
from uat.settings import TargetSettings

_SAMPLING = ("data.n_train", "data.n_val", "data.n_test", "data.noise", "data.sampling", "data.seed", "data.log")
_FREE = (*_SAMPLING, "target.domain", "data.beyond", "data.nudge")
"""For functions that cost nothing to evaluate."""
_READING = (
    *("target.path", "target.x", "target.y", "target.text", "target.drop"),
    *("target.test_path", "target.sheet", "target.header", "target.rows", "target.decimal", "target.missing"),
)
_SPLITTING = ("data.val_fraction", "data.test_fraction", "data.split", "data.seed")
_CENTRED, _UNIT, _TURN = (-1.0, 1.0), (0.0, 1.0), (0.0, 2 * math.pi)


@dataclass(frozen=True)
class Target:
    keys: tuple[str, ...]
    """The settings that it reads."""
    open: Callable[[Request], Source]


def _on_domain(request: Request, function: Function, box: Box) -> FunctionTarget:
    target = request.target
    if target.domain is not None:
        inputs, box = len(box), parse_domain(target.domain)
        if len(box) == 1:
            box *= inputs
        if len(box) != inputs:
            raise InfeasibleError(f"{target.name} has {inputs} inputs, but target.domain has {len(box)} intervals.")
    return FunctionTarget(target.name, function, box, request)


def _fixed(text: str, *box: tuple[float, float]) -> Target:
    return Target(_FREE, lambda request: _on_domain(request, Formula(text), box))


def _family(
    function: Callable[[TargetSettings, np.ndarray], np.ndarray],
    keys: tuple[str, ...],
    interval: tuple[float, float],
    inputs: int,
    least: int = 1,
) -> Target:
    """A function with settings of its own, on the same interval in each of its inputs."""

    def open_target(request: Request) -> FunctionTarget:
        target = request.target
        if (target.dim or inputs) < least:
            raise InfeasibleError(f"{target.name} needs target.dim of at least {least}.")
        return _on_domain(request, functools.partial(function, target), (interval,) * (target.dim or inputs))

    return Target((*_FREE, *keys), open_target)


def _typed(request: Request) -> FunctionTarget:
    target = request.target
    if not target.expr:
        raise UatError("target=formula needs target.expr, as in target.expr='sin(3*x)'.")
    formula = Formula(target.expr)
    box = parse_domain(target.domain) if target.domain is not None else (_CENTRED,)
    if len(box) == 1:
        box *= max(formula.inputs, 1)
    if formula.inputs > len(box):
        raise UatError(f"The formula uses x{formula.inputs - 1}, but target.domain has {len(box)} intervals.")
    if formula.uses_bare_x and len(box) > 1:
        raise UatError(f"With {len(box)} inputs the formula must name them x0, x1, ..., not x.")
    return FunctionTarget(f"The formula {target.expr!r}", formula, box, request)


def _simulated(request: Request) -> FunctionTarget:
    target = request.target
    if not target.fn or target.domain is None:
        raise UatError(
            "target=python needs target.fn and target.domain, as in target.fn=sim.f target.domain=[[0,1],[1,5]]."
        )
    simulator = Simulator(target.fn)
    return FunctionTarget(target.fn, simulator, parse_domain(target.domain), request)


def _sawtooth(target: TargetSettings, x: np.ndarray) -> np.ndarray:
    for _ in range(target.folds):
        x = 1 - np.abs(2 * x - 1)
    return x


def _radial(_: TargetSettings, x: np.ndarray) -> np.ndarray:
    return np.cos(2 * np.pi * np.linalg.norm(x, axis=1, keepdims=True))


def _product(_: TargetSettings, x: np.ndarray) -> np.ndarray:
    return x.prod(axis=1, keepdims=True)


def _sine_squares(_: TargetSettings, x: np.ndarray) -> np.ndarray:
    return np.exp(np.square(np.sin(np.pi / 2 * x)).mean(axis=1, keepdims=True))


def _ball(_: TargetSettings, x: np.ndarray) -> np.ndarray:
    """The squared radius is the mean over [-1,1]^d, so that both classes stay common as d grows."""
    return (np.square(x).sum(axis=1, keepdims=True) <= x.shape[1] / 3).astype(np.float64)


def _friedman1(_: TargetSettings, x: np.ndarray) -> np.ndarray:
    return Formula("10*sin(pi*x0*x1) + 20*(x2 - 0.5)^2 + 10*x3 + 5*x4")(x)


def _teacher(target: TargetSettings, x: np.ndarray) -> np.ndarray:
    """A tanh network whose weights and biases are drawn as `torch.nn.Linear` draws them."""
    rng = np.random.default_rng([target.seed, 3])
    for layer, (fan_in, units) in enumerate(itertools.pairwise((x.shape[1], *target.hidden, 1))):
        weights = rng.uniform(-1, 1, (fan_in + 1, units)) / math.sqrt(fan_in)
        x = np.einsum("pi,io->po", np.tanh(x) if layer else x, weights[:-1]) + weights[-1]
    return x


TARGETS = {
    "formula": Target((*_FREE, "target.expr"), _typed),
    "python": Target((*_SAMPLING, "target.domain", "target.fn"), _simulated),
    "table": Target((*_READING, *_SPLITTING, "data.group", "data.log"), open_table),
    "diabetes": Target(_SPLITTING, open_bundled),
    "breast_cancer": Target(_SPLITTING, open_bundled),
    "digits": Target(_SPLITTING, open_bundled),
    "line": _fixed("2*x + 1", _CENTRED),
    "hinge": _fixed("relu(x)", _CENTRED),
    "parabola": _fixed("x^2", _CENTRED),
    "sine": _fixed("sin(pi*x)", _CENTRED),
    "abs": _fixed("abs(x)", _CENTRED),
    "step": _fixed("x > 0", _CENTRED),
    "runge": _fixed("1/(1 + 25*x^2)", _CENTRED),
    "cos_ratio": _fixed("1/(1 + cos(pi*x)^2)", _CENTRED),
    "bessel": _fixed("j0(20*x)", _CENTRED),
    "square": _fixed("x^2", _UNIT),
    "sawtooth": _family(_sawtooth, ("target.folds",), _UNIT, 1),
    "exp_sin": _fixed("exp(sin(pi*x0) + x1^2)", _CENTRED, _CENTRED),
    "compositional": _fixed("exp((sin(pi*(x0^2 + x1^2)) + sin(pi*(x2^2 + x3^2)))/2)", *[_CENTRED] * 4),
    "radial": _family(_radial, ("target.dim",), _CENTRED, 4),
    "product": _family(_product, ("target.dim",), _CENTRED, 2),
    "sine_squares": _family(_sine_squares, ("target.dim",), _CENTRED, 100),
    "ball": _family(_ball, ("target.dim",), _CENTRED, 2),
    "friedman1": _family(_friedman1, ("target.dim",), _UNIT, 10, least=5),
    "teacher": _family(_teacher, ("target.dim", "target.hidden", "target.seed"), _CENTRED, 1),
    "feynman_i_6_2": _fixed("exp(-x0^2/(2*x1^2))/sqrt(2*pi*x1^2)", _CENTRED, (0.5, 2.0)),
    "feynman_i_6_2b": _fixed("exp(-(x0 - x1)^2/(2*x2^2))/sqrt(2*pi*x2^2)", (-1.5, 1.5), (-1.5, 1.5), (0.5, 2.0)),
    "feynman_i_26_2": _fixed("arcsin(x0*sin(x1))", (0.0, 0.99), _TURN),
    "feynman_iii_17_37": _fixed("x0*(1 + x1*cos(x2))", _UNIT, _UNIT, _TURN),
    "ellipkinc": _fixed("ellipkinc(x0, x1)", _UNIT, _UNIT),
    "ellipeinc": _fixed("ellipeinc(x0, x1)", _UNIT, _UNIT),
}


def open_target(request: Request) -> Source:
    return choose("target", request.target.name, TARGETS).open(request)
