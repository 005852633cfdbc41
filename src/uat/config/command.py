"""One `uat train` command: Hydra's task function, and what the fused sweeper and launcher call."""

import contextlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from uat.config.compose import Composer, make_job, plain
from uat.config.overrides import expand
from uat.config.studies import find_study, study_jobs
from uat.errors import UatError
from uat.records.study import Study
from uat.records.table import write_results
from uat.settings import Options
from uat.sweep.outcomes import Brief
from uat.sweep.run import run_sweep
from uat.sweep.trials import Sweep, freeze


class Command:
    """Remembers where the results went and which are its own, for the summary at the end."""

    def __init__(self, words: list[str], study: str | None = None, size: str | None = None) -> None:
        """`words` are the command as the user would type it."""
        self._words, self._study_name, self._size = words, study, size
        self.study: Study | None = None
        self.folder: Path | None = None
        self.options = Options()
        self.trials: set[str] = set()
        self.refusal: BaseException | None = None
        """What stopped a single run. Raised through Hydra, it would gain a second message."""

    def __call__(self, config: DictConfig) -> float:
        """Run one job, and return its validation RMSE for sweepers that search."""
        hydra = HydraConfig.get()
        alone = hydra.mode == RunMode.RUN
        folder = Path(hydra.runtime.cwd, hydra.run.dir if alone else hydra.sweep.dir)
        job = make_job(plain(config, resolve=True), list(hydra.overrides.task))
        if not alone:
            (value,) = self.objectives(freeze([job], whole=False), folder)
            write_results(folder)
            return value
        try:
            return self.objectives(freeze([job]), folder)[0]
        except (UatError, OSError) as error:
            self.refusal = error
            return math.inf
        finally:
            with contextlib.suppress(OSError):
                folder.rmdir()  # Hydra has made it; this succeeds only while it is empty

    def jobs(self, arguments: Sequence[str], loader: ConfigLoader) -> list[list[str]]:
        if not self._study_name:
            return expand(arguments, loader)
        self.study = find_study(self._study_name, loader)
        return study_jobs(self.study, self._size, arguments, loader)

    def freeze(
        self,
        jobs: Sequence[Sequence[str]],
        loader: ConfigLoader,
        compose: Callable[[list[str]], DictConfig],
        whole: bool,
    ) -> Sweep:
        return freeze(map(Composer(loader, compose).job, jobs), whole)

    def expect(self, sweep: Sweep, folder: Path) -> None:
        """Note a sweep that this process or, under another launcher, some other one is about to run."""
        self.folder, self.options = folder, sweep.options
        self.trials |= {trial.name for trial in sweep.trials}

    def run(self, sweep: Sweep, folder: Path) -> dict[str, Brief]:
        self.expect(sweep, folder)
        return run_sweep(sweep, folder, self._words, self.study)

    def objectives(self, sweep: Sweep, folder: Path) -> list[float]:
        """Run the sweep, and return a value for each of the jobs that it was frozen from."""
        done = self.run(sweep, folder)
        return [done[name].val_rmse if name in done else math.inf for name in sweep.trial_of_job]
