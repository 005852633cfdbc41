"""What the torch engines take on."""

import collections
from collections.abc import Hashable, Sequence
from typing import override

from uat.engines.engine import Engine, PackLimits, arithmetic_seconds, batch_rows, feeding_seconds, has_update_rule
from uat.engines.pack import Pack
from uat.engines.trainer import Trainer
from uat.search import expected_steps
from uat.trial import Trial

_SLOWDOWN = 3.0
"""Of its arithmetic, against the kernel's."""
_STEP_OVERHEAD = 5e-4
"""Seconds. The networks of one architecture are stacked, and share it."""
_GPU_FLOP_PER_SECOND = 3e13
_GPU_SECONDS_PER_ACTIVATION = 4e-11
"""Elementwise operations, forward and backward, are bound by memory."""
_OTHER_LAUNCHES = 4
"""The loss and the update launch about as many kernels as so many layers."""


class TorchEngine(Engine):
    name = "torch"
    limits = PackLimits(trials=4096, least_seconds=10.0, per_worker=1)
    launch_seconds = 3e-4
    """On a GPU, for one layer of a stack in one step."""

    def supports(self, trial: Trial, device: str) -> bool:
        return True

    def seconds(self, trials: Sequence[Trial], device: str) -> list[float]:
        stacked, steps = collections.Counter(trial.net for trial in trials), max(map(expected_steps, trials))
        if device == "cpu":
            return [
                _SLOWDOWN * arithmetic_seconds(each) + steps * _STEP_OVERHEAD / stacked[each.net] for each in trials
            ]

        def gpu_step(trial: Trial) -> float:
            net = trial.net
            launching = self.launch_seconds * (len(net.layer_sizes) + _OTHER_LAUNCHES) / stacked[net]
            per_row = 6 * net.params / _GPU_FLOP_PER_SECOND + sum(net.widths) * _GPU_SECONDS_PER_ACTIVATION
            return launching + per_row * batch_rows(trial) * (2 if trial.settings.dtype == "float64" else 1)

        feeding = feeding_seconds(trials)
        return [steps * gpu_step(trial) + waiting for trial, waiting in zip(trials, feeding, strict=True)]

    @override
    def pack_key(self, trial: Trial, device: str) -> Hashable:
        """On the CPU a stack gains nothing from sharing a pack with others."""
        return trial.net if device == "cpu" else None

    def open(self, pack: Pack, device: str) -> Trainer:
        from uat.engines.torch.trainer import TorchTrainer

        return TorchTrainer(pack, device)


class GraphEngine(TorchEngine):
    """The same, with a whole pack's step replayed as one CUDA graph."""

    name = "graph"
    launch_seconds = 3e-5

    @override
    def supports(self, trial: Trial, device: str) -> bool:
        return has_update_rule(trial) and not trial.net.stochastic

    @override
    def open(self, pack: Pack, device: str) -> Trainer:
        from uat.engines.torch.graph import GraphTrainer

        return GraphTrainer(pack, device)
