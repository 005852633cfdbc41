"""The kernel on a pack of MLPs."""

import itertools
from typing import cast

import numpy as np

from uat.engines.numba import passes
from uat.engines.numba.entries import compile_entries
from uat.engines.numba.products import STRIDE, TILE
from uat.engines.numba.trainer import KernelTrainer, Tiles
from uat.engines.pack import Pack
from uat.models.activations import FORMULAS
from uat.models.architecture import Architecture
from uat.optim.solvers.jacobian import LayerFactors

_COMPILED = compile_entries("mlp", passes)


def hidden_rows(net: Architecture) -> int:
    """The rows of scratch space for its hidden layers: a value and a slope for each unit, and two slopes if gated."""
    return (3 if net.unit.gated else 2) * sum(net.widths)


def scratch_rows(net: Architecture) -> int:
    return hidden_rows(net) + net.outputs + max(net.widths)


def shape_of(net: Architecture) -> tuple[int, ...]:
    assert net.unit.formula
    return FORMULAS.index(net.unit.formula), net.unit.fold, len(net.layers), net.inputs, *net.widths, net.outputs


class MlpTrainer(KernelTrainer):
    has_layer_factors = True

    def __init__(self, pack: Pack) -> None:
        self._nets = cast(list[Architecture], pack.nets)
        super().__init__(pack, _COMPILED, list(map(shape_of, self._nets)), STRIDE * max(map(scratch_rows, self._nets)))

    def _first_prediction_row(self, index: int) -> int:
        return hidden_rows(self._nets[index])

    def hidden_units(self, index: int, weights: np.ndarray, batch: Tiles, units: np.ndarray) -> np.ndarray:
        net = self._nets[index]
        in_earlier_layers = np.repeat(list(itertools.accumulate(net.widths[:-1], initial=0)), net.widths)[units]
        their_slopes = net.unit.fold * in_earlier_layers
        return self._read_scratch(index, weights, batch, units + their_slopes)

    def layer_factors(self, index: int, weights: np.ndarray, batch: Tiles, output: int) -> list[LayerFactors]:
        net, loader = self._nets[index], self.pack.loader_of[index]
        rows = self._read_scratch(index, weights, batch, np.arange(hidden_rows(net) + net.outputs), output).T
        tiles = batch[0][loader, :, : net.inputs, :TILE]
        x = tiles.transpose(1, 0, 2).reshape(net.inputs, -1)[:, : batch[1][loader]].astype(np.float64)
        sizes = [size for width in net.widths for size in (width, net.unit.fold * width)]
        parts = [x, *np.split(rows, np.cumsum(sizes))]  # each hidden layer's outputs, and then its slopes
        inputs, slopes = [x, *parts[1:-1:2]], [*parts[2::2], parts[-1]]
        return list(map(LayerFactors, inputs, slopes))
