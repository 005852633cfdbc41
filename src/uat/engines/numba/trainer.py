"""Training a pack with the kernel."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, override

import numpy as np
from numba.core.ccallback import CFunc

from uat.engines.numba import entries
from uat.engines.numba.kernel import Kernel, Tiles, aligned
from uat.engines.numba.layout import FORWARD
from uat.engines.numba.products import STRIDE, TILE
from uat.engines.pack import ALIGN, Pack
from uat.engines.trainer import WithJacobians


class Described(NamedTuple):
    """A network, as the passes of its kind want it."""

    passes: list[CFunc]
    sizes: Sequence[int]
    fields: list[int]
    """Those of its own kind."""
    rows: int
    """Of scratch space."""
    predictions: int
    """The first row that has them."""
    buffers: list[float]

    @property
    def layout_tail(self) -> list[int]:
        """Its layout from `FORWARD` on."""
        addresses = (each.address for each in self.passes)
        return [*addresses, self.predictions, len(self.sizes) - 1, *self.sizes, *self.fields]


class KernelTrainer(WithJacobians):
    """What all kinds of network share."""

    def __init__(self, pack: Pack, described: Sequence[Described]) -> None:
        super().__init__(pack)
        self._described = described
        self._first_buffers = list(itertools.accumulate((len(each.buffers) for each in described), initial=0))
        tails = [each.layout_tail for each in described]
        layouts = np.zeros((len(pack), FORWARD + max(map(len, tails))), np.int64)
        for index, (net, tail) in enumerate(zip(pack.nets, tails, strict=True)):
            fields = pack.starts[index], net.trainable_params, pack.loader_of[index], self._first_buffers[index]
            layouts[index, : FORWARD + len(tail)] = *fields, *tail
        buffers = np.array([value for each in described for value in each.buffers], pack.dtype)
        rows = pack.nets[0].outputs + max(each.rows for each in described)
        self._kernel = Kernel(pack, layouts, buffers, STRIDE * rows)
        self._jacobian = np.empty((0, 0))

        state_names = pack.rule.state if pack.rule else ()
        self._state = aligned((1 + len(state_names), pack.size), pack.dtype)
        self.weights = self._state[0]
        self.weights[:] = pack.initial_weights()
        self.rule_state = dict(zip(state_names, self._state[1:], strict=True))
        self.gradients = aligned((pack.size,), pack.dtype)
        for index in range(len(pack)):
            self.set_buffers(index, pack.initial_buffers(index))

    def _own_buffers(self, index: int) -> np.ndarray:
        return self._kernel.buffers[self._first_buffers[index] : self._first_buffers[index + 1]]

    def _buffer_views(self, index: int) -> dict[str, np.ndarray]:
        """Where the kernel reads a network's buffers."""
        return {}

    def buffers(self, index: int) -> dict[str, np.ndarray]:
        return {name: view.copy() for name, view in self._buffer_views(index).items()}

    def set_buffers(self, index: int, arrays: Mapping[str, np.ndarray]) -> None:
        views = self._buffer_views(index)
        for name, array in arrays.items():
            views[name][:] = array

    def predict(self, index: int, weights: np.ndarray, batch: Tiles) -> np.ndarray:
        rows = self._described[index].predictions + np.arange(self.pack.nets[index].outputs)
        return self._read_scratch(index, weights, batch, rows)

    def run_steps(self, active: np.ndarray, start: int, coefficients: np.ndarray) -> None:
        assert self.pack.rule
        kernel, rule, no_losses = self._kernel, entries.UPDATES[self.pack.rule], np.empty(0)
        threads = kernel.threads_for(int(self.batch_order.counts.max()))
        batches = self.batches(start, start + len(coefficients))
        for step, (batch, of_this_step) in enumerate(zip(batches, self.to_device(coefficients), strict=True), start):
            if step != self.gradients_at:
                kernel.evaluate(active, self.weights, batch, no_losses, self.gradients, threads)
            kernel.update(rule, active, threads, self._state, self.gradients, of_this_step)

    @override
    def warm_up(self) -> None:
        no_networks = np.arange(0)
        self.losses(next(self.batches(0, 1)), np.arange(1))
        if self.pack.rule and self.pack.settings.train.steps:
            self.run_steps(no_networks, 0, np.zeros((1, len(self.pack), len(self.pack.rule.coefficient_names))))

    def losses(self, batch: Tiles, active: np.ndarray, backward: bool = False, step: int | None = None) -> np.ndarray:
        losses = np.full(len(self.pack), np.nan)
        gradients = self.gradients if backward else self.gradients[:0]
        threads = self._kernel.threads_for(batch[0].shape[1] * TILE)
        self._kernel.evaluate(active, self.weights, batch, losses, gradients, threads)
        return losses

    def load_batch(self, rows: np.ndarray, counts: np.ndarray, reuse: Tiles | None = None) -> Tiles:
        pack = self.pack
        if reuse is None:
            shape = len(counts), math.ceil(rows.shape[1] / TILE), pack.shift.shape[1], STRIDE
            reuse = aligned(shape, pack.dtype), counts
        entries.load_batch(*reuse, pack.x, pack.y, np.ascontiguousarray(rows), pack.shift, pack.scale)
        return reuse

    def jacobian(self, index: int, weights: np.ndarray, batch: Tiles, output: int) -> np.ndarray:
        count = batch[1][self.pack.loader_of[index]]
        shape = len(weights), math.ceil(count / ALIGN) * ALIGN + STRIDE - TILE
        if len(self._jacobian) != shape[0] or self._jacobian.shape[1] < shape[1]:
            self._jacobian = aligned(shape, self.pack.dtype)
        entries.jacobian(*self._on_one(index, weights, batch), output, self._jacobian)
        return self._jacobian[:, :count]

    def to_device(self, array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(array, self.pack.dtype)

    def to_host(self, array: np.ndarray) -> np.ndarray:
        return array.copy()

    def sum_of_squares(self, values: np.ndarray, per_layer: bool) -> np.ndarray:
        starts = self.pack.layer_starts if per_layer else self.pack.starts
        return np.add.reduceat(np.square(values, dtype=np.float64), starts)

    def _read_scratch(
        self, index: int, weights: np.ndarray, batch: Tiles, rows: np.ndarray, output: int = entries.FORWARD_ONLY
    ) -> np.ndarray:
        out = np.empty((len(rows), batch[1][self.pack.loader_of[index]]))
        entries.read_rows(*self._on_one(index, weights, batch), output, rows, out)
        return out.T

    def _on_one(self, index: int, weights: np.ndarray, batch: Tiles) -> tuple[np.ndarray, ...]:
        """The first arguments of an entry that runs one network."""
        kernel = self._kernel
        return kernel.layouts[index], self.to_device(weights), kernel.buffers, *batch, kernel.scratch
