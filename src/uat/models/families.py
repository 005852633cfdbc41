"""Every choice of `model=`, and how settings or a parameter budget fix its size."""

import bisect
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from uat.data.dataset import Source, value_names
from uat.errors import InfeasibleError, UatError, choose
from uat.models.architecture import Architecture
from uat.models.classical.base import Fit, Formulaic, Task
from uat.models.classical.grids import Grid, PiecewiseLinear, Spline, check_grid, fit_grid
from uat.models.classical.polynomial import Polynomial, fit_linear, fit_polynomial
from uat.models.classical.random_features import fit_random_features
from uat.models.classical.regression import check_features, count_text
from uat.models.classical.trees import Trees, fit_trees
from uat.models.constructed import RECIPES, check_start, fit_construction, shape_of
from uat.models.custom import Custom
from uat.models.init import SCHEMES
from uat.models.network import Network
from uat.records.record import Record
from uat.settings import MAX_DEGREE, MAX_PARAMS, ModelSettings, Settings

Design = Network | Formulaic
"""A model whose size is fixed."""

_DESIGNS: dict[str, Any] = {
    kind.kind: kind for kind in (Architecture, Custom, Polynomial, PiecewiseLinear, Spline, Trees)
}

D = TypeVar("D", bound=Design)


@dataclass(frozen=True)
class Family:
    keys: tuple[str, ...]
    """The settings that it reads, apart from its size."""
    size_key: str | None
    """The setting that `model.params` takes the place of."""
    design: Callable[[ModelSettings, int, int], Design]
    """From the settings and the numbers of inputs and outputs."""
    fit: Callable[[Any, Task], Fit] | None = None
    """None for networks, which the training loop fits."""
    check: Callable[[Any, Settings, Source], None] = lambda design, settings, source: None
    """Refuses a design that is too large to fit."""
    seconds: Callable[[Any, int], float] = lambda design, rows: rows * design.params * (design.params + 200) / 2e10
    """A rough time for `fit` on so many rows."""


def design_of(record: Record) -> Design:
    return msgspec.convert(record.design, choose("kind of model", record.design.get("kind", ""), _DESIGNS))


def size_model(model: ModelSettings, source: Source) -> Design:
    design = FAMILIES[model.name].design(model, len(value_names(source.inputs)), len(source.outputs))
    _check_size(design.params, design)
    return design


def _check_size(params: int, design: Design) -> None:
    if params > MAX_PARAMS:
        size = f"{count_text(params)} parameters for {design.inputs} inputs"
        raise InfeasibleError(f"{design.label} has {size}; the limit is {MAX_PARAMS:,}.")


def _sized(budget: int | None, make: Callable[[Any], D], size: Any, least: int = 1, most: int = MAX_PARAMS) -> D:
    """`make(size)`, or with a budget the largest that fits it. The parameters must grow with the size."""
    if budget is None:
        return make(size)
    if (first := make(least)).params > budget:
        raise InfeasibleError(
            f"model.params={budget} is too few: {first.label} has {count_text(first.params)} parameters."
        )
    top = least + 1
    while top <= most and make(top).params <= budget:
        top *= 2
    sizes = range(least, min(top, most + 1))
    return make(sizes[bisect.bisect_right(sizes, budget, key=lambda size: make(size).params) - 1])


def _network(model: ModelSettings, inputs: int, outputs: int, activation: str, depth: int) -> Architecture:
    choose("model.init", model.init, dict.fromkeys([*SCHEMES, "construction"]))

    def make(width: int | tuple[int, ...]) -> Architecture:
        return Architecture(
            inputs,
            outputs,
            width if isinstance(width, tuple) else (width,) * depth,
            activation,
            model.gated,
            model.residual,
            model.norm,
            model.init_gain,
            model.activation_args or "{}",
        )

    if not model.params:  # before torch would build it
        _check_size(sum(map(math.prod, make(model.width).linear_shapes.values())), make(model.width))
    return _sized(model.params, make, model.width)


