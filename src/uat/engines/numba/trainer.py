"""Training a pack with the kernel."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from uat.engines.numba import entries
from uat.engines.numba.passes import ACTIVATION
from uat.engines.numba.products import STRIDE, TILE
from uat.engines.pack import ALIGN, Pack
from uat.engines.trainer import WithJacobians
from uat.losses import LOSS_FORMULAS

Tiles = tuple[np.ndarray, np.ndarray]
"""A batch: `tiles[loader, tile, column, STRIDE]`, and how many rows each loader has."""

_CACHE_LINE = 64


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


class KernelTrainer(WithJacobians):
    """What all kinds of network share."""

    def __init__(self, pack: Pack, compiled: entries.Entries, shapes: Sequence[Sequence[int]], scratch: int) -> None:
        """`shapes` has each network's layout from `ACTIVATION` on, and `scratch` is a number of values."""
        super().__init__(pack)
        self._compiled = compiled
        self._layouts = np.zeros((len(pack), ACTIVATION + max(map(len, shapes))), np.int64)
        for index, (net, shape) in enumerate(zip(pack.nets, shapes, strict=True)):
            fields = pack.starts[index], net.trainable_params, pack.loader_of[index], *shape
            self._layouts[index, : len(fields)] = fields
        self._scratch = _aligned((scratch,), pack.dtype)
        self._jacobian = self._scratch[:0]
        self._loss = LOSS_FORMULAS.index(pack.loss.formula), pack.loss.link == "softmax"

        state_names = pack.rule.state if pack.rule else ()
        self._state = _aligned((1 + len(state_names), pack.size), pack.dtype)
        self.weights = self._state[0]
        self.weights[:] = pack.initial_weights()
        self.rule_state = dict(zip(state_names, self._state[1:], strict=True))
        self.gradients = _aligned((pack.size,), pack.dtype)
        for index in range(len(pack)):
            self.set_buffers(index, pack.initial_buffers(index))

    @abstractmethod
    def _first_prediction_row(self, index: int) -> int:
        """In the scratch space."""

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
        rows = self._first_prediction_row(index) + np.arange(self.pack.nets[index].outputs)
        return self._read_scratch(index, weights, batch, rows)

    def run_steps(self, active: np.ndarray, start: int, coefficients: np.ndarray) -> None:
        assert self.pack.rule
        evaluate, update = self._compiled.evaluate, entries.UPDATES[self.pack.rule]
        layouts, weights, gradients, no_losses = self._layouts, self.weights, self.gradients, np.empty(0)
        batches = self.batches(start, start + len(coefficients))
        for batch, of_this_step in zip(batches, self.to_device(coefficients), strict=True):
            evaluate(layouts, active, weights, *batch, self._scratch, *self._loss, no_losses, gradients)
            update(layouts, active, self._state, gradients, of_this_step)

    def warm_up(self) -> None:
        no_networks = np.arange(0)
        self.losses(next(self.batches(0, 1)), no_networks)
        if self.pack.rule and self.pack.settings.train.steps:
            self.run_steps(no_networks, 0, np.zeros((1, len(self.pack), len(self.pack.rule.coefficient_names))))

    def losses(self, batch: Tiles, active: np.ndarray, backward: bool = False, step: int | None = None) -> np.ndarray:
        losses = np.full(len(self._layouts), np.nan)
        gradients = self.gradients if backward else self.gradients[:0]
        self._compiled.evaluate(
            self._layouts, active, self.weights, *batch, self._scratch, *self._loss, losses, gradients
        )
        return losses

    def stage(self, rows: np.ndarray, counts: np.ndarray, reuse: Tiles | None = None) -> Tiles:
        pack = self.pack
        if reuse is None:
            shape = len(counts), math.ceil(rows.shape[1] / TILE), pack.shift.shape[1], STRIDE
            reuse = _aligned(shape, pack.dtype), counts
        entries.stage(*reuse, pack.x, pack.y, rows, pack.shift, pack.scale)
        return reuse

    def jacobian(self, index: int, weights: np.ndarray, batch: Tiles, output: int) -> np.ndarray:
        count = batch[1][self.pack.loader_of[index]]
        shape = len(weights), math.ceil(count / ALIGN) * ALIGN + STRIDE - TILE
        if len(self._jacobian) != shape[0] or self._jacobian.shape[1] < shape[1]:
            self._jacobian = _aligned(shape, self.pack.dtype)
        self._compiled.jacobian(
            self._layouts[index], self.to_device(weights), *batch, self._scratch, output, self._jacobian
        )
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
        self._compiled.read_rows(
            self._layouts[index], self.to_device(weights), *batch, self._scratch, output, rows, out
        )
        return out.T
