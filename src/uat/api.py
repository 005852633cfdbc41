"""Running trials from Python."""

import contextlib
import sys
import threading
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.utils import setup_globals
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.basecontainer import BaseContainer

from uat.config.command import Command
from uat.config.compose import Composer
from uat.config.frames import as_table
from uat.config.location import CONFIG_NAME, config_dir
from uat.config.messages import plain_errors
from uat.config.overrides import protect
from uat.config.studies import take_study
from uat.data.tolerance import Tolerance
from uat.errors import UatError
from uat.process import MULTIRUN_FLAGS
from uat.records.study import study_in
from uat.records.table import COLUMNS, rows, write_results
from uat.sweep.trials.build import build_sweep, with_telling_names
from uat.trial import Job

if TYPE_CHECKING:
    from uat.finding.answer import Found

_COMPOSING = threading.RLock()


@contextlib.contextmanager
def _hydras_resolvers() -> Iterator[None]:
    """Lend OmegaConf those of Hydra's resolvers that the caller has not defined. They are global, hence the lock."""
    with _COMPOSING:
        resolvers = BaseContainer._resolvers
        own = dict(resolvers)
        setup_globals()
        resolvers.update(own)
        lent = resolvers.keys() - own.keys()
        try:
            yield
        finally:
            for name in lent:
                OmegaConf.clear_resolver(name)


def _autograd_on() -> contextlib.AbstractContextManager[None]:
    """Leave the caller's `torch.inference_mode` or `torch.no_grad`, without loading torch."""
    torch = sys.modules.get("torch")
    return torch.inference_mode(False) if torch else contextlib.nullcontext()


def run(overrides: Sequence[str], out: str | PathLike[str], data: Any = None) -> pd.DataFrame:
    """Run a trial or a sweep, as `uat train -m` does, into the folder `out`.

    `data` makes the target a DataFrame, whose output column `target.y` names, or a pair `(x, y)` of arrays.
    Returns the rows of `results.csv` for the trials that the overrides describe. Bad input raises `UatError`
    before anything trains. The process is left as it was, so this works inside another Hydra app.
    """
    folder = Path(out).expanduser()
    with _with_data("uat.run", overrides, data, folder) as typed:
        return _run(typed, folder)


def find(
    overrides: Sequence[str],
    out: str | PathLike[str],
    *,
    rmse: float | None = None,
    max: float | None = None,
    relative: float | None = None,
    seconds: float | None = None,
    calls: int | None = None,
    data: Any = None,
) -> "Found":  # noqa: UP037 (or inspect.signature would need the import)
    """Search for the model with the fewest parameters that meets every tolerance given, as `uat find` does.

    The overrides name the target, and any others narrow the search. Its trials go into the folder `out`, from which it
    resumes. `data` is as for `run`. If nothing meets the tolerance, the result's `met` is false.
    """
    from uat.finding.find import SECONDS, check_request, find_smallest  # it loads Matplotlib

    tolerance, folder = Tolerance(rmse, max, relative), Path(out).expanduser()
    options = {"rmse": rmse, "max": max, "relative": relative, "seconds": seconds, "calls": calls}
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    seconds = SECONDS if seconds is None else seconds
    check_request(tolerance, seconds)
    with _with_data("uat.find", overrides, data, folder) as typed, _autograd_on():
        if take_study(typed)[0]:
            raise UatError("uat find chooses its own trials, so it cannot take a study.")
        words = ["uat", "find", *typed, *flags]
        return find_smallest(_composed(Command(words), typed), tolerance, seconds, calls, folder, words)


@contextlib.contextmanager
def _with_data(caller: str, overrides: Sequence[str], data: Any, folder: Path) -> Iterator[list[str]]:
    """Yields the overrides, with those that make `data` the target."""
    if isinstance(overrides, str):
        raise UatError(f"Give the overrides as a list, as in {overrides.split()!r}.")
    if foreign := [text for text in overrides if text.lstrip("+~").startswith(("hydra.", "hydra/"))]:
        raise UatError(f"{caller} writes to `out` and launches the trials itself, so it cannot use {foreign[0]}.")
    typed = [text for text in overrides if text not in MULTIRUN_FLAGS]
    if data is None:
        yield typed
        return
    if others := [text for text in typed if text.startswith(("target=", "target.path=")) and text != "target=table"]:
        raise UatError(f"`data` is the target, so the overrides cannot have {others[0]}.")
    with as_table(data, folder) as for_data:
        yield [*for_data, *typed]


def _composed(command: Command, overrides: Sequence[str]) -> list[Job]:
    with _hydras_resolvers(), plain_errors():
        folder = config_dir()
        loader = ConfigLoaderImpl(create_config_search_path(str(folder)))
        composer = Composer(loader, lambda job: loader.load_configuration(CONFIG_NAME, job, RunMode.RUN), folder)
        return list(map(composer.job, command.jobs(list(map(protect, overrides)), loader)))


def _run(overrides: list[str], folder: Path) -> pd.DataFrame:
    study, size, rest = take_study(overrides)
    command = Command(["uat", "train", "-m", *overrides], study, size)
    jobs = _composed(command, rest)
    with _autograd_on():
        sweep = with_telling_names(build_sweep(jobs, folder=folder), folder)
        command.expect(sweep, folder)
        done = command.run(sweep, folder)
    if sweep.options.dry_run:
        return pd.DataFrame(columns=list(COLUMNS))
    records = write_results(folder)
    if sweep.options.report:
        from uat.report.write import write_report

        write_report(records, folder, sweep.options.tune, study_in(folder))
    table = pd.DataFrame([row for row in rows(records) if row["trial"] in done])
    return table.where(table.notna(), float("nan")).infer_objects()
