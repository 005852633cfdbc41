"""The kernel on a pack of MLPs with Fourier features."""

from typing import cast, override

import numpy as np

from uat.engines.numba import fourier_passes
from uat.engines.numba.layout import FORWARD, compiled_passes
from uat.engines.numba.mlp_trainer import describe
from uat.engines.numba.products import STRIDE
from uat.engines.numba.trainer import Described, KernelTrainer
from uat.engines.pack import Pack
from uat.models.architecture import Fourier


def _describe(net: Fourier, dtype: np.dtype) -> Described:
    """The features' rows follow the MLP's."""
    mlp, _ = describe(net.mlp, {}, dtype)
    fields = [mlp.rows * STRIDE, *[0] * FORWARD, *mlp.layout_tail]
    frequencies = [0.0] * (net.widths[0] * net.inputs)
    passes, rows = compiled_passes(fourier_passes, dtype), mlp.rows + net.mlp.inputs
    return Described(passes, (net.inputs, net.outputs), fields, rows, mlp.predictions, frequencies)


class FourierTrainer(KernelTrainer):
    def __init__(self, pack: Pack) -> None:
        super().__init__(pack, [_describe(cast(Fourier, net), pack.dtype) for net in pack.nets])

    @override
    def _buffer_views(self, index: int) -> dict[str, np.ndarray]:
        return {"frequencies": self._own_buffers(index).reshape(-1, self.pack.nets[index].inputs)}
