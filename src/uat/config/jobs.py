"""What Hydra does around each job, done once around a fused sweep. What cannot be done once is refused."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from uat.errors import UatError
from uat.process import LAUNCH_FOLDER, environment_variables
from uat.sweep.pools import dismiss_early

_SHARED_KEYS = ("job.env_set", "job.chdir", "callbacks", "job_logging", "output_subdir", "sweep.subdir")
_UNFUSED = "To run each job apart, add hydra/launcher=basic."


@contextlib.contextmanager
def as_current(config: DictConfig) -> Iterator[None]:
    """Make this the configuration that `HydraConfig.get()` and `${hydra:...}` read."""
    shared = HydraConfig.instance()
    before = shared.cfg
    shared.set_config(config)
    try:
        yield
    finally:
        shared.cfg = before


def _unresolved(config: DictConfig) -> dict[str, Any]:
    hydra: Any = OmegaConf.to_container(config.hydra)
    found = {}
    for key in _SHARED_KEYS:
        section, _, name = key.rpartition(".")
        found[key] = (hydra[section] if section else hydra)[name]
    return found


def _may_differ_by_job(value: object) -> bool:
    return "${" in str(value).replace("${oc.env:", "")


def shared_variables(config: DictConfig) -> dict[str, str]:
    """Those of `hydra.job.env_set` that are the same for every job."""
    typed = _unresolved(config)["job.env_set"]
    return {name: str(config.hydra.job.env_set[name]) for name in typed if not _may_differ_by_job(typed[name])}


def check_fusable(config: DictConfig) -> None:
    typed = _unresolved(config)
    for name, value in typed["job.env_set"].items():
        if _may_differ_by_job(value):
            raise UatError(
                f"hydra.job.env_set.{name}={value} may differ by job, but a fused sweep has one environment. {_UNFUSED}"
            )
    if typed["sweep.subdir"] != ".":
        raise UatError(f"hydra.sweep.subdir cannot be set: a fused sweep names each trial's folder. {_UNFUSED}")
    if typed["output_subdir"] not in (None, ".hydra"):
        raise UatError(f"hydra.output_subdir cannot be set: each trial keeps its configuration in .hydra. {_UNFUSED}")
    if (typed["job_logging"] or {}).get("handlers"):
        raise UatError(f"hydra/job_logging cannot be set: fused jobs have no log of their own. {_UNFUSED}")


def check_same_for_job(config: DictConfig, job: DictConfig) -> None:
    """A config group that is swept can set Hydra's own keys too."""
    for_all, for_job = _unresolved(config), _unresolved(job)
    for key in _SHARED_KEYS:
        if for_job[key] != for_all[key]:
            raise UatError(f"hydra.{key} is set for some jobs only, but a fused sweep has one for all. {_UNFUSED}")


def sweep_folder(config: DictConfig) -> Path:
    """As typed, unless the working folder is about to change."""
    folder = Path(config.hydra.sweep.dir)
    return folder.absolute() if config.hydra.job.chdir else folder


@contextlib.contextmanager
def job_surroundings(config: DictConfig) -> Iterator[None]:
    """Apply `hydra.job.env_set` and `hydra.job.chdir`. Workers inherit both."""
    folder, variables = sweep_folder(config), shared_variables(config)
    with contextlib.ExitStack() as stack:
        if config.hydra.job.chdir:
            variables[LAUNCH_FOLDER] = str(Path.cwd())
            folder.mkdir(parents=True, exist_ok=True)
            stack.callback(remove_if_empty, folder)
            stack.enter_context(contextlib.chdir(folder))
        if variables:
            dismiss_early()  # they were started without these
            stack.enter_context(environment_variables(variables))
        yield


def remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


class JobCallbacks:
    """Hydra's `on_job_start` for every job before they train together, and `on_job_end` for each afterwards."""

    def __init__(self, context: HydraContext, config: DictConfig, jobs: Sequence[Sequence[str]], first: int) -> None:
        self._callbacks = context.callbacks
        self._configs: list[DictConfig] = []
        for number, overrides in enumerate(jobs if config.hydra.callbacks else (), first):
            job = context.config_loader.load_sweep_config(config, list(overrides))
            with read_write(job.hydra), open_dict(job.hydra):
                job.hydra.job.id, job.hydra.job.num = str(number), number
                job.hydra.runtime.output_dir = str(sweep_folder(config).absolute())
            self._configs.append(job)

    def start(self, task_function: TaskFunction) -> None:
        for job in self._configs:
            with as_current(job):
                self._callbacks.on_job_start(config=job, task_function=task_function)

    def end(self, results: Sequence[float | Exception]) -> None:
        for job, result in zip(self._configs, results, strict=False):
            with as_current(job):
                returned = JobReturn(
                    overrides=list(job.hydra.overrides.task),
                    cfg=OmegaConf.masked_copy(job, [str(key) for key in job if key != "hydra"]),
                    hydra_cfg=copy.deepcopy(OmegaConf.masked_copy(job, "hydra")),
                    working_dir=str(Path.cwd()),
                    task_name=job.hydra.job.name,
                    status=JobStatus.FAILED if isinstance(result, Exception) else JobStatus.COMPLETED,
                    _return_value=result,
                )
                self._callbacks.on_job_end(config=job, job_return=returned)
