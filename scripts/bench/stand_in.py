"""`uat train` with a GPU that takes no time, which leaves the host's work. Usage: python -m bench.stand_in OVERRIDES"""

import sys
from typing import Any

from uat.engines.choice import ENGINES
from uat.engines.engine import Engine
from uat.engines.pack import Pack
from uat.engines.trainer import Trainer
from uat.engines.triton.engine import TritonEngine
from uat.sweep.machine import Gpus


class InstantEngine(TritonEngine):
    """It lays a pack out for the kernel and transfers what the real one does, but computes nothing."""

    def proven(self, pack: Pack, device: str) -> tuple[Engine, str]:
        return self, ""

    def open(self, pack: Pack, device: str) -> Trainer:
        from uat.engines.triton.trainer import TritonTrainer

        class InstantTrainer(TritonTrainer):
            def run_steps(self, *_: Any) -> None:
                pass

            def losses(self, *_: Any, **__: Any) -> Any:
                return self.weights.new_ones(len(pack))

            def sum_of_squares(self, values: Any, per_layer: bool) -> Any:
                return self.weights.new_ones(len(pack.layer_starts) if per_layer else len(pack))

        return InstantTrainer(pack, device)


if __name__ == "__main__":
    from bench import stand_in  # under the name by which workers import it
    from uat.cli.main import main
    from uat.sweep.executors import local

    ENGINES["triton"] = stand_in.InstantEngine()
    local.named_gpus = lambda _: Gpus(("cpu:0",), 8e10)  # torch's other name for the CPU
    sys.argv[1:1] = ["train", "-m", "device=cuda", "backend=triton"]
    main()
