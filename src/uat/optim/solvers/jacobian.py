"""What a solver asks of an engine, and products with the Jacobian that it gets."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, override

import numpy as np

from uat.threads import blocks, for_each

type Batch = Any
"""Standardised rows, in whatever form the engine computes on."""

_LEAST_CURVATURE = 1e-100
_KERNEL_BLOCK = 128
"""Rows of the kernel that are worked out together, and so stay in cache."""


class LayerFactors(NamedTuple):
    """For each row, the derivatives of an output by a linear layer's matrix are the outer product of these."""

    inputs: np.ndarray  # (fan-in, rows)
    slopes: np.ndarray  # (fan-out, rows): the output's derivatives by the layer's results


class Differentiable(Protocol):
    """One network as a function of its flat weights."""

    def load_batch(self, rows: np.ndarray) -> Batch: ...

    def loss_and_gradient(self, weights: np.ndarray, batch: Batch) -> tuple[float, np.ndarray]: ...

    def predict(self, weights: np.ndarray, batch: Batch) -> np.ndarray:
        """(rows, outputs)"""

    def hidden_units(self, weights: np.ndarray, batch: Batch, units: np.ndarray) -> np.ndarray:
        """(rows, len(units)) outputs of hidden units, which are numbered through all layers."""

    def jacobian(self, weights: np.ndarray, batch: Batch, output: int) -> Any:
        """The (params, rows) derivatives of one output. It stays on the device, and is valid until the next call."""

    @property
    def has_layer_factors(self) -> bool: ...

    def layer_factors(self, weights: np.ndarray, batch: Batch, output: int) -> list[LayerFactors]:
        """For an MLP, from the first layer to the last."""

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

    def of_rows(self, rows: slice | np.ndarray, factor: float) -> Curvature:
        """That of some of the rows, each counted `factor` times."""
        diagonal = self.diagonal[:, rows] if isinstance(self.diagonal, np.ndarray) else self.diagonal
        return Curvature(diagonal * factor, None if self.coupling is None else self.coupling[:, rows] * factor**0.5)

    # It is L L', with L = diag(root) - coupling (coupling / root)', since the softmax's probabilities sum to 1.

    @cached_property
    def _root(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.diagonal, _LEAST_CURVATURE))

    def root_times(self, values: np.ndarray) -> np.ndarray:
        """L values"""
        if self.coupling is None:
            return self._root * values
        return self._root * values - self.coupling * (self.coupling / self._root * values).sum(axis=0)

    def root_transposed_times(self, values: np.ndarray) -> np.ndarray:
        """L' values, for (..., outputs, rows)"""
        if self.coupling is None:
            return self._root * values
        return self._root * values - self.coupling / self._root * (self.coupling * values).sum(axis=-2, keepdims=True)

    def as_residuals(self, slopes: np.ndarray) -> np.ndarray:
        """What L takes to these slopes."""
        return slopes / self._root


def _times_own_transpose(matrix: Any) -> Any:
    if not isinstance(matrix, np.ndarray):  # a tensor stays on its device
        return matrix @ matrix.T
    product = np.empty((len(matrix), len(matrix)), matrix.dtype)

    def fill(block: tuple[slice, slice]) -> None:
        rows, columns = block
        np.matmul(matrix[rows], matrix[columns].T, out=product[rows, columns])
        if rows != columns:
            product[columns, rows] = product[rows, columns].T

    for_each(fill, list(itertools.combinations_with_replacement(blocks(len(matrix)), 2)))
    return product


