"""Every choice of `model=`, and how settings or a parameter budget fix its size."""

import bisect
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from uat.data.dataset import Source, value_names
from uat.data.sample import Sample
from uat.errors import InfeasibleError, UatError, choose
from uat.losses import find_loss
from uat.models.architecture import Architecture, Fourier, Siren
from uat.models.classical.boosting import BOOSTED_LOSSES
from uat.models.classical.grids import Grid, PiecewiseLinear, Spline, check_grid, fit_grid, grid_bytes
from uat.models.classical.polynomial import Polynomial, fit_linear, fit_polynomial
from uat.models.classical.random_features import fit_random_features
from uat.models.classical.regression import REGRESSION_LOSSES, check_features, count_text
from uat.models.classical.trees import Trees, fit_trees, trees_bytes
from uat.models.constructed import RECIPES, check_start, fit_construction, shape_of
from uat.models.design import Design, Solution
from uat.models.init import SCHEMES
from uat.models.kan.design import Kan
from uat.models.network import Custom, Network
from uat.records.record import Record
from uat.settings import MAX_DEGREE, MAX_DEPTH, MAX_GRID, MAX_PARAMS, POINTWISE_GOALS, ModelSettings, Settings
from uat.usercode import is_import_path

_DESIGNS: dict[str, Any] = {
    kind.kind: kind for kind in (Architecture, Siren, Fourier, Kan, Custom, Polynomial, PiecewiseLinear, Spline, Trees)
}


@dataclass(frozen=True)
class Family:
    keys: tuple[str, ...]
    """The settings that it reads, apart from its size."""
    size_key: str | None
    """The setting that `model.params` usually takes the place of."""
    design: Callable[[ModelSettings, int, int], Design]
    """From the settings and the numbers of inputs and outputs."""
    solve: Callable[[Any, Sample, Settings], Solution] | None = None
    """Fits it in one go. None for networks, which an optimiser trains. The last three fields go with this."""
    check: Callable[[Any, Settings, Source], None] = lambda design, settings, source: None
    """Refuses a design that is too large to fit."""
    has_sizes: bool = True
    """If not, a budget only says whether it fits."""
    losses: tuple[str, ...] = REGRESSION_LOSSES
    seconds: Callable[[Any, int], float] = lambda design, rows: rows * design.params * (design.params + 200) / 2e10
    """A rough time on so many rows."""
    bytes: Callable[[Any, Settings, Source], float] = lambda design, settings, source: 200.0 * design.params
    """Its memory, without the data."""


def design_of(record: Record) -> Design:
    return msgspec.convert(record.design, choose("kind of model", record.design.get("kind", ""), _DESIGNS))


def size_key_of(model_name: str, width: object) -> str | None:
    """The setting that `model.params` takes the place of."""
    is_structure_given = model_name == "kan" and isinstance(width, tuple | list)
    return "model.grid" if is_structure_given else FAMILIES[model_name].size_key


def size_model(model: ModelSettings, source: Source) -> Design:
    if model.width == () and model.name != "kan":
        raise InfeasibleError("model.width=[] leaves no hidden layer, which only model=kan can do without.")
    design = FAMILIES[model.name].design(model, len(value_names(source.inputs)), len(value_names(source.outputs)))
    _check_size(design.params, design)
    return design


def _check_size(params: int, design: Design) -> None:
    if params > MAX_PARAMS:
        size = f"{count_text(params)} parameters for {design.inputs} inputs"
        raise InfeasibleError(f"{design.label} has {size}; the limit is {MAX_PARAMS:,}.")


def _sized[D: Design](
    budget: int | None, make: Callable[[Any], D], size: Any, least: int = 1, most: int = MAX_PARAMS
) -> D:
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


def _with_module_info[N: Network](net: N) -> N:
    if not net.code:
        return net
    from uat.models.module_info import with_module_info  # it loads torch

    return with_module_info(net)


def _sized_network[N: Network](
    model: ModelSettings, depth: int, make: Callable[[tuple[int, ...]], N], most: int = MAX_PARAMS
) -> N:
    """`make(widths)`. A budget sets the width, or under `model.aspect` the depth and with it the width."""
    if aspect := model.aspect:
        return _sized(model.params, lambda depth: make((max(1, round(aspect * depth)),) * depth), depth, most=MAX_DEPTH)
    if isinstance(model.width, tuple) and not model.params:
        return make(model.width)
    return _sized(model.params, lambda width: make((width,) * depth), model.width, most=most)


def _network(model: ModelSettings, inputs: int, outputs: int, activation: str, depth: int) -> Architecture:
    choose("model.init", model.init, dict.fromkeys([*SCHEMES, "construction"]))

    def make(widths: tuple[int, ...]) -> Architecture:
        net = Architecture(
            inputs,
            outputs,
            widths,
            activation,
            gated=model.gated,
            residual=model.residual,
            norm=model.norm,
            init_gain=model.init_gain,
            activation_args=model.activation_args or "{}",
        )
        # Until its module is built it counts its built-in layers, so one that is too large anyway is never built.
        return net if net.params > (model.params or MAX_PARAMS) else _with_module_info(net)

    return _sized_network(model, depth, make)


def _custom(model: ModelSettings, inputs: int, outputs: int) -> Custom:
    if not model.factory:
        raise UatError("model=custom needs model.factory, the import path of a function that returns an nn.Module.")
    if isinstance(model.width, tuple):
        raise InfeasibleError("A factory takes one width, but model.width is a list.")
    factory, arguments = model.factory, model.factory_args or "{}"

    def make(widths: tuple[int, ...]) -> Custom:
        return _with_module_info(Custom(inputs, outputs, widths, factory, arguments))

    return _sized_network(model, model.depth or 1, make, most=model.params or 1)


