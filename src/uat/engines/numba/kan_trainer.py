"""The kernel on a pack of KANs."""

import itertools
from collections.abc import Mapping
from typing import cast

import numpy as np

from uat.engines.numba import kan_passes as passes
from uat.engines.numba.entries import compile_entries
from uat.engines.numba.passes import SIZES
from uat.engines.numba.products import STRIDE
from uat.engines.numba.trainer import KernelTrainer, Tiles
from uat.engines.pack import Pack
from uat.models.kan.design import INTERVALS, Kan

_COMPILED = compile_entries("kan", passes.forward, passes.backward, passes.accumulate, passes.spread)


class KanTrainer(KernelTrainer):
    """The ends of all the grids follow the rows of the scratch space."""

    def __init__(self, pack: Pack) -> None:
        self._nets = cast(list[Kan], pack.nets)
        after_rows = STRIDE * max(net.values_per_row + net.features for net in self._nets)
        box_sizes = (2 * sum(net.sizes[:-1]) for net in self._nets)
        self._box_bounds = list(itertools.accumulate(box_sizes, initial=after_rows))
        no_activation = 0, 0
        shapes = [
            (*no_activation, len(net.shapes), *net.sizes, net.degree, net.features, net.grid, boxes_at)
            for net, boxes_at in zip(self._nets, self._box_bounds, strict=False)
        ]
        super().__init__(pack, _COMPILED, shapes, self._box_bounds[-1])
        for index in range(len(pack)):
            self.set_buffers(index, pack.initial_buffers(index))

    def predict(self, index: int, weights: np.ndarray, batch: Tiles) -> np.ndarray:
        return self._read_scratch(index, weights, batch, np.arange(self._nets[index].outputs))

    def buffers(self, index: int) -> dict[str, np.ndarray]:
        return {name: view.copy() for name, view in self._views(index).items()}

    def set_buffers(self, index: int, arrays: Mapping[str, np.ndarray]) -> None:
        views = self._views(index)
        for name, array in arrays.items():
            views[name][:] = array

    def _views(self, index: int) -> dict[str, np.ndarray]:
        """Where the kernel reads a network's buffers."""
        net = self._nets[index]
        ends = self._scratch[self._box_bounds[index] : self._box_bounds[index + 1]].reshape(-1, 2).T
        boxes = dict(zip(net.boxes, np.split(ends, np.cumsum(net.sizes[:-2]), axis=1), strict=True))
        fields = self._layouts[index, SIZES + len(net.sizes) :]
        return boxes | {INTERVALS: fields[passes.INTERVALS : passes.INTERVALS + 1]}
