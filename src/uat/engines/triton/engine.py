"""What the Triton engine takes on."""

import math
from collections.abc import Sequence
from typing import cast, override

from uat.engines.engine import Engine, PackLimits, batch_rows, feeding_seconds, has_update_rule
from uat.engines.pack import Pack
from uat.engines.torch.engine import GraphEngine
from uat.engines.trainer import Trainer
from uat.engines.triton.layout import BLOCK, MAX_WIDTH, TILES, kind_of, padded_width
from uat.models.architecture import Architecture, has_formulas
from uat.search import expected_steps
from uat.trial import Trial

_NETWORKS_IN_FLIGHT = 528
"""So many programs share an H200. Fewer take no less time."""
_FIRST_LAYER = {16: 0.13e-6, 32: 0.23e-6, 64: 0.35e-6}
_LATER_LAYER = {16: 0.14e-6, 32: 0.29e-6, 64: 0.95e-6}
"""By padded width, a layer's share of a full H200's seconds for a step on 1,024 points in float32."""


class TritonEngine(Engine):
    name = "triton"
    limits = PackLimits(trials=8 * _NETWORKS_IN_FLIGHT, least_seconds=1.0, per_worker=1, step_seconds=0.25)

    def supports(self, trial: Trial, device: str) -> bool:
        net = trial.net
        if not (has_formulas(net) and net.sequential and trial.loss.formula and has_update_rule(trial)):
            return False
        return max(net.widths) <= MAX_WIDTH and len(kind_of(net).sources) <= 1 and not trial.settings.train.matmul

    def seconds(self, trials: Sequence[Trial], device: str) -> list[float]:
        feeding = feeding_seconds(trials)
        return [_share_of_a_full_gpu(trial) + waiting for trial, waiting in zip(trials, feeding, strict=True)]

    @override
    def seconds_alone(self, trial: Trial) -> float:
        return _NETWORKS_IN_FLIGHT * _share_of_a_full_gpu(trial)

    @override
    def bytes(self, trial: Trial) -> float:
        net = cast(Architecture, trial.net)
        width = padded_width(net)
        padded_values = 2 * width * (net.inputs + BLOCK + len(net.widths) * width + net.outputs)
        return super().bytes(trial) + 8.0 * 5 * padded_values

    @override
    def proven(self, pack: Pack, device: str) -> tuple[Engine, str]:
        from uat.engines.triton.self_test import problem_with

        if problem := problem_with(self, pack, device):
            return (
                GraphEngine(),
                f"The Triton kernel is not used on {device}: {problem}. The CUDA graph trains instead.",
            )
        return self, ""

    def open(self, pack: Pack, device: str) -> Trainer:
        from uat.engines.triton.trainer import TritonTrainer

        return TritonTrainer(pack, device)


def _share_of_a_full_gpu(trial: Trial) -> float:
    net = cast(Architecture, trial.net)
    width = padded_width(net)
    first_layer = _FIRST_LAYER[width] * max(math.ceil((net.inputs + 1) / BLOCK), net.outputs / 4)
    layers = (first_layer + _LATER_LAYER[width] * (len(net.widths) - 1)) * net.unit.fold
    tile = TILES[trial.settings.dtype, width]
    points = tile.points * (math.ceil(batch_rows(trial) / tile.points) + 1)  # one more for the update
    return expected_steps(trial) * layers * points / 1024 * (2 if trial.settings.dtype == "float64" else 1)
