"""What the Numba engine takes on."""

from collections.abc import Sequence

from uat.engines.engine import Engine, PackLimits, arithmetic_seconds, is_written_out
from uat.engines.pack import Pack
from uat.engines.trainer import Trainer
from uat.trial import Trial


class NumbaEngine(Engine):
    name = "kernel"
    limits = PackLimits(trials=128, params=2**15)  # weights, gradients and the rule's state stay in cache

    def supports(self, trial: Trial, device: str) -> bool:
        return device == "cpu" and is_written_out(trial) and trial.settings.train.matmul != "bfloat16"

    def seconds(self, trials: Sequence[Trial], device: str) -> list[float]:
        return list(map(arithmetic_seconds, trials))

    def open(self, pack: Pack, device: str) -> Trainer:
        from uat.engines.numba.trainer import NumbaTrainer

        return NumbaTrainer(pack)
