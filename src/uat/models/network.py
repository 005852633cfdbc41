"""What training needs to know of any network, without importing torch."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, override

import numpy as np

from uat.ops import Array

type Shapes = dict[str, tuple[int, ...]]
PROBE_ROWS = 7


def probe_rows(inputs: int) -> np.ndarray:
    """Standardised inputs. A trial saves its outputs for them, and loading it notices a change in the user's code."""
    return np.sin(np.arange(1.0, 1 + PROBE_ROWS * inputs) ** 2).reshape(-1, inputs)


@dataclass(frozen=True)
class ModuleInfo:
    """What only building a module can tell. `module_info.with_module_info` finds it out."""

    shapes: Shapes
    """The trained parameters, in the order in which a flat vector of weights holds them."""
    params: int
    """Frozen parameters count too."""
    stochastic: bool = False
    """Whether it acts differently in training, as dropout and batch normalisation do."""
    hidden_randomness: bool = False
    """Whether it draws random values that are neither parameters nor buffers."""


@dataclass(frozen=True)
class Network(ABC):
    kind: ClassVar[str]
    is_standardised: ClassVar[bool] = True
    """Whether it works on standardised values, so that its weights should be of order 1."""

    inputs: int
    outputs: int
    widths: tuple[int, ...]
    module_info: ModuleInfo | None = field(default=None, kw_only=True, compare=False, repr=False)
    """Needed if it has the user's code."""
    seed: int = field(default=0, kw_only=True)
    """The seed that its module is built with. It matters only with hidden randomness, which weights do not hold."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What kind of network it is, apart from its size."""

    @property
    @abstractmethod
    def code(self) -> str | None:
        """The import path of the user's code that it needs."""

    @property
    def plain(self) -> bool:
        """Whether it is nothing but linear layers and built-in activations."""
        return False

    @cached_property
    def shapes(self) -> Shapes:
        """The trained parameters, in the order in which a flat vector of weights holds them."""
        assert self.module_info
        return self.module_info.shapes

    @cached_property
    def trainable_params(self) -> int:
        """The length of that vector."""
        return sum(map(math.prod, self.shapes.values()))

    @property
    def params(self) -> int:
        return self.module_info.params if self.module_info else self.trainable_params

    @property
    def stochastic(self) -> bool:
        return bool(self.module_info and self.module_info.stochastic)

    @property
    def changes_buffers(self) -> bool:
        """Whether training changes more than its weights."""
        return self.stochastic

    @property
    def values_per_row(self) -> int:
        """About how many activations it holds for each row."""
        return self.inputs + sum(self.widths)

    @cached_property
    def layer_sizes(self) -> list[int]:
        """How many of the weights each layer has."""
        layers = itertools.groupby(self.shapes, self._layer_of)
        return [sum(math.prod(self.shapes[name]) for name in names) for _, names in layers]

    @property
    def weight_matrices(self) -> int:
        return sum(len(shape) > 1 for shape in self.shapes.values())

    def users_name(self, parameter: str) -> str:
        return parameter

    def _layer_of(self, parameter: str) -> str:
        return parameter.rpartition(".")[0]

    @property
    def label(self) -> str:
        if len(set(self.widths)) == 1:
            return f"{self.name}-{self.widths[0]}x{len(self.widths)}"
        return f"{self.name}-{'_'.join(map(str, self.widths))}"

    @property
    def columns(self) -> dict[str, int | str]:
        """Its cells in results.csv."""
        width = self.widths[0] if len(set(self.widths)) == 1 else str(list(self.widths)).replace(" ", "")
        return {"depth": len(self.widths), "width": width}

    def unpack(self, weights: Array) -> dict[str, Array]:
        """Views of a flat array or tensor, by parameter name."""
        views, start = {}, 0
        for name, shape in self.shapes.items():
            stop = start + math.prod(shape)
            views[name] = weights[start:stop].reshape(shape)
            start = stop
        return views


@dataclass(frozen=True)
class Custom(Network):
    """`model=custom`: any torch module, from the user's own function."""

    kind: ClassVar[str] = "custom"

    factory: str
    factory_args: str = "{}"
    """As JSON."""

    @property
    def name(self) -> str:
        return self.factory.rpartition(".")[2]

    @property
    def code(self) -> str:
        return self.factory


@dataclass(frozen=True)
class Given(Network):
    """A module that the caller has built, for `uat.fit` and `uat.minimize`. It is never recorded."""

    kind: ClassVar[str] = "given"
    is_standardised: ClassVar[bool] = False

    build: Callable[[], Any]
    couples_rows: bool = False
    """Whether it works out all rows whenever it is asked for any."""
    dtype: str | None = None
    """What it computes in, if that is not what it is trained in."""
    names: tuple[str, ...] = ()
    """What the caller's module calls each of its parameters."""

    @override
    def users_name(self, parameter: str) -> str:
        return dict(zip(self.shapes, self.names, strict=False)).get(parameter, parameter)

    @property
    def name(self) -> str:
        return "module"

    @property
    def label(self) -> str:
        return "The module"

    @property
    def code(self) -> None:
        return None

    @property
    def values_per_row(self) -> int:
        return 1 if self.couples_rows else self.inputs + round(4 * math.sqrt(self.params))
