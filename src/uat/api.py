"""Running trials from Python."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.utils import setup_globals
from hydra.types import RunMode

from uat.config.compose import Composer
from uat.config.location import CONFIG_NAME, config_dir
from uat.config.messages import plain_errors
from uat.config.overrides import expand, protect
from uat.errors import UatError
from uat.records.table import rows, write_results
from uat.report.write import write_report
from uat.sweep.run import run_sweep
from uat.sweep.trials import freeze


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
    composer = Composer(loader, lambda job: loader.load_configuration(CONFIG_NAME, job, RunMode.RUN))
    with plain_errors():
        jobs = expand([protect(text) for text in overrides if text not in ("-m", "--multirun")], loader)
        sweep = freeze(map(composer.job, jobs))
    folder = Path(out).expanduser()
    mine = {record.trial for record in run_sweep(sweep, folder)}
    records = write_results(folder)
    if sweep.options.report:
        write_report(records, folder)
    table = pd.DataFrame([row for row in rows(records) if row["trial"] in mine])
    return table.where(table.notna(), float("nan")).infer_objects()
