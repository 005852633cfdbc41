"""One figure of a sweep, against any key: `uat.plot`, and `uat report --x --lines`."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from matplotlib.figure import Figure

from uat.errors import UatError, choose
from uat.records.record import Record, common_tune
from uat.records.store import gather
from uat.records.study import Plot, Study
from uat.records.table import swept_keys
from uat.report.figures import against_params
from uat.report.groups import METRIC_COLUMNS, is_problem, panels
from uat.report.names import check_names
from uat.report.selection import by_size, key_of, split
from uat.report.study_figures import draw
from uat.report.style import fit_to_width, inches
from uat.settings import SIZE_KEYS, listed

_SIZES = ("params", "width", "degree", "knots", "trees", *SIZE_KEYS)


def against_key(records: Sequence[Record], tune: Sequence[str], x: str, lines: Sequence[str], metric: str) -> Plot:
    """Without `lines`, there is one for each combination of the other keys that were swept."""
    has_test_rows = any("test_rmse" in record.results for record in records)
    y = f"{'test' if has_test_rows else 'train'}_{choose('metric', metric, METRIC_COLUMNS)}"
    outputs = {column.name for record in records for column in record.outputs}
    check_names(Study("", [], figures=[Plot("--x and --lines", x, y, lines=list(lines))]), outputs)
    if len(by_size(records, x)) < 2:
        raise UatError(f"{x} does not take two numbers in these trials. They sweep: {', '.join(swept_keys(records))}.")
    if not lines:
        left_out = {*tune, x, key_of(x), f"model.{x}", "train.log_every", *(_SIZES if x in _SIZES else ())}
        keys = [key for key in ("model.name", "optim.name", *swept_keys(records)) if key not in left_out]
        lines = []
        for key in (key for key in keys if not is_problem(key) and key != "data.seed"):
            if len(split(records, [*lines, key])) > max(len(split(records, lines)), 1) and not _follows(records, key):
                lines.append(key)
    caption = "Where other keys differ, each seed has its best trial on validation error."
    return Plot(caption, x, y, lines=list(lines))


def _follows(records: Sequence[Record], key: str) -> bool:
    """Whether it was never typed, but worked out from other keys."""
    return all(key in record.automatic for record in records if key in record.settings)


def plot(
    folders: str | PathLike[str] | Sequence[str | PathLike[str]],
    x: str = "params",
    lines: str | Sequence[str] = (),
    metric: str = "rmse",
    width: str | float | None = None,
) -> Figure:
    """The test error of one or more sweeps against `x`, as a Matplotlib figure to change or to save.

    `x` and `lines` are columns of results.csv or keys of the configuration. `metric` is `rmse`, `max` or `relative`.
    `width`, in inches or such as "85mm", makes it ready for print.
    """
    records, _ = gather([Path(each) for each in ([folders] if isinstance(folders, str | PathLike) else folders)])
    choose("metric", metric, METRIC_COLUMNS)
    tune, records = common_tune(records), [record for record in records if record.status != "skipped"]
    problems = panels(records, tune, metric)
    if x == "params" and not lines and len(problems) == 1:
        figure = against_params(problems[0])
    else:
        figure = draw(against_key(records, tune, x, listed(lines), metric), records)
    if not figure:
        raise UatError("No trial has finished with an error to plot.")
    if width:
        fit_to_width(figure, inches(width))
    return figure
