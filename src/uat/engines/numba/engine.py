"""What the Numba engine takes on."""

from collections.abc import Hashable, Sequence
from typing import override

from uat.engines.engine import Engine, PackLimits, arithmetic_seconds
from uat.engines.pack import Pack
from uat.engines.trainer import Trainer
from uat.models.architecture import Fourier, has_formulas
from uat.models.kan.design import Kan
from uat.trial import Trial


class NumbaEngine(Engine):
    name = "kernel"
    limits = PackLimits(trials=128, params=2**15)  # weights, gradients and the rule's state stay in cache

    def supports(self, trial: Trial, device: str) -> bool:
        net = trial.net
        has_passes = isinstance(net, Kan) or has_formulas(net.mlp if isinstance(net, Fourier) else net)
        return device == "cpu" and has_passes and bool(trial.loss.formula) and trial.settings.train.matmul != "bfloat16"

    def seconds(self, trials: Sequence[Trial], device: str) -> list[float]:
        return list(map(arithmetic_seconds, trials))

    @override
    def pack_key(self, trial: Trial, device: str) -> Hashable:
        return trial.net.kind

    def open(self, pack: Pack, device: str) -> Trainer:
        if isinstance(pack.nets[0], Kan):
            from uat.engines.numba.kan_trainer import KanTrainer

            return KanTrainer(pack)
        if isinstance(pack.nets[0], Fourier):
            from uat.engines.numba.fourier_trainer import FourierTrainer

            return FourierTrainer(pack)
        from uat.engines.numba.mlp_trainer import MlpTrainer

        return MlpTrainer(pack)
