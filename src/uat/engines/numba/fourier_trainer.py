"""The kernel on a pack of MLPs with Fourier features."""

import itertools
from typing import cast

import numpy as np

from uat.engines.numba import fourier_passes
from uat.engines.numba.entries import compile_entries
from uat.engines.numba.mlp_trainer import hidden_rows, scratch_rows, shape_of
from uat.engines.numba.products import STRIDE
from uat.engines.numba.trainer import KernelTrainer
from uat.engines.pack import Pack
from uat.models.architecture import Fourier

_COMPILED = compile_entries("fourier", fourier_passes)


class FourierTrainer(KernelTrainer):
    """The scratch space has the MLP's rows, then the features' rows, and then each network's frequencies."""

    def __init__(self, pack: Pack) -> None:
        self._nets = cast(list[Fourier], pack.nets)
        features_at = STRIDE * max(scratch_rows(net.mlp) for net in self._nets)
        after_rows = features_at + STRIDE * max(net.mlp.inputs for net in self._nets)
        sizes = (net.widths[0] * net.inputs for net in self._nets)
        self._bounds = list(itertools.accumulate(sizes, initial=after_rows))
        shapes = []
        for net, frequencies_at in zip(self._nets, self._bounds, strict=False):
            one_layer = 0, 0, 1, net.inputs, net.outputs
            mlp = 0, net.trainable_params, 0, *shape_of(net.mlp)
            shapes.append((*one_layer, features_at, frequencies_at, *mlp))
        super().__init__(pack, _COMPILED, shapes, self._bounds[-1])

    def _first_prediction_row(self, index: int) -> int:
        return hidden_rows(self._nets[index].mlp)

    def _buffer_views(self, index: int) -> dict[str, np.ndarray]:
        frequencies = self._scratch[self._bounds[index] : self._bounds[index + 1]]
        return {"frequencies": frequencies.reshape(-1, self._nets[index].inputs)}
