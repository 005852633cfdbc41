"""One network's training objective, as the solvers see it."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.special

from uat.data.dataset import CHUNK, chunks, thinned
from uat.models.architecture import Architecture
from uat.training.backend import Backend, Points

_JACOBIAN_VALUES = 2**23
"""The Jacobian is formed for so few rows at a time that it has about this many entries."""


class Problem:
    """Minimise (loss + decay |w|^2 / 2) exp(prior |w|^2), in float64 vectors.

    The last factor is 1 unless `prior` is set. It acts as a weight decay in proportion to the loss, so it
    keeps a fit smooth and yet puts no floor under its error.
    """

    def __init__(self, backend: Backend, index: int, points: Points) -> None:
        self._backend, self._index, self._points = backend, index, points
        self._live, self._span = np.array([index]), backend.pack.span(index)
        self.member, self._logistic = backend.pack.members[index], backend.pack.logistic
        self.decay, self.prior = self.member.settings.optim.weight_decay, 0.0
        self.terms = len(self.member.dataset.train) * self.member.net.outputs
        self.floor = float(4 * np.finfo(backend.pack.dtype).eps) ** 2
        """A loss below this is rounding error."""

    def value_and_gradient(self, w: np.ndarray) -> tuple[float, np.ndarray]:
        backend = self._backend
        backend.set_weights(self._index, w)
        loss = float(backend.losses(self._points, self._live, differentiate=True)[self._index])
        gradient = backend.read(backend.gradients[self._span]).astype(np.float64, copy=False)
        if not (self.decay or self.prior):
            return loss, gradient
        value, factor, decay = self.penalise(loss, w)
        return value, (gradient + decay * w) * factor

    def penalise(self, loss: float, w: np.ndarray) -> tuple[float, float, float]:
        """The objective, its last factor, and the plain weight decay with the same gradient direction here."""
        size = float(w @ w)
        decayed, factor = loss + self.decay * size / 2, math.exp(min(self.prior * size, 700.0))
        return decayed * factor, factor, self.decay + 2 * self.prior * decayed

    def predict(self, w: np.ndarray) -> np.ndarray:
        """(outputs, rows)"""
        return self._backend.predict(self._index, w, self._points).T

    def loss(self, z: np.ndarray) -> float:
        if self._logistic:
            return float(np.logaddexp(0, z * (1 - 2 * self._y)).sum()) / self.terms
        errors = (z - self._y).ravel()
        return float(errors @ errors) / self.terms

    def derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """The loss's first and second derivative by each prediction."""
        if self._logistic:
            p = scipy.special.expit(z)
            return (p - self._y) / self.terms, p * (1 - p) / self.terms
        return (z - self._y) * (2 / self.terms), 2 / self.terms

    def linearise(self, w: np.ndarray, only: slice | np.ndarray = slice(None)) -> "Jacobian":
        """The Jacobian by all the weights, or by `only` some."""
        return Jacobian(self._backend, self._index, w, self._chunks, only)

    @cached_property
    def linear(self) -> np.ndarray:
        """The indices of a set of weights in which the loss is quadratic. Under the logistic loss there are none."""
        net, mask = self.member.net, np.zeros(self.member.net.trained, bool)
        if isinstance(net, Architecture) and not self._logistic:
            parts, last = net.unpack(mask), f"hidden.{len(net.widths) - 1}.linear"
            parts["output.bias"][:] = True
            if net.unit.gated and net.outputs == 1:  # the partners are then the larger such set
                parts[f"{last}.weight"][net.widths[-1] :] = parts[f"{last}.bias"][net.widths[-1] :] = True
            else:
                parts["output.weight"][:] = True
        return np.flatnonzero(mask)

    def inspect(self, w: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """On a sample of the rows: the inputs and each hidden layer's outputs, and how badly each row is fitted."""
        sample = thinned(np.arange(len(self.member.dataset.train)))
        rows = self.member.dataset.train[sample]
        points, ends = self._backend.stage_for(self._index, rows), np.cumsum(self.member.net.widths)
        units = np.split(self._backend.units(self._index, w, points, np.arange(ends[-1])), ends[:-1], axis=1)
        misfit = np.square(self.derivatives(self.predict(w))[0][:, sample]).sum(axis=0)
        return [self.member.scaling.scale_x(self.member.dataset.x[rows]), *units], misfit

    @cached_property
    def _y(self) -> np.ndarray:
        return np.ascontiguousarray(self.member.scaling.scale_y(self.member.dataset.y[self.member.dataset.train]).T)

    @cached_property
    def _chunks(self) -> list[tuple[slice, Points]]:
        size = min(max(_JACOBIAN_VALUES // self.member.net.trained, 256), CHUNK)
        return [
            (slice(number * size, (number + 1) * size), self._backend.stage_for(self._index, rows))
            for number, rows in enumerate(chunks(self.member.dataset.train, size))
        ]


class Jacobian:
    """Products with the derivatives J of the predictions by the weights. Only one block of J exists at a time."""

    def __init__(
        self, backend: Backend, index: int, w: np.ndarray, parts: list[tuple[slice, Points]], only: Any
    ) -> None:
        self._backend, self._index, self._w, self._weights = backend, index, w, only
        member = backend.pack.members[index]
        self._shape = member.net.outputs, len(member.dataset.train)
        self._parts = [(output, rows, points) for rows, points in parts for output in range(member.net.outputs)]
        self._only = next(self._compute()) if len(self._parts) == 1 else None

    def gram(self, weights: np.ndarray | float) -> np.ndarray:
        """J' diag(weights) J, for a weight for each prediction or one for all."""
        total: Any = None
        for place, block in self._blocks():
            if isinstance(weights, np.ndarray):
                block = block * self._backend.place(np.sqrt(weights[place]))
            if total is None:
                total = block @ block.T
            else:
                total += block @ block.T
        return np.multiply(
            self._backend.read(total), 1.0 if isinstance(weights, np.ndarray) else weights, dtype=np.float64
        )

    def pull(self, values: np.ndarray) -> np.ndarray:
        """J' values: (outputs, rows) -> (params,)"""
        products = (block @ self._backend.place(values[place]) for place, block in self._blocks())
        return self._backend.read(sum(products)).astype(np.float64, copy=False)

    def push(self, direction: np.ndarray) -> np.ndarray:
        """J direction: (params,) -> (outputs, rows)"""
        change, placed = np.empty(self._shape), self._backend.place(direction)
        for place, block in self._blocks():
            change[place] = self._backend.read(placed @ block)
        return change

    def _blocks(self) -> Iterator[tuple[tuple[int, slice], Any]]:
        return iter([self._only]) if self._only else self._compute()

    def _compute(self) -> Iterator[tuple[tuple[int, slice], Any]]:
        for output, rows, points in self._parts:
            yield (output, rows), self._backend.jacobian(self._index, self._w, points, output)[self._weights]
