"""A design is a model whose size is fixed: all that is needed to build it, apart from its weights."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from uat.data.dataset import chunks
from uat.models.network import Network
from uat.ops import Array


@dataclass(frozen=True)
class ClassicalModel(ABC):
    """A model that is a formula in some arrays. It is written once, for NumPy and torch alike."""

    kind: ClassVar[str]
    parameter_names: ClassVar[tuple[str, ...]] = ("weights",)
    """The arrays that are its parameters."""

    inputs: int
    outputs: int

    @property
    @abstractmethod
    def params(self) -> int: ...

    @property
    @abstractmethod
    def label(self) -> str: ...

    @property
    @abstractmethod
    def columns(self) -> dict[str, int | str]:
        """Its cells in results.csv."""

    @abstractmethod
    def evaluate(self, xp: Any, arrays: dict[str, Array], x: Array) -> Array:
        """(rows, inputs) -> (rows, outputs), both standardised. `xp` is the module `numpy` or `torch`."""

    @property
    def values_per_row(self) -> int:
        """About how many numbers `evaluate` holds for each row."""
        return self.params


def rows_at_a_time(values_per_row: int) -> int:
    return max(2**22 // values_per_row, 64)


type Design = Network | ClassicalModel


def as_fields(design: Design) -> dict[str, Any]:
    """What a record keeps of it."""
    names = (each.name for each in dataclasses.fields(design) if each.compare)
    return {"kind": design.kind, **{name: getattr(design, name) for name in names}}


@dataclass(frozen=True)
class Solution:
    """What a method that needs no optimiser returns."""

    design: Design
    arrays: dict[str, np.ndarray]
    predict: Callable[[np.ndarray], np.ndarray]
    """Standardised (rows, inputs) -> raw (rows, outputs)."""
    results: dict[str, float | int] = field(default_factory=dict)

    @classmethod
    def of(cls, design: ClassicalModel, arrays: dict[str, np.ndarray], **results: float) -> Solution:
        def predict(x: np.ndarray) -> np.ndarray:
            parts = chunks(x, rows_at_a_time(design.values_per_row))
            return np.concatenate([design.evaluate(np, arrays, part) for part in parts])

        return cls(design, arrays, predict, results)
