"""What the torch engines take on."""

import collections
from collections.abc import Hashable, Sequence

from uat.engines.engine import Engine, PackLimits, arithmetic_seconds
from uat.engines.pack import Pack
from uat.engines.trainer import Trainer
from uat.optim.optimizers import OPTIMIZERS, RuleOptimizer
from uat.trial import Trial

_SLOWDOWN = 3.0
"""Of its arithmetic, against the kernel's."""
_STEP_OVERHEAD = 5e-4
"""Seconds. The networks of one architecture are stacked, and share it."""


class TorchEngine(Engine):
    name = "torch"
    limits = PackLimits(trials=4096, least_seconds=10.0, per_worker=1)

    def supports(self, trial: Trial, device: str) -> bool:
        return True

    def seconds(self, trials: Sequence[Trial]) -> list[float]:
        stacked = collections.Counter(trial.net for trial in trials)
        overhead = _STEP_OVERHEAD * (trials[0].settings.train.steps or 0)
        return [_SLOWDOWN * arithmetic_seconds(trial) + overhead / stacked[trial.net] for trial in trials]

    def pack_key(self, trial: Trial, device: str) -> Hashable:
        """On the CPU a stack gains nothing from sharing a pack with others."""
        return trial.net if device == "cpu" else None

    def open(self, pack: Pack, device: str) -> Trainer:
        from uat.engines.torch.trainer import TorchTrainer

        return TorchTrainer(pack, device)


class GraphEngine(TorchEngine):
    """The same, with a whole pack's step replayed as one CUDA graph."""

    name = "graph"

    def supports(self, trial: Trial, device: str) -> bool:
        return isinstance(OPTIMIZERS[trial.settings.optim.name], RuleOptimizer) and not trial.net.stochastic

    def open(self, pack: Pack, device: str) -> Trainer:
        from uat.engines.torch.graph import GraphTrainer

        return GraphTrainer(pack, device)
