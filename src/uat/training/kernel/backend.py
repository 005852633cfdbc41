"""The kernel behind the back end interface."""

import itertools
import math
from typing import cast

import numpy as np

from uat.models.architecture import Architecture
from uat.training.backend import Backend
from uat.training.kernel import entries
from uat.training.kernel.passes import FUNCTIONS, SIZES
from uat.training.kernel.products import STRIDE, TILE
from uat.training.pack import ALIGN, Pack
from uat.training.rules import Rule

Tiles = tuple[np.ndarray, np.ndarray]


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


class KernelBackend(Backend):
    name = "kernel"

    def __init__(self, pack: Pack) -> None:
        super().__init__(pack)
        nets = self._nets = [cast(Architecture, member.net) for member in pack.members]
        self._layouts = np.zeros((len(nets), SIZES + max(len(net.widths) for net in nets) + 2), np.int64)
        for layout, net, start, feed in zip(self._layouts, nets, pack.starts, pack.feed_of, strict=True):
            head = (
                start,
                net.trained,
                feed,
                FUNCTIONS.index(net.unit.function),
                1 + net.unit.gated,
                len(net.layers),
            )
            fields = (*head, net.inputs, *net.widths, net.outputs)
            layout[: len(fields)] = fields
        rows = max((2 + net.unit.gated) * sum(net.widths) + net.outputs + max(net.widths) for net in nets)
        self._scratch = _aligned((rows * STRIDE,), pack.dtype)
        self._jacobian = self._scratch[:0]
        self.state = _aligned((3, pack.size), pack.dtype)
        self.gradients = _aligned((pack.size,), pack.dtype)
        self._weights, self._no_gradients, self._no_losses = self.state[0], self.gradients[:0], np.empty(0)

    def read(self, array: np.ndarray) -> np.ndarray:
        return array.copy()

    def place(self, array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(array, self.pack.dtype)

    def stage(self, rows: np.ndarray, counts: np.ndarray, reuse: Tiles | None = None) -> Tiles:
        pack = self.pack
        if reuse is None:
            shape = len(counts), -(-rows.shape[1] // TILE), pack.shift.shape[1], STRIDE
            reuse = _aligned(shape, pack.dtype), counts
        entries.stage(*reuse, pack.x, pack.y, rows, pack.shift, pack.scale)
        return reuse

    def losses(self, points: Tiles, live: np.ndarray, differentiate: bool = False) -> np.ndarray:
        losses = np.full(len(self._layouts), np.nan)
        self._evaluate(points, live, losses, self.gradients if differentiate else self._no_gradients)
        return losses

    def descend(self, points: Tiles, live: np.ndarray, rule: Rule, coefficients: np.ndarray, step: int) -> None:
        self._evaluate(points, live, self._no_losses, self.gradients)
        entries.UPDATES[rule](self._layouts, live, self.state, self.gradients, coefficients)

    def predict(self, member: int, weights: np.ndarray, points: Tiles) -> np.ndarray:
        net = self._nets[member]
        first = (2 + net.unit.gated) * sum(net.widths)
        return self._read_rows(member, weights, points, np.arange(first, first + net.outputs))

    def units(self, member: int, weights: np.ndarray, points: Tiles, which: np.ndarray) -> np.ndarray:
        net = self._nets[member]
        earlier = np.repeat(list(itertools.accumulate(net.widths[:-1], initial=0)), net.widths)[which]
        return self._read_rows(member, weights, points, which + (1 + net.unit.gated) * earlier)  # past their slopes

    def jacobian(self, member: int, weights: np.ndarray, points: Tiles, output: int) -> np.ndarray:
        count = points[1][self.pack.feed_of[member]]
        shape = len(weights), -(-count // ALIGN) * ALIGN + STRIDE - TILE
        if len(self._jacobian) != shape[0] or self._jacobian.shape[1] < shape[1]:
            self._jacobian = _aligned(shape, self.pack.dtype)
        entries.jacobian(self._layouts[member], self.place(weights), *points, self._scratch, output, self._jacobian)
        return self._jacobian[:, :count]

    def _read_rows(self, member: int, weights: np.ndarray, points: Tiles, rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(rows), points[1][self.pack.feed_of[member]]))
        entries.read_rows(self._layouts[member], self.place(weights), *points, self._scratch, rows, out)
        return out.T

    def _evaluate(self, points: Tiles, live: np.ndarray, losses: np.ndarray, gradients: np.ndarray) -> None:
        entries.evaluate(
            self._layouts, live, self._weights, *points, self._scratch, self.pack.logistic, losses, gradients
        )
