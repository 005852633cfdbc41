"""A whole search, from the user's jobs to its answer and files."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from uat.data.tolerance import Tolerance
from uat.errors import UatError
from uat.finding.answer import Found, answer, named
from uat.finding.figure import search_figure
from uat.finding.jobs import JobMaker
from uat.finding.search import ModelSearch
from uat.finding.space import all_series, changed, check_typed, every_kind
from uat.records.answer import SEARCH_ANSWER
from uat.records.outputs import OutputFolder
from uat.records.table import RESULTS, to_csv, write_results
from uat.report.files import check_report_folder
from uat.report.style import render
from uat.report.write import write_report
from uat.sweep.run import running
from uat.sweep.trials.build import build_sweep
from uat.trial import Job

SECONDS = 600.0
FIGURE, ANSWER = "search.png", "answer.csv"


def check_request(tolerance: Tolerance, seconds: float) -> None:
    numbers = {"rmse": tolerance.rmse, "max": tolerance.max, "relative": tolerance.relative}
    if all(number is None for number in numbers.values()):
        raise UatError("uat find needs a tolerance: --rmse, --max or --relative, or several.")
    for name, number in (numbers | {"seconds": seconds}).items():
        if number is not None and not (isinstance(number, int | float) and 0 < number < math.inf):
            raise UatError(f"--{name} must be a positive number, not {number!r}.")


def find_smallest(
    jobs: Sequence[Job], tolerance: Tolerance, seconds: float, calls: int | None, folder: Path, command: Sequence[str]
) -> Found:
    """`jobs` hold the keys that the user gave, and `command` is as they would type it."""
    started = time.monotonic()
    check_typed(jobs)
    OutputFolder(folder).check([RESULTS, FIGURE, ANSWER, SEARCH_ANSWER])
    check_report_folder(folder)
    maker = JobMaker.of(jobs[0], tolerance, calls)
    kinds = [changed(job, maker.shared) for job in every_kind(jobs)]
    sweep = build_sweep(kinds, source=maker.source)  # which refuses a key that applies to none of them
    search = ModelSearch(maker, all_series(kinds, maker.source), folder, sweep.options.progress)
    if not search.all_series:
        raise UatError(
            f"With {len(maker.source.inputs):,} inputs even the least model is too large. Give model.params."
        )
    with running(sweep, folder, command) as runner, np.errstate(all="ignore"):
        search.run(runner, started, seconds)
        records = write_results(folder)
        attempts = named(search)
        found, stored = answer(search, attempts)

    table = to_csv(list(found.table.columns), found.table.itertuples(index=False))
    figure = render(search_figure(search, attempts[0]))
    OutputFolder(folder).write({ANSWER: table, SEARCH_ANSWER: msgspec.json.encode(stored), FIGURE: figure})
    if sweep.options.report:
        write_report(records, folder, sweep.options.tune)
    return found
