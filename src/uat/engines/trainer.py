"""An engine at work on one pack."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from uat.engines.batches import BatchOrder
from uat.engines.pack import Pack
from uat.optim.solvers.jacobian import Batch, LayerFactors

_KEPT_VALUES = 2**20

type DeviceArray = Any
"""A NumPy array or a torch tensor, wherever the engine computes."""


class Trainer(ABC):
    """Holds a pack's arrays on its device, runs steps on them, and observes them.

    `active` lists the indices of the networks to work on.
    """

    weights: DeviceArray
    """(pack.size,); so are `gradients` and each array of `rule_state`."""
    gradients: DeviceArray
    rule_state: dict[str, DeviceArray]
    """What the pack's update rule keeps, by name."""
    gradients_at: int | None = None
    """The step whose `gradients` a logging point has worked out already, so that an engine may go on from them."""

    def __init__(self, pack: Pack) -> None:
        self.pack = pack
        self.batch_order = BatchOrder(pack)
        self._kept_batches: dict[tuple[int, bytes], Batch] = {}
        self._kept_values = 0

    @abstractmethod
    def run_steps(self, active: np.ndarray, start: int, coefficients: np.ndarray) -> None:
        """Take steps of the pack's update rule from step `start`. `coefficients` is (steps, networks, coefficients)."""

    @abstractmethod
    def losses(self, batch: Batch, active: np.ndarray, backward: bool = False, step: int | None = None) -> DeviceArray:
        """Each network's mean loss, NaN unless it is active. `backward` also fills `gradients`.

        With a `step`, modules are in training mode and draw that step's random numbers.
        """

    @abstractmethod
    def load_batch(self, rows: DeviceArray, counts: np.ndarray, reuse: Batch = None) -> Batch:
        """Gather and standardise rows from `Pack.select`. `reuse`, a batch with the same counts, is refilled."""

    @abstractmethod
    def predict(self, index: int, weights: np.ndarray, batch: Batch) -> np.ndarray:
        """(rows, outputs) of one network with the given weights, on its loader's rows of the batch."""

    def hidden_units(self, index: int, weights: np.ndarray, batch: Batch, units: np.ndarray) -> np.ndarray:
        """Likewise the (rows, len(units)) outputs of some of an MLP's units, which are numbered through all layers."""
        raise NotImplementedError

    @abstractmethod
    def to_device(self, array: np.ndarray) -> DeviceArray:
        """In the pack's dtype."""

    @abstractmethod
    def to_host(self, array: DeviceArray) -> np.ndarray:
        """A copy."""

    @abstractmethod
    def sum_of_squares(self, values: DeviceArray, per_layer: bool) -> DeviceArray:
        """Of an array like `weights`, in float64, for each network or for each of the pack's layers."""

    def warm_up(self) -> None:
        """Load or compile what steps need, so that this does not count as training time."""
        return

    def wait(self) -> None:
        """Until the device has done all that it was given."""
        return

    def fetch(self, arrays: Mapping[str, DeviceArray]) -> dict[str, np.ndarray]:
        """Vectors on the host in float64, all in one transfer."""
        return dict(arrays)

    def rows_to_device(self, rows: np.ndarray) -> DeviceArray:
        """So that loading a slice of them transfers nothing."""
        return rows

    @abstractmethod
    def buffers(self, index: int) -> dict[str, np.ndarray]:
        """A copy of a network's buffers and frozen parameters. Batch normalisation changes some as it trains."""

    @abstractmethod
    def set_buffers(self, index: int, arrays: Mapping[str, np.ndarray]) -> None: ...

    def get_weights(self, index: int) -> np.ndarray:
        return self.to_host(self.weights[self.pack.span(index)])

    def set_weights(self, index: int, weights: np.ndarray) -> None:
        self.weights[self.pack.span(index)] = self.to_device(weights)
        self.gradients_at = None

    def copy_weights(self, indices: list[int], into: DeviceArray) -> None:
        """Copy these networks' weights into an array like `weights`, with no transfer to the host."""
        for index in indices:
            into[self.pack.span(index)] = self.weights[self.pack.span(index)]

    def load_own_rows(self, loader: int, rows: np.ndarray) -> Batch:
        """Rows of one loader's data set. Its networks are scored on the same rows, so small batches are kept."""
        key, loaders = (loader, rows.tobytes()), range(len(self.pack.datasets))
        if (batch := self._kept_batches.get(key)) is None:
            batch = self.load_batch(*self.pack.select([rows if each == loader else rows[:0] for each in loaders]))
            size = len(loaders) * len(rows) * self.pack.shift.shape[1]
            if self._kept_values + size <= _KEPT_VALUES:
                self._kept_batches[key] = batch
                self._kept_values += size
        return batch

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        """Those of these steps. Each is valid until the next is asked for."""
        order, batch = self.batch_order, self._training_batch
        if order.is_full_batch:
            yield from [batch] * (stop - start)
        else:
            for rows in self.rows_to_device(order.rows(start, stop)):
                yield self.load_batch(rows, order.counts, batch)

    @cached_property
    def _training_batch(self) -> Batch:
        return self.load_batch(self.batch_order.rows(0, 1)[0], self.batch_order.counts)


class WithJacobians(Trainer):
    """A trainer that solvers can use."""

    @abstractmethod
    def jacobian(self, index: int, weights: np.ndarray, batch: Batch, output: int) -> DeviceArray:
        """The (params, rows) derivatives of one output. It is valid until the next call."""

    has_layer_factors = False
    """Whether its networks are plain MLPs, and it can give their Jacobians in factors."""

    def layer_factors(self, index: int, weights: np.ndarray, batch: Batch, output: int) -> list[LayerFactors]:
        raise NotImplementedError
