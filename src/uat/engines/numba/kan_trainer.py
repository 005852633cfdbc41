"""The kernel on a pack of KANs."""

import itertools
from typing import cast

import numpy as np

from uat.engines.numba import kan_passes as passes
from uat.engines.numba.entries import compile_entries
from uat.engines.numba.passes import SIZES
from uat.engines.numba.products import STRIDE
from uat.engines.numba.trainer import KernelTrainer
from uat.engines.pack import Pack
from uat.models.kan.design import INTERVALS, Kan

_COMPILED = compile_entries("kan", passes)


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

    def _first_prediction_row(self, index: int) -> int:
        return 0

    def _buffer_views(self, index: int) -> dict[str, np.ndarray]:
        net = self._nets[index]
        ends = self._scratch[self._box_bounds[index] : self._box_bounds[index + 1]].reshape(-1, 2).T
        boxes = dict(zip(net.boxes, np.split(ends, np.cumsum(net.sizes[:-2]), axis=1), strict=True))
        fields = self._layouts[index, SIZES + len(net.sizes) :]
        return boxes | {INTERVALS: fields[passes.INTERVALS : passes.INTERVALS + 1]}