def _kan(model: ModelSettings, inputs: int, outputs: int) -> Kan:
    """A budget sets the grid for a list of widths. Otherwise it sets the width, and coarsens only if it must."""

    def make(widths: tuple[int, ...], grid: int) -> Kan:
        return Kan(inputs, outputs, widths, grid, model.spline_degree)

    if isinstance(model.width, tuple):
        return _sized(model.params, functools.partial(make, model.width), model.grid, most=MAX_GRID)
    depth = model.depth or 1
    grid = _sized(model.params, functools.partial(make, (1,) * depth), model.grid, most=model.grid).grid
    return _sized_network(model, depth, lambda widths: make(widths, grid))


def _siren(model: ModelSettings, inputs: int, outputs: int) -> Siren:
    return _sized_network(model, model.depth or 1, lambda widths: Siren(inputs, outputs, widths, "sin"))


def _fourier(model: ModelSettings, inputs: int, outputs: int) -> Fourier:
    if is_import_path(model.activation):
        raise InfeasibleError(f"model=fourier takes only a built-in activation, not {model.activation}.")
    return _sized_network(model, model.depth or 1, lambda widths: Fourier(inputs, outputs, widths, model.activation))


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


def _terms(design: Polynomial | Architecture) -> int:
    return design.terms if isinstance(design, Polynomial) else design.widths[0] + 1


def _check_terms(design: Polynomial | Architecture, settings: Settings, source: Source) -> None:
    label = f"{settings.model.name} ({design.label}) in {design.inputs} inputs"
    check_features(label, _terms(design), source.sizes(settings.data)[0], find_loss(settings.train.loss).classifies)


def _terms_bytes(design: Polynomial | Architecture, settings: Settings, source: Source) -> float:
    """A few square matrices, and for classes all the features at once."""
    rows = source.sizes(settings.data)[0] if find_loss(settings.train.loss).classifies else 0
    return 8.0 * _terms(design) * (8 * _terms(design) + 2 * rows) + 160.0 * design.params


def _regression(
    size_key: str | None, design: Callable[..., Design], solve: Callable[..., Solution], *more_keys: str
) -> Family:
    """A sum of fixed features."""
    keys = ("model.weight_decay", *more_keys)
    return Family(keys, size_key, design, solve, _check_terms, has_sizes=bool(size_key), bytes=_terms_bytes)


def _grid(kind: type[Grid], *keys: str) -> Family:
    return Family(
        ("model.weight_decay", *POINTWISE_GOALS, *keys),
        "model.knots",
        lambda model, inputs, outputs: _sized(model.params, lambda knots: kind(inputs, outputs, knots), model.knots, 2),
        fit_grid,
        check_grid,
        seconds=lambda design, rows: 1e-7 * rows * design.values_per_row + 1e-5 * design.params,
        bytes=grid_bytes,
    )


def _trees(model: ModelSettings, inputs: int, outputs: int) -> Trees:
    """A budget too small for one full tree gives one with fewer leaves."""
    leaves = _sized(
        model.params, lambda leaves: Trees(inputs, outputs, 1, leaves), model.leaves, 2, model.leaves
    ).leaves
    return _sized(model.params, lambda trees: Trees(inputs, outputs, trees, leaves), model.trees)


_NETWORK_KEYS = ("model.depth", "model.aspect", "model.start")
_LAYER_KEYS = ("model.activation", "model.init_gain", "model.gated", "model.residual", "model.norm")

FAMILIES = {
    "mlp": Family(
        (*_NETWORK_KEYS, "model.init", *_LAYER_KEYS),
        "model.width",
        lambda model, inputs, outputs: _network(model, inputs, outputs, model.activation, model.depth or 1),
        check=check_start,
    ),
    "linear_stack": Family(
        (*_NETWORK_KEYS, "model.init"),
        "model.width",
        lambda model, inputs, outputs: _network(model, inputs, outputs, "identity", model.depth or 1),
        check=check_start,
    ),
    "kan": Family((*_NETWORK_KEYS, "model.grid", "model.spline_degree"), "model.width", _kan),
    "siren": Family((*_NETWORK_KEYS, "model.frequency"), "model.width", _siren),
    "fourier": Family((*_NETWORK_KEYS, "model.frequency", "model.activation"), "model.width", _fourier),
    "custom": Family((*_NETWORK_KEYS, "model.factory", "model.factory_args"), "model.width", _custom),
    "construction": Family(
        (), None, _construction, fit_construction, seconds=lambda net, rows: 1e-8 * rows * net.params
    ),
    "linear": _regression(None, functools.partial(_polynomial, least=1, most=1), fit_linear, *POINTWISE_GOALS),
    "polynomial": _regression("model.degree", _polynomial, fit_polynomial, *POINTWISE_GOALS),
    "piecewise_linear": _grid(PiecewiseLinear, "model.least_squares"),
    "spline": _grid(Spline),
    "random_features": _regression("model.width", _random_features, fit_random_features),
    "boosted_trees": Family(
        ("model.leaves", "model.shrinkage"),
        "model.trees",
        _trees,
        fit_trees,
        losses=BOOSTED_LOSSES,
        bytes=trees_bytes,
        seconds=lambda design, rows: (
            design.outputs * design.trees * (1e-4 * design.leaves + 5e-8 * min(rows, 10**5) * design.inputs)
        ),
    ),
}
