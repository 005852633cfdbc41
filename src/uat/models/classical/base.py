"""What the classical methods have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from uat.data.dataset import Dataset, Scaling, Source, chunks
from uat.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor, nn

    from uat.models.families import Design

Array = Any
"""A NumPy array or a torch tensor."""


@dataclass(frozen=True)
class Formulaic(ABC):
    """A model that is a formula in some arrays. It is written once, for NumPy and torch alike."""

    kind: ClassVar[str]
    trained: ClassVar[tuple[str, ...]] = ("weights",)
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

    def load(self, arrays: dict[str, "Tensor"]) -> "nn.Module":
        from uat.models.classical.module import FormulaModule

        return FormulaModule(self, arrays)


def rows_at_a_time(values_per_row: int) -> int:
    return max(2**22 // values_per_row, 64)


@dataclass(frozen=True)
class Task:
    """What a method is fitted to."""

    settings: Settings
    source: Source
    dataset: Dataset
    scaling: Scaling

    @property
    def logistic(self) -> bool:
        return self.settings.train.loss == "logistic"

    def x(self, rows: np.ndarray) -> np.ndarray:
        return self.scaling.scale_x(self.dataset.x[rows])

    def y(self, rows: np.ndarray) -> np.ndarray:
        return self.scaling.scale_y(self.dataset.y[rows])

    def batches(self, values_per_row: int) -> list[np.ndarray]:
        return chunks(self.dataset.train, rows_at_a_time(values_per_row))

    @property
    def extent(self) -> np.ndarray:
        """(2, inputs): the lower and upper ends of the domain, or of a table's training rows."""
        return np.array(self.source.box).T if self.source.box else self.dataset.extent

    def box(self) -> np.ndarray:
        """The same, standardised, and never of zero length."""
        low, high = self.scaling.scale_x(self.extent)
        return np.array([low, np.where(high > low, high, low + 1)])


@dataclass(frozen=True)
class Fit:
    design: "Design"
    arrays: dict[str, np.ndarray]
    predict: Any
    """Standardised (rows, inputs) -> (rows, outputs), in NumPy."""
    results: dict[str, float | int] = field(default_factory=dict)


def formula_fit(design: Formulaic, arrays: dict[str, np.ndarray], **results: float) -> Fit:
    def predict(x: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [design.evaluate(np, arrays, part) for part in chunks(x, rows_at_a_time(design.values_per_row))]
        )

    return Fit(design, arrays, predict, results)
