"""The kernel on a pack of MLPs."""

import itertools
from collections.abc import Mapping
from typing import cast, override

import numpy as np

from uat.engines.layer_activations import activations_of
from uat.engines.numba import passes
from uat.engines.numba.activating import compiled_activation
from uat.engines.numba.kernel import Tiles
from uat.engines.numba.layout import compiled_passes
from uat.engines.numba.products import STRIDE, TILE
from uat.engines.numba.trainer import Described, KernelTrainer
from uat.engines.pack import Arrays, Pack
from uat.models.architecture import NORM_PARAMETERS, Architecture
from uat.optim.solvers.jacobian import LayerFactors


def describe(net: Architecture, arrays: Arrays, dtype: np.dtype) -> tuple[Described, list[int]]:
    """The network as `passes` wants it, and the row of the scratch space at which each layer's outputs start."""
    fold, norm = net.unit.fold, len(NORM_PARAMETERS[net.norm])
    first_weights = list(itertools.accumulate(net.layer_sizes, initial=0))
    fields: list[int] = []
    places: list[int] = []
    buffers: list[float] = []
    first_rows = [0]
    for layer, (width, units) in enumerate(zip(net.widths, activations_of(net, arrays), strict=True)):
        row, trained = first_rows[-1], len(units.trained)
        activation = compiled_activation(units.formula, trained, len(units.fixed), dtype).address
        places_at = len(net.layers) * passes.FIELDS + len(places)
        fields += first_weights[layer], row * STRIDE, (row + width) * STRIDE
        by_trained = row + (1 + fold + norm) * width
        norm_scale = by_trained + trained * width
        fields += fold, norm, net.skips(layer), activation, trained, places_at, by_trained * STRIDE, norm_scale * STRIDE
        places += *units.trained.ravel().tolist(), *range(len(buffers), len(buffers) + units.fixed.size)
        buffers += units.fixed.ravel().tolist()
        first_rows.append(norm_scale + bool(norm))
    predictions = first_rows[-1]
    fields += first_weights[-2], predictions * STRIDE, predictions * STRIDE, 1
    fields += [0] * (passes.FIELDS - passes.NORM)
    sizes, rows = (net.inputs, *net.widths, net.outputs), predictions + net.outputs + max(net.widths)
    return Described(compiled_passes(passes, dtype), sizes, fields + places, rows, predictions, buffers), first_rows


class MlpTrainer(KernelTrainer):
    def __init__(self, pack: Pack) -> None:
        self._nets = cast(list[Architecture], pack.nets)
        pairs = [describe(net, arrays, pack.dtype) for net, arrays in zip(self._nets, pack.initial, strict=True)]
        described, self._first_rows = zip(*pairs, strict=True)
        self.has_layer_factors = all(net.shapes == net.linear_shapes for net in self._nets)
        super().__init__(pack, described)

    @override
    def buffers(self, index: int) -> dict[str, np.ndarray]:
        """A traced activation never changes its own."""
        arrays = self.pack.initial_buffers(index).items()
        return {
            name: array.astype(self.pack.dtype if array.dtype.kind == "f" else array.dtype) for name, array in arrays
        }

    @override
    def set_buffers(self, index: int, arrays: Mapping[str, np.ndarray]) -> None:
        return

    @override
    def hidden_units(self, index: int, weights: np.ndarray, batch: Tiles, units: np.ndarray) -> np.ndarray:
        widths = self._nets[index].widths
        first_units = list(itertools.accumulate(widths[:-1], initial=0))
        offsets = np.repeat(np.subtract(self._first_rows[index][:-1], first_units), widths)
        return self._read_scratch(index, weights, batch, units + offsets[units])

    @override
    def layer_factors(self, index: int, weights: np.ndarray, batch: Tiles, output: int) -> list[LayerFactors]:
        net, loader = self._nets[index], self.pack.loader_of[index]
        rows = self._read_scratch(index, weights, batch, np.arange(self._first_rows[index][-1] + net.outputs), output).T
        tiles = batch[0][loader, :, : net.inputs, :TILE]
        x = tiles.transpose(1, 0, 2).reshape(net.inputs, -1)[:, : batch[1][loader]].astype(np.float64)
        *hidden, by_predictions = np.split(rows, self._first_rows[index][1:])
        inputs = [x, *(layer[:width] for layer, width in zip(hidden, net.widths, strict=True))]
        slopes = [*(layer[width:] for layer, width in zip(hidden, net.widths, strict=True)), by_predictions]
        return list(map(LayerFactors, inputs, slopes))
