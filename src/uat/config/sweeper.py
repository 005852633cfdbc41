"""A grid sweeper that checks the whole sweep first, without composing each job from scratch.

Every Hydra app loads it, so it imports no more of uat.
"""

from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class FusedSweeper(Sweeper):
    def __init__(self, params: dict[str, str] | None = None) -> None:
        self.params = params or {}

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context, self.config = hydra_context, config
        self.command: Any = task_function  # a uat.config.command.Command

    def sweep(self, arguments: list[str]) -> None:
        assert self.hydra_context is not None and self.config is not None
        setup_globals()
        loader = self.hydra_context.config_loader
        overrides = [*(f"{key}={value}" for key, value in self.params.items()), *arguments]
        jobs = self.command.jobs(overrides, loader, self.config)
        if self.config.hydra.runtime.choices["hydra/launcher"] == "fused":
            self.command.launch(jobs, self.hydra_context, self.config, is_full_sweep=True)
            return
        jobs = self.command.check_for_launcher(jobs, loader, self.config)
        launcher = Plugins.instance().instantiate_launcher(self.hydra_context, self.command, self.config)
        for result in launcher.launch(jobs, initial_job_idx=0):
            _ = result.return_value  # raises what the job raised
