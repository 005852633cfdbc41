"""The kernel on a pack of KANs."""

from typing import cast, override

import numpy as np

from uat.engines.numba import kan_passes as passes
from uat.engines.numba.layout import SIZES, compiled_passes
from uat.engines.numba.trainer import Described, KernelTrainer
from uat.engines.pack import Pack
from uat.models.kan.design import INTERVALS, Kan


def _describe(net: Kan, dtype: np.dtype) -> Described:
    fields, boxes = [net.degree, net.features, net.grid], [0.0] * (2 * sum(net.sizes[:-1]))
    return Described(compiled_passes(passes, dtype), net.sizes, fields, net.values_per_row + net.features, 0, boxes)


class KanTrainer(KernelTrainer):
    def __init__(self, pack: Pack) -> None:
        self._nets = cast(list[Kan], pack.nets)
        super().__init__(pack, [_describe(net, pack.dtype) for net in self._nets])

    @override
    def _buffer_views(self, index: int) -> dict[str, np.ndarray]:
        net = self._nets[index]
        ends = self._own_buffers(index).reshape(-1, 2).T
        boxes = dict(zip(net.boxes, np.split(ends, np.cumsum(net.sizes[:-2]), axis=1), strict=True))
        fields = self._kernel.layouts[index, SIZES + len(net.sizes) :]
        return boxes | {INTERVALS: fields[passes.INTERVALS : passes.INTERVALS + 1]}
