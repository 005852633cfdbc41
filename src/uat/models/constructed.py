"""Constructions as trials: as `model=construction`, and as the start of training."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import yaml

from uat.data.dataset import Source
from uat.data.sample import Sample
from uat.data.text import read_text
from uat.errors import InfeasibleError, UatError, choose
from uat.models import constructions
from uat.models.architecture import Architecture
from uat.models.classical.grids import PiecewiseLinear, fit_grid
from uat.models.design import Solution
from uat.models.init import initial_weights
from uat.models.layers import Layers, architecture_of, as_layers, flat, in_data_units, paired, standardised
from uat.process import as_typed
from uat.settings import ModelSettings, Settings


@dataclass(frozen=True)
class Recipe:
    inputs: int
    width: int | None
    """Units a layer, where the depth sets the size. None: one layer, whose width sets it."""
    build: Callable[[Architecture, Sample, Settings], Layers]
    """In the data's own units, with the depth of the architecture."""


def _interpolant(net: Architecture, sample: Sample, settings: Settings) -> Layers:
    grid = fit_grid(PiecewiseLinear(1, net.outputs, net.widths[0] + 1), sample, settings).arrays
    return in_data_units(
        constructions.interpolant(
            np.linspace(grid["box"][0, 0], grid["box"][1, 0], num=net.widths[0] + 1), grid["weights"]
        ),
        sample.scaling,
    )


RECIPES = {
    "interpolant": Recipe(1, None, _interpolant),
    "sawtooth": Recipe(1, 2, lambda net, *_: constructions.sawtooth(len(net.widths))),
    "square": Recipe(1, 3, lambda net, sample, _: constructions.square(len(net.widths), *sample.extent[:, 0])),
    "product": Recipe(2, 6, lambda net, sample, _: constructions.product(len(net.widths), sample.extent.T)),
}
_FOR_TARGET = {"sawtooth": "sawtooth", "square": "square", "parabola": "square", "product": "product"}


def construction_keys(settings: Settings) -> dict[str, object]:
    """The keys that choose a construction, with their defaults filled in."""
    model = settings.model
    if model.weights:
        return {"model.weights": _canonical(model.weights), "model.activation": model.activation}
    name = _FOR_TARGET.get(settings.target.name, "interpolant") if model.construction == "auto" else model.construction
    deep = choose("model.construction", name, RECIPES).width is not None
    usual = settings.target.folds if name == "sawtooth" else 4 if deep else 1
    keys: dict[str, object] = {"model.construction": name}
    if model.name != "construction":
        return keys | {"model.depth": model.depth or usual}
    if not deep:
        return keys | ({} if model.params else {"model.width": model.width})
    # Under a budget a sawtooth still stops at the target's folds, where it is exact.
    return keys | ({} if model.params and name != "sawtooth" else {"model.depth": model.depth or usual})


def _canonical(text: str) -> str:
    """Typed weights, or those in the file that the text names, as JSON. So they are part of a trial's identity."""
    try:
        typed = yaml.safe_load(text if text.lstrip().startswith("[") else read_text(as_typed(text)))
    except (OSError, yaml.YAMLError) as error:
        raise UatError(f"model.weights is neither a list of [weight, bias] pairs nor a file of them: {error}") from None
    return msgspec.json.encode([(weight.tolist(), bias.tolist()) for weight, bias in as_layers(typed)]).decode()


@functools.lru_cache(maxsize=8)
def _typed(weights: str) -> Layers:
    return as_layers(msgspec.json.decode(weights))


def shape_of(model: ModelSettings, inputs: int, outputs: int, size: int) -> Architecture:
    """The construction's architecture at a depth, or for an interpolant at a width."""
    if model.weights:
        net = architecture_of(_typed(model.weights), model.activation)
        if net.code:
            raise UatError("model.weights takes a built-in activation.")
        name, wanted = "model.weights", (net.inputs, net.outputs)
    else:
        recipe = RECIPES[model.construction]
        net = Architecture(inputs, outputs, (recipe.width,) * size if recipe.width else (size,), "relu")
        name, wanted = f"The {model.construction} construction", (recipe.inputs, 1 if recipe.width else outputs)
    if wanted != (inputs, outputs):
        raise InfeasibleError(
            f"{name} maps {wanted[0]} inputs to {wanted[1]} outputs; the target, {inputs} to {outputs}."
        )
    return net


def check_start(net: Architecture, settings: Settings, source: Source) -> None:
    """A network that starts from a construction must be as deep as it, and at least as wide."""
    model = settings.model
    if model.init != "construction":
        return
    deep = not model.weights and RECIPES[model.construction].width
    small = shape_of(model, net.inputs, net.outputs, len(net.widths) if deep else net.widths[0])
    fits = len(small.widths) == len(net.widths) and all(np.less_equal(small.widths, net.widths))
    if not fits or not net.plain or replace(net, widths=small.widths) != small or (net.unit.gated and net != small):
        raise InfeasibleError(f"{net.label} cannot start from the construction, which is {small.label}.")


def plain_weights(net: Architecture, sample: Sample, settings: Settings) -> np.ndarray:
    """A network's flat initial weights. Units beyond a construction's own are random, and feed nothing of it."""
    model = settings.model
    if "construction" not in (model.init, model.name):
        return initial_weights(net, model.init, settings.seed)
    built = _typed(model.weights) if model.weights else RECIPES[model.construction].build(net, sample, settings)
    layers = paired(list(net.unpack(initial_weights(net, "auto", settings.seed)).values()))
    for (weight, bias), (own_weight, own_bias) in zip(layers, standardised(built, sample.scaling), strict=True):
        rows, columns = own_weight.shape
        weight[:rows] = 0.0
        weight[:rows, :columns], bias[:rows] = own_weight, own_bias
    return flat(layers)


def fit_construction(net: Architecture, sample: Sample, settings: Settings) -> Solution:
    import torch

    from uat.models.modules import load_module

    arrays = net.unpack(plain_weights(net, sample, settings))
    module = load_module(net, arrays).requires_grad_(False)
    return Solution(net, arrays, lambda x: module(torch.from_numpy(x)).numpy())