def _custom(model: ModelSettings, inputs: int, outputs: int) -> Custom:
    if not model.factory:
        raise UatError("model=custom needs model.factory, the import path of a function that returns an nn.Module.")
    if isinstance(model.width, tuple):
        raise InfeasibleError("A factory takes one width, but model.width is a list.")
    factory, arguments, depth = model.factory, model.factory_args or "{}", model.depth or 1
    return _sized(
        model.params,
        lambda width: Custom(inputs, outputs, (width,) * depth, factory, arguments),
        model.width,
        most=model.params or 1,
    )


def _random_features(model: ModelSettings, inputs: int, outputs: int) -> Architecture:
    net = _network(model, inputs, outputs, "relu", 1)
    if len(net.widths) > 1:
        raise InfeasibleError(f"random_features has one layer, but model.width lists {len(net.widths)}.")
    return net


def _construction(model: ModelSettings, inputs: int, outputs: int) -> Architecture:
    make = functools.partial(shape_of, model, inputs, outputs)
    if model.weights or RECIPES[model.construction].width:
        return _sized(model.params, make, model.depth, most=1 if model.weights else model.depth or 26)
    if isinstance(model.width, tuple):
        raise InfeasibleError("An interpolant has one layer, but model.width is a list.")
    return _sized(model.params, make, model.width)


def _polynomial(model: ModelSettings, inputs: int, outputs: int, least: int = 0, most: int = MAX_DEGREE) -> Polynomial:
    return _sized(
        model.params, lambda degree: Polynomial(inputs, outputs, degree), min(model.degree, most), least, most
    )


def _check_terms(design: Polynomial | Architecture, settings: Settings, source: Source) -> None:
    terms = design.terms if isinstance(design, Polynomial) else design.widths[0] + 1
    label = f"{settings.model.name} ({design.label}) in {design.inputs} inputs"
    check_features(label, terms, source.sizes(settings.data)[0], settings.train.loss == "logistic")


def _grid(kind: type[Grid], *keys: str) -> Family:
    return Family(
        ("model.weight_decay", *keys),
        "model.knots",
        lambda model, inputs, outputs: _sized(model.params, lambda knots: kind(inputs, outputs, knots), model.knots, 2),
        fit_grid,
        check_grid,
        lambda design, rows: 1e-7 * rows * design.values_per_row + 1e-5 * design.params,
    )


def _trees(model: ModelSettings, inputs: int, outputs: int) -> Trees:
    """A budget too small for one full tree gives one with fewer leaves."""
    leaves = _sized(
        model.params, lambda leaves: Trees(inputs, outputs, 1, leaves), model.leaves, 2, model.leaves
    ).leaves
    return _sized(model.params, lambda trees: Trees(inputs, outputs, trees, leaves), model.trees)


FAMILIES = {
    "mlp": Family(
        (
            "model.depth",
            "model.init",
            "model.activation",
            "model.init_gain",
            "model.gated",
            "model.residual",
            "model.norm",
        ),
        "model.width",
        lambda model, inputs, outputs: _network(model, inputs, outputs, model.activation, model.depth or 1),
        check=check_start,
    ),
    "linear_stack": Family(
        ("model.depth", "model.init"),
        "model.width",
        lambda model, inputs, outputs: _network(model, inputs, outputs, "identity", model.depth or 1),
        check=check_start,
    ),
    "custom": Family(("model.depth", "model.factory", "model.factory_args"), "model.width", _custom),
    "construction": Family(
        (), None, _construction, fit_construction, seconds=lambda net, rows: 1e-8 * rows * net.params
    ),
    "linear": Family(
        ("model.weight_decay",),
        None,
        lambda model, inputs, outputs: _polynomial(model, inputs, outputs, least=1, most=1),
        fit_linear,
        _check_terms,
    ),
    "polynomial": Family(("model.weight_decay",), "model.degree", _polynomial, fit_polynomial, _check_terms),
    "piecewise_linear": _grid(PiecewiseLinear, "model.least_squares"),
    "spline": _grid(Spline),
    "random_features": Family(
        ("model.weight_decay",), "model.width", _random_features, fit_random_features, _check_terms
    ),
    "boosted_trees": Family(
        ("model.leaves", "model.shrinkage"),
        "model.trees",
        _trees,
        fit_trees,
        seconds=lambda design, rows: design.outputs * design.trees * (3e-4 + 3e-7 * min(rows, 10**5) * design.inputs),
    ),
}
