"""Running trials from Python."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.utils import setup_globals
from hydra.types import RunMode

from uat.config.command import Command
from uat.config.location import CONFIG_NAME, config_dir
from uat.config.messages import plain_errors
from uat.config.overrides import protect
from uat.config.studies import take_study
from uat.errors import UatError
from uat.records.study import study_in
from uat.records.table import COLUMNS, rows, write_results


def run(overrides: Sequence[str], out: str | PathLike[str]) -> pd.DataFrame:
    """Run a trial or a sweep, as `uat train -m` does, into the folder `out`.

    Returns the rows of `results.csv` for the trials that the overrides describe. Bad input raises `UatError`
    before anything trains. Hydra's global state is left alone, so this works inside another Hydra app.
    """
    if isinstance(overrides, str):
        raise UatError(f"Give the overrides as a list, as in {overrides.split()!r}.")
    if foreign := [text for text in overrides if text.lstrip("+~").startswith(("hydra.", "hydra/"))]:
        raise UatError(f"uat.run writes to `out` and launches the trials itself, so it cannot use {foreign[0]}.")
    setup_globals()
    loader = ConfigLoaderImpl(create_config_search_path(str(config_dir())))
    typed = [text for text in overrides if text not in ("-m", "--multirun")]
    study, size, rest = take_study(typed)
    command, folder = Command(["uat", "train", "-m", *typed], study, size), Path(out).expanduser()
    with plain_errors():
        jobs = command.jobs(list(map(protect, rest)), loader)
        sweep = command.freeze(
            jobs, loader, lambda job: loader.load_configuration(CONFIG_NAME, job, RunMode.RUN), whole=True
        )
    mine = command.run(sweep, folder)
    if sweep.options.dry_run:
        return pd.DataFrame(columns=list(COLUMNS))
    records = write_results(folder)
    if sweep.options.report:
        from uat.report.write import write_report

        write_report(records, folder, sweep.options.tune, study_in(folder))
    table = pd.DataFrame([row for row in rows(records) if row["trial"] in mine])
    return table.where(table.notna(), float("nan")).infer_objects()
