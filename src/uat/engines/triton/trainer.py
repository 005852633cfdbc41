"""Training a pack with the Triton kernel."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from uat.engines.layer_activations import LayerActivation, activations_of
from uat.engines.pack import Pack
from uat.engines.torch.trainer import TorchBatch, TorchTrainer
from uat.engines.triton import kernel
from uat.engines.triton.layout import TILES, WIDTHS, padded_places, padded_width
from uat.losses import LOSS_FORMULAS
from uat.models.activations import FORMULAS
from uat.models.architecture import Architecture
from uat.optim.rules import RULES

_STAGED_VALUES = 2**25
"""A launch takes so few minibatches that they hold about this many values."""


class TritonTrainer(TorchTrainer):
    """Its arrays are flat, as on every engine. A launch works on padded copies, and all its networks have one width."""

    def __init__(self, pack: Pack, device: str) -> None:
        super().__init__(pack, device)
        nets = cast(list[Architecture], pack.nets)
        (self._width,) = set(map(padded_width, nets))
        places, rows = zip(*map(padded_places, nets), strict=True)
        *first_rows, all_rows = itertools.accumulate(rows, initial=0)
        self._most_depth = max(len(net.widths) for net in nets)

        all_units = [activations_of(net, arrays) for net, arrays in zip(nets, pack.initial, strict=True)]
        first = all_units[0][0]
        formulas = (first.formula,) if nets[0].traced else tuple(FORMULAS)
        self._compiled_in = kernel.tables(formulas) | {"TRAINED": len(first.trained), "FIXED": len(first.fixed)}
        self._unit_tables = self._tables_of(all_units, places)

        layouts = np.zeros((len(nets), WIDTHS + self._most_depth), np.int32)
        # The gaps between the networks' flat weights go with a spare row at the end, which stays zero.
        place_of = np.full(pack.size, all_rows * self._width)
        for index, net in enumerate(nets):
            activation, fold = formulas.index(all_units[index][0].formula), net.unit.fold
            fields = first_rows[index], rows[index], pack.loader_of[index], activation, fold, len(net.widths)
            layouts[index, : WIDTHS + len(net.widths)] = *fields, *net.widths
            place_of[pack.span(index)] = first_rows[index] * self._width + places[index]
        self._layouts, self._place_of = self.rows_to_device(layouts), self.rows_to_device(place_of)

        self._padded_state = self._state.new_zeros(len(self._state), (all_rows + 1) * self._width)
        self._padded_gradients = torch.zeros_like(self._padded_state[0])
        tiles = self._most_depth * (kernel.KEPT_TILES.value + len(first.trained))
        self._scratch = self._state.new_empty(len(nets), tiles, TILES[self._width].points, self._width)

    def _tables_of(self, all_units: list[list[LayerActivation]], padded: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        """The kernel's `all_places` and `all_fixed`. A spare value at the end keeps them from being empty."""
        first, layers = all_units[0][0], (len(all_units), self._most_depth)
        places = np.zeros((*layers, len(first.trained), self._width), np.int32)
        fixed = np.zeros((*layers, len(first.fixed), self._width))
        for index, its_units in enumerate(all_units if places.size or fixed.size else ()):
            for layer, units in enumerate(its_units):
                width = units.fixed.shape[1]
                places[index, layer, :, :width] = padded[index][units.trained]
                fixed[index, layer, :, :width] = units.fixed
        return self.rows_to_device(np.append(places, np.int32(0))), self.to_device(np.append(fixed, 0.0))

    def run_steps(self, active: np.ndarray, start: int, coefficients: np.ndarray) -> None:
        order, table = self.batch_order, self.to_device(coefficients).contiguous()
        values_a_batch = len(order.counts) * int(order.counts.max()) * self.pack.shift.shape[1]
        steps_a_launch = len(table) if order.is_full_batch else max(_STAGED_VALUES // values_a_batch, 1)
        self._padded_state[:, self._place_of] = self._state
        for first in range(0, len(table), steps_a_launch):
            some = table[first : first + steps_a_launch]
            if order.is_full_batch:
                batches = self._training_batch
            else:
                batches = self.stage(order.rows(start + first, start + first + len(some)), order.counts)
            self._launch(batches, active, kernel.UPDATE.value, some)
        self._state.copy_(self._padded_state[:, self._place_of])

    def losses(self, batch: TorchBatch, active: np.ndarray, backward: bool = False, step: int | None = None) -> Tensor:
        self._padded_state[0, self._place_of] = self.weights
        stage = kernel.BACKWARD if backward else kernel.FORWARD
        losses = self._launch(batch, active, stage.value, self._state.new_empty(1, len(self.pack), 1))
        if backward:
            self.gradients.copy_(self._padded_gradients[self._place_of])
            self._padded_gradients.zero_()
        return losses

    def _launch(self, batches: TorchBatch, active: np.ndarray, stage: int, coefficients: Tensor) -> Tensor:
        """A step for each row of `coefficients`. Returns the last step's losses."""
        pack, tile = self.pack, TILES[self._width]
        losses = self.weights.new_full((len(pack),), torch.nan)
        if not len(active):
            return losses
        loaders, most_points, inputs = batches.x.shape[-3:]
        with torch.cuda.device(self._device) if self.weights.is_cuda else contextlib.nullcontext():
            kernel.run_steps[(len(active),)](
                self._padded_state,
                self._padded_gradients,
                self._scratch,
                self._layouts,
                *self._unit_tables,
                self.rows_to_device(active.astype(np.int32)),
                batches.x,
                batches.y,
                self.rows_to_device(batches.counts.astype(np.int32)),
                coefficients.clone(),  # a slice may be unaligned, for which Triton would compile again
                losses,
                state_rows=self._padded_state.shape[1] // self._width,
                layout_stride=self._layouts.shape[1],
                most_depth=self._most_depth,
                loaders=loaders,
                most_points=most_points,
                inputs=inputs,
                outputs=batches.y.shape[-1],
                loss=LOSS_FORMULAS.index(pack.loss.formula),
                softmax=int(pack.loss.link == "softmax"),
                rule=list(RULES.values()).index(pack.rule) if pack.rule else 0,
                network_count=len(pack),
                coefficient_count=coefficients.shape[2],
                steps=len(coefficients),
                batches=len(batches.x) if batches.x.ndim == 4 else 1,
                stage=stage,
                **self._compiled_in,
                WIDTH=self._width,
                POINTS=tile.points,
                num_warps=tile.warps,
                num_stages=1,
                enable_fp_fusion=True,
            )
        return losses
