"""One `uat train` command: Hydra's task function, and what the fused sweeper and launcher call."""

import math
from collections.abc import Sequence
from pathlib import Path

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from uat.config.compose import Composer, make_job, plain
from uat.config.jobs import (
    JobCallbacks,
    check_fusable,
    check_same_for_job,
    job_surroundings,
    remove_if_empty,
    shared_variables,
    sweep_folder,
)
from uat.config.location import CONFIG_NAME
from uat.config.overrides import expand
from uat.config.studies import find_study, study_jobs
from uat.errors import UatError
from uat.process import LAUNCH_FOLDER, environment_variables
from uat.records.outputs import OutputFolder
from uat.records.study import STUDY, Study
from uat.records.table import RESULTS, write_results
from uat.report.files import check_report_folder
from uat.report.names import check_names
from uat.settings import Options
from uat.sweep.progress import Finished
from uat.sweep.run import run_sweep
from uat.sweep.trials.build import Sweep, build_sweep, with_telling_names


class Command:
    """Remembers where the results went and which are its own, for the summary at the end."""

    def __init__(self, words: list[str], study: str | None = None, size: str | None = None) -> None:
        """`words` are the command as the user would type it."""
        self._words, self._study_name, self._size = words, study, size
        self.study: Study | None = None
        self.folder: Path | None = None
        self.options = Options()
        self.trials: set[str] = set()
        self.error: BaseException | None = None
        """What stopped a single run. Raised through Hydra, it would gain a second message."""

    def __call__(self, config: DictConfig) -> float:
        """Run one job, and return its validation RMSE for sweepers that search."""
        hydra = HydraConfig.get()
        alone = hydra.mode == RunMode.RUN
        folder = Path(hydra.runtime.cwd, hydra.run.dir if alone else hydra.sweep.dir)
        job = make_job(plain(config, resolve=True), list(hydra.overrides.task))
        try:
            with environment_variables({LAUNCH_FOLDER: hydra.runtime.cwd} if hydra.job.chdir else {}):
                sweep = build_sweep([job], alone, folder)
                _check_chdir(sweep, hydra.job.chdir)
                self.expect(sweep, folder)
                done = self.run(sweep, folder, dict(hydra.job.env_set))
        except (UatError, OSError) as error:
            if not alone:
                raise
            self.error = error
            return math.inf
        finally:
            if alone:
                remove_if_empty(folder)  # Hydra has made it
        if not alone:
            write_results(folder)
        return _objectives(sweep, done)[0]

    def jobs(self, arguments: Sequence[str], loader: ConfigLoader, config: DictConfig | None = None) -> list[list[str]]:
        """Each job's overrides. The sweep's `config` may add to the search path for a study."""
        if not self._study_name:
            return expand(arguments, loader)
        self.study = find_study(self._study_name, config or loader.load_configuration(CONFIG_NAME, [], RunMode.RUN))
        return study_jobs(self.study, self._size, arguments, loader)

    def launch(
        self,
        jobs: Sequence[Sequence[str]],
        context: HydraContext,
        config: DictConfig,
        is_full_sweep: bool,
        first: int = 0,
    ) -> list[float]:
        """Run jobs as one fused sweep, and return each one's validation RMSE. They are numbered from `first`."""

        def compose(overrides: list[str]) -> DictConfig:
            job = context.config_loader.load_sweep_config(config, overrides)
            check_same_for_job(config, job)
            return job

        check_fusable(config)
        composed = list(map(Composer(context.config_loader, compose).job, jobs))
        folder = sweep_folder(config)
        callbacks = JobCallbacks(context, config, jobs, first)
        with job_surroundings(config):
            sweep = with_telling_names(build_sweep(composed, is_full_sweep, folder), folder)
            _check_chdir(sweep, config.hydra.job.chdir)
            self.expect(sweep, folder)
            if sweep.options.dry_run:
                return _objectives(sweep, self.run(sweep, folder))
            callbacks.start(self)
            done = self.run(sweep, folder, shared_variables(config))
            values = _objectives(sweep, done)
            failed = {name for name in sweep.trial_of_job if name not in done or done[name].status == "failed"}
            callbacks.end(
                [
                    UatError(f"{name} failed.") if name in failed else value
                    for name, value in zip(sweep.trial_of_job, values, strict=True)
                ]
            )
        return values

    def check_for_launcher(
        self, jobs: Sequence[Sequence[str]], loader: ConfigLoader, config: DictConfig
    ) -> list[tuple[str, ...]]:
        """Check jobs that another launcher will run, and return one for each trial."""
        composer = Composer(loader, lambda overrides: loader.load_sweep_config(config, overrides))
        composed = list(map(composer.job, jobs))
        folder = sweep_folder(config)
        with job_surroundings(config):
            sweep = build_sweep(composed, folder=folder)
        self.expect(sweep, folder)
        distinct = [trial.job for trial in sweep.trials] + [skipped.job for skipped in sweep.skipped]
        return [job.overrides for job in distinct if job]

    def expect(self, sweep: Sweep, folder: Path) -> None:
        """Note a sweep that is about to run, and refuse it if it could not end in its results and its report."""
        if self.study:
            outputs = {column.name for trial in sweep.trials for column in trial.source.outputs}
            check_names(self.study, outputs)
        OutputFolder(folder).check([RESULTS, STUDY] if self.study else [RESULTS])
        if sweep.options.report:
            check_report_folder(folder)
        self.folder, self.options = folder, sweep.options
        self.trials |= set(sweep.trial_of_job)

    def run(self, sweep: Sweep, folder: Path, variables: dict[str, str] | None = None) -> dict[str, Finished]:
        return run_sweep(sweep, folder, self._words, self.study, variables)


def _objectives(sweep: Sweep, done: dict[str, Finished]) -> list[float]:
    """A value for each of the jobs that the sweep was built from."""
    return [done[name].val_rmse if name in done else math.inf for name in sweep.trial_of_job]


def _check_chdir(sweep: Sweep, chdir: bool | None) -> None:
    if chdir and sweep.options.executor == "ray":
        raise UatError("hydra.job.chdir=true cannot hold under executor=ray, whose nodes do not have the folder.")