class Jacobian:
    """Products with the derivatives J of the predictions by the weights."""

    def __init__(
        self,
        model: Differentiable,
        weights: np.ndarray,
        batches: list[tuple[slice, Batch]],
        shape: tuple[int, int],
        only: slice | np.ndarray,
        is_held: bool,
    ) -> None:
        """`batches` cover the rows, `shape` is (outputs, rows), and `only` picks the weights to differentiate by.

        Unless it `is_held`, only one block of J exists at a time.
        """
        self._model, self._weights, self._batches = model, weights, batches
        self._shape, self._only, self._is_held = shape, only, is_held

    def weighted(self, curvature: Curvature) -> np.ndarray:
        """(L' J)', as a new (params, outputs x rows) array."""
        whole = np.empty((len(self._weights[self._only]), *self._shape))
        for (output, rows), block in self._blocks():
            whole[:, output, rows] = block if isinstance(block, np.ndarray) else self._model.to_host(block)
        return curvature.root_transposed_times(whole).reshape(len(whole), -1)

    def kernel(self, curvature: Curvature) -> np.ndarray:
        """L' J J' L. Only its upper half need be right."""
        return _times_own_transpose(self.weighted(curvature).T)

    def gram(self, curvature: Curvature) -> np.ndarray:
        """The Gauss-Newton matrix J' curvature J."""
        to_device, diagonal = self._model.to_device, curvature.diagonal
        total: Any = None
        coupled: Any = 0.0
        for (output, rows), block in self._blocks():
            scaled = block * to_device(np.sqrt(diagonal[output, rows])) if isinstance(diagonal, np.ndarray) else block
            if total is None:
                total = _times_own_transpose(scaled)
            else:
                total += _times_own_transpose(scaled)
            if curvature.coupling is not None:
                coupled = coupled + block * to_device(curvature.coupling[output, rows])
                if output == self._shape[0] - 1:
                    total -= _times_own_transpose(coupled)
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
        is_one_block = self._shape[0] == len(self._batches) == 1
        return iter(self._held) if self._is_held or is_one_block else self._compute()

    @cached_property
    def _held(self) -> list[tuple[tuple[int, slice], Any]]:
        if self._shape[0] == len(self._batches) == 1:
            return list(self._compute())
        return [(place, block * 1.0) for place, block in self._compute()]  # the engine reuses its array

    def _compute(self) -> Iterator[tuple[tuple[int, slice], Any]]:
        for rows, batch in self._batches:
            for output in range(self._shape[0]):
                yield (output, rows), self._model.jacobian(self._weights, batch, output)[self._only]


class LayerJacobian(Jacobian):
    """An MLP's, in factors. J J' is then the sum over layers of (A' A + 1) * (D' D), and J is never formed."""

    def __init__(self, model: Differentiable, weights: np.ndarray, batch: Batch, shape: tuple[int, int]) -> None:
        super().__init__(model, weights, [(slice(None), batch)], shape, slice(None), is_held=False)
        by_output = [model.layer_factors(weights, batch, output) for output in range(shape[0])]
        self._inputs = [layer.inputs for layer in by_output[0]]
        self._slopes = [np.stack([layer.slopes for layer in layers], axis=1) for layers in zip(*by_output, strict=True)]
        """(fan-out, outputs, rows) for each layer."""

    @override
    def kernel(self, curvature: Curvature) -> np.ndarray:
        outputs, rows = self._shape
        kernel = np.zeros((outputs * rows, outputs * rows))
        all_inputs = [np.tile(np.vstack([inputs, np.ones(rows)]), outputs) for inputs in self._inputs]
        all_slopes = [curvature.root_transposed_times(slopes).reshape(len(slopes), -1) for slopes in self._slopes]

        def fill(some: slice) -> None:
            for a, d in zip(all_inputs, all_slopes, strict=True):
                product = a[:, some].T @ a[:, some.start :]
                product *= d[:, some].T @ d[:, some.start :]
                kernel[some, some.start :] += product

        for_each(fill, blocks(len(kernel), _KERNEL_BLOCK))
        return kernel

    @override
    def vjp(self, values: np.ndarray) -> np.ndarray:
        parts = []
        for inputs, slopes in zip(self._inputs, self._slopes, strict=True):
            by_results = np.einsum("uor,or->ur", slopes, values)
            parts += [(by_results @ inputs.T).ravel(), by_results.sum(axis=1)]
        return np.concatenate(parts)

    @override
    def jvp(self, direction: np.ndarray) -> np.ndarray:
        change, start = np.zeros(self._shape), 0
        for inputs, slopes in zip(self._inputs, self._slopes, strict=True):
            bias_start = start + len(slopes) * len(inputs)
            matrix, bias = direction[start:bias_start].reshape(len(slopes), -1), direction[bias_start:][: len(slopes)]
            change += np.einsum("uor,ur->or", slopes, matrix @ inputs + bias[:, None])
            start = bias_start + len(slopes)
        return change
