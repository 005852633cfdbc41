"""The networks of a pack that share one compilation of the kernel, and one launch."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from uat.engines.layer_activations import LayerActivation, activations_of
from uat.engines.pack import Pack
from uat.engines.triton import kernel
from uat.engines.triton.compiling import for_tensors
from uat.engines.triton.layout import SLOPE_TILE, TILES, WIDTHS, Shape, padded_places, padded_width, whole_blocks
from uat.engines.triton.ops import constant
from uat.models.architecture import Architecture

_MOST_REGISTERS = 255
"""All that a thread can have. Left to itself, the compiler may stop at fewer, and spill."""


class Steps(NamedTuple):
    """What a launch is to do. The kernel's arguments of these names say more."""

    is_active: Tensor
    all_x: Tensor
    all_y: Tensor
    counts: Tensor
    coefficients: Tensor
    losses: Tensor
    stage: int


class Variant:
    """Holds padded copies of its networks' weights, state and gradients."""

    def __init__(self, pack: Pack, indices: Sequence[int], state: Tensor) -> None:
        """`state` is the pack's: its flat weights, and then the arrays of its update rule."""
        nets = [cast(Architecture, pack.nets[index]) for index in indices]
        units = [activations_of(net, pack.initial[index]) for net, index in zip(nets, indices, strict=True)]
        self._pack, self._first_unit = pack, units[0][0]
        self._width = width = padded_width(nets[0])
        self._tile = TILES[pack.dtype.name, width]
        self._shape = self._shape_of(nets[0])
        self._most_depth = max(len(net.widths) for net in nets)

        places, rows = zip(*map(padded_places, nets), strict=True)
        *first_rows, all_rows = itertools.accumulate(rows, initial=0)
        layouts = np.zeros((len(nets), WIDTHS + self._most_depth), np.int32)
        for program, (index, net) in enumerate(zip(indices, nets, strict=True)):
            fields = index, first_rows[program], rows[program], pack.loader_of[index], len(net.widths), *net.widths
            layouts[program, : len(fields)] = fields
        flat = [np.arange(pack.span(index).start, pack.span(index).stop) for index in indices]
        padded = [first_row * width + own for first_row, own in zip(first_rows, places, strict=True)]
        unit_places, fixed = self._unit_tables(units, places)

        self._layouts = torch.as_tensor(layouts, device=state.device)
        self._unit_places = torch.as_tensor(unit_places, device=state.device)
        self._fixed = state.new_tensor(fixed)
        self._flat = torch.as_tensor(np.concatenate(flat), device=state.device)
        self._padded = torch.as_tensor(np.concatenate(padded), device=state.device)
        """Where each weight is in the pack's arrays, and in these."""
        self._state = state.new_zeros(len(state), all_rows * width)
        self._gradients = torch.zeros_like(self._state[0])
        self._scratch = state.new_empty(len(nets), self._most_depth, self._shape.kept_tiles, self._tile.points, width)

    def _shape_of(self, net: Architecture) -> Shape:
        trained = len(self._first_unit.trained)
        return Shape(
            width=self._width,
            points=self._tile.points,
            inputs=net.inputs,
            input_rows=whole_blocks(net.inputs + 1),
            outputs=net.outputs,
            softmax=self._pack.loss.link == "softmax",
            fold=net.unit.fold,
            trained=trained,
            fixed=len(self._first_unit.fixed),
            kept_tiles=SLOPE_TILE + net.unit.fold + trained,
        )

    def _unit_tables(
        self, all_units: list[list[LayerActivation]], padded: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The kernel's `all_places` and `all_fixed`. A spare value at the end keeps them from being empty."""
        layers = len(all_units), self._most_depth
        places = np.zeros((*layers, self._shape.trained, self._width), np.int32)
        fixed = np.zeros((*layers, self._shape.fixed, self._width))
        for program, its_units in enumerate(all_units if places.size or fixed.size else ()):
            for layer, units in enumerate(its_units):
                width = units.fixed.shape[1]
                places[program, layer, :, :width] = padded[program][units.trained]
                fixed[program, layer, :, :width] = units.fixed
        return np.append(places, np.int32(0)), np.append(fixed, 0.0)

    def run(self, steps: Steps, state: Tensor, gradients: Tensor) -> None:
        """On the pack's flat arrays."""
        is_update = steps.stage == kernel.UPDATE.value
        arrays = len(state) if is_update else 1
        self._state[:arrays, self._padded] = state[:arrays, self._flat]
        self.launch(steps)
        if is_update:
            state[:, self._flat] = self._state[:, self._padded]
        elif steps.stage == kernel.BACKWARD.value:
            gradients[self._flat] = self._gradients[self._padded]
            self._gradients.zero_()

    def launch(self, steps: Steps, only_compile: bool = False) -> Any:
        """Returns the compiled kernel."""
        rule, loss = self._pack.rule, self._pack.loss.formula
        assert rule and loss
        batches, loaders, most_points, _ = steps.all_x.shape
        return kernel.run_steps.run(
            all_state=self._state,
            all_gradients=self._gradients,
            all_scratch=self._scratch,
            layouts=self._layouts,
            all_places=self._unit_places,
            all_fixed=self._fixed,
            **steps._asdict(),
            state_rows=self._state.shape[1] // self._width,
            most_depth=self._most_depth,
            loaders=loaders,
            most_points=most_points,
            network_count=len(self._pack),
            steps=len(steps.coefficients),
            batches=batches,
            ACTIVATION=for_tensors(self._first_unit.formula),
            LOSS=for_tensors(loss),
            RULE=for_tensors(rule.update),
            RULE_ARRAYS=len(rule.state),
            RULE_COEFFICIENTS=len(rule.coefficient_names),
            SHAPE=Shape(*map(constant, self._shape)),
            grid=(len(self._layouts),),
            warmup=only_compile,
            num_warps=self._tile.warps,
            maxnreg=_MOST_REGISTERS,
            num_stages=1,
            enable_fp_fusion=True,
        )
