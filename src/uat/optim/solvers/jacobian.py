"""What a solver asks of an engine, and products with the Jacobian that it gets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

Batch = Any
"""Standardised rows, in whatever form the engine computes on."""


class Differentiable(Protocol):
    """One network as a function of its flat weights."""

    def stage(self, rows: np.ndarray) -> Batch: ...

    def loss_and_gradient(self, weights: np.ndarray, batch: Batch) -> tuple[float, np.ndarray]: ...

    def predict(self, weights: np.ndarray, batch: Batch) -> np.ndarray:
        """(rows, outputs)"""

    def hidden_units(self, weights: np.ndarray, batch: Batch, units: np.ndarray) -> np.ndarray:
        """(rows, len(units)) outputs of hidden units, which are numbered through all layers."""

    def jacobian(self, weights: np.ndarray, batch: Batch, output: int) -> Any:
        """The (params, rows) derivatives of one output. It stays on the device, and is valid until the next call."""

    def to_device(self, array: np.ndarray) -> Any: ...

    def to_host(self, array: Any) -> np.ndarray: ...


@dataclass(frozen=True)
class Curvature:
    """The loss's second derivatives by each row's predictions: diag(diagonal) - coupling coupling'."""

    diagonal: np.ndarray | float
    """(outputs, rows), or one number for all."""
    coupling: np.ndarray | None = None
    """(outputs, rows). Only the softmax couples a row's outputs."""

    def times(self, values: np.ndarray) -> np.ndarray:
        product = self.diagonal * values
        if self.coupling is None:
            return product
        return product - self.coupling * (self.coupling * values).sum(axis=0)


class Jacobian:
    """Products with the derivatives J of the predictions by the weights. Only one block of J exists at a time."""

    def __init__(
        self,
        model: Differentiable,
        weights: np.ndarray,
        batches: list[tuple[slice, Batch]],
        shape: tuple[int, int],
        only: slice | np.ndarray,
    ) -> None:
        """`batches` cover the rows, `shape` is (outputs, rows), and `only` picks the weights to differentiate by."""
        self._model, self._weights, self._batches = model, weights, batches
        self._shape, self._only = shape, only
        self._single_block = next(self._compute()) if shape[0] == len(batches) == 1 else None

    def gram(self, curvature: Curvature) -> np.ndarray:
        """The Gauss-Newton matrix J' curvature J."""
        to_device, diagonal = self._model.to_device, curvature.diagonal
        total: Any = None
        coupled: Any = 0.0
        for (output, rows), block in self._blocks():
            scaled = block * to_device(np.sqrt(diagonal[output, rows])) if isinstance(diagonal, np.ndarray) else block
            if total is None:
                total = scaled @ scaled.T
            else:
                total += scaled @ scaled.T
            if curvature.coupling is not None:
                coupled = coupled + block * to_device(curvature.coupling[output, rows])
                if output == self._shape[0] - 1:
                    total -= coupled @ coupled.T
                    coupled = 0.0
        factor = 1.0 if isinstance(diagonal, np.ndarray) else diagonal
        return np.multiply(self._model.to_host(total), factor, dtype=np.float64)

    def vjp(self, values: np.ndarray) -> np.ndarray:
        """J' values: (outputs, rows) -> (params,)"""
        products = (block @ self._model.to_device(values[place]) for place, block in self._blocks())
        return self._model.to_host(sum(products)).astype(np.float64, copy=False)

    def jvp(self, direction: np.ndarray) -> np.ndarray:
        """J direction: (params,) -> (outputs, rows)"""
        change, on_device = np.empty(self._shape), self._model.to_device(direction)
        for place, block in self._blocks():
            change[place] = self._model.to_host(on_device @ block)
        return change

    def _blocks(self) -> Iterator[tuple[tuple[int, slice], Any]]:
        return iter([self._single_block]) if self._single_block else self._compute()

    def _compute(self) -> Iterator[tuple[tuple[int, slice], Any]]:
        for rows, batch in self._batches:
            for output in range(self._shape[0]):
                yield (output, rows), self._model.jacobian(self._weights, batch, output)[self._only]
