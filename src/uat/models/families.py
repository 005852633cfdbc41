"""Every choice of `model=`, and how settings or a parameter budget fix its size."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from uat.errors import InfeasibleError, choose
from uat.models.architecture import Architecture
from uat.models.init import SCHEMES
from uat.settings import MAX_PARAMS, ModelSettings

Design = Architecture
"""A model whose size is fixed but which is not yet fitted."""

DESIGNS = {design.kind: design for design in (Architecture,)}

D = TypeVar("D", bound=Design)


@dataclass(frozen=True)
class Family:
    keys: tuple[str, ...]
    """The settings that it reads, apart from its size."""
    size_key: str
    """The setting that `model.params` takes the place of."""
    design: Callable[[ModelSettings, int, int], Design]
    """From the settings and the numbers of inputs and outputs."""


def largest_within(budget: int, make: Callable[[int], D], smallest: int = 1) -> D:
    """The largest `make(size)` with at most `budget` parameters. The count must grow with the size."""
    least = make(smallest)
    if least.params > budget:
        raise InfeasibleError(f"model.params={budget} is too few: {least.label} has {least.params:,} parameters.")
    top = smallest + 1
    while make(top).params <= budget:
        top *= 2
    sizes = range(smallest, top)
    return make(sizes[bisect.bisect_right(sizes, budget, key=lambda size: make(size).params) - 1])


def _network(model: ModelSettings, inputs: int, outputs: int, activation: str) -> Architecture:
    choose("model.init", model.init, SCHEMES)

    def make(width: int | tuple[int, ...]) -> Architecture:
        return Architecture(inputs, outputs, width if isinstance(width, tuple) else (width,) * model.depth, activation)

    net = largest_within(model.params, make) if model.params else make(model.width)
    if net.params > MAX_PARAMS:
        raise InfeasibleError(f"{net.label} has {net.params:,} parameters; the limit is {MAX_PARAMS:,}.")
    return net


FAMILIES = {
    "mlp": Family(
        ("model.depth", "model.init", "model.activation"),
        "model.width",
        lambda model, inputs, outputs: _network(model, inputs, outputs, model.activation),
    ),
    "linear_stack": Family(
        ("model.depth", "model.init"),
        "model.width",
        lambda model, inputs, outputs: _network(model, inputs, outputs, "identity"),
    ),
}
