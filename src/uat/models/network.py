"""What the training loop needs to know of any network, without importing torch."""

import itertools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from uat.errors import UatError

if TYPE_CHECKING:
    from torch import Tensor, nn

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Network(ABC):
    kind: ClassVar[str]

    inputs: int
    outputs: int
    widths: tuple[int, ...]

    @property
    @abstractmethod
    def name(self) -> str:
        """What kind of network it is, apart from its size."""

    @property
    @abstractmethod
    def code(self) -> str | None:
        """The import path of the user's code that it needs."""

    @abstractmethod
    def build(self, init: str = "auto", seed: int = 0) -> "nn.Module":
        """A new module. It depends on the seed alone, and leaves torch's random stream as it was."""

    @property
    def plain(self) -> bool:
        """Whether it is nothing but linear layers and built-in activations, which is what the kernel runs."""
        return False

    @cached_property
    def _survey(self) -> tuple[Shapes, int, bool]:
        from uat.models.survey import survey

        return survey(self)

    @cached_property
    def shapes(self) -> Shapes:
        """The trained parameters, in the order in which a flat vector of weights holds them."""
        return self._survey[0]

    @cached_property
    def trained(self) -> int:
        """The length of that vector."""
        return sum(map(math.prod, self.shapes.values()))

    @property
    def params(self) -> int:
        """Frozen parameters count too."""
        return self.trained if self.plain else self._survey[1]

    @property
    def moody(self) -> bool:
        """Whether it acts differently in training, as dropout and batch normalisation do."""
        return not self.plain and self._survey[2]

    @cached_property
    def layer_sizes(self) -> list[int]:
        """How many of the weights each layer has."""
        layers = itertools.groupby(self.shapes.items(), lambda item: self._layer_of(item[0]))
        return [sum(math.prod(shape) for _, shape in mine) for _, mine in layers]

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

    def unpack(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Views of a flat vector, by parameter name."""
        views, start = {}, 0
        for name, shape in self.shapes.items():
            views[name] = weights[start : (start := start + math.prod(shape))].reshape(shape)
        return views

    def load(self, arrays: dict[str, "Tensor"]) -> "nn.Module":
        """A module with these parameters and buffers, in their precision."""
        module = self.build().to(arrays.get(next(iter(self.shapes)), next(iter(arrays.values()))).dtype)
        state = dict(module.named_parameters()) | dict(module.named_buffers())
        if {name: part.shape for name, part in state.items()} != {name: part.shape for name, part in arrays.items()}:
            raise UatError(f"The saved weights do not fit {self.label}. Has its code changed since it was trained?")
        for name, tensor in state.items():
            tensor.data.copy_(arrays[name])
        return module
