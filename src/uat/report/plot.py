"""One figure of a sweep, against any key: `uat.plot`, and `uat report --x --lines`."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import msgspec
from matplotlib.figure import Figure

from uat.errors import UatError
from uat.records.record import Record, common_tune
from uat.records.store import gather
from uat.records.study import Plot, Study
from uat.records.table import swept_keys
from uat.report.figures import BAND, against_params
from uat.report.groups import METRIC_COLUMNS, check_metric, is_problem, measure_for, panels
from uat.report.names import check_names
from uat.report.selection import by_size, key_of, split, value_of
from uat.report.study_figures import draw
from uat.report.style import fit_to_width, inches
from uat.settings import SIZE_KEYS, listed

_SIZES = ("params", "width", "degree", "knots", "trees", *SIZE_KEYS)
_BEST_TRIAL = "Where other keys differ, each seed has its best trial on validation error."


def _checked_column(records: Sequence[Record], metric: str | None, asked: Plot) -> str:
    """The plot's `y`, or if that is empty the test error."""
    are_all_classifiers = all("train_accuracy" in record.results for record in records if record.status == "ok")
    measure = measure_for(records, metric or (None if are_all_classifiers else "rmse"))
    split_name = "test" if any("test_rmse" in record.results for record in records) else "train"
    y = asked.y or f"{split_name}_{'accuracy' if measure == 'accuracy' else METRIC_COLUMNS[measure]}"
    outputs = {column.name for record in records for column in record.outputs}
    has_numbers = bool(by_size(records, y))
    check_names(Study("", [], figures=[msgspec.structs.replace(asked, y="params" if has_numbers else y)]), outputs)
    if not has_numbers:
        raise UatError(f"None of these trials has {y}.")
    return y


def heat_map(records: Sequence[Record], keys: Sequence[str], y: str | None, metric: str | None) -> Plot:
    y = _checked_column(records, metric, Plot("--heat and --y", y=y or "", heat=list(keys)))
    for key in keys:
        if len({value_of(record, key) for record in records}) < 2:
            raise UatError(f"{key} has one value in these trials. They sweep: {', '.join(swept_keys(records))}.")
    return Plot(f"Medians over seeds. {_BEST_TRIAL}", y=y, heat=list(keys))


def against_key(
    records: Sequence[Record], tune: Sequence[str], x: str, y: str | None, lines: Sequence[str], metric: str | None
) -> Plot:
    """Without `lines`, there is one for each combination of the other keys that were swept."""
    y = _checked_column(records, metric, Plot("--x, --y and --lines", x, y or "", lines=list(lines)))
    if len(by_size(records, x)) < 2:
        raise UatError(f"{x} does not take two numbers in these trials. They sweep: {', '.join(swept_keys(records))}.")
    if not lines:
        left_out = {*tune, x, key_of(x), f"model.{x}", "train.log_every", *(_SIZES if x in _SIZES else ())}
        keys = [key for key in ("model.name", "optim.name", *swept_keys(records)) if key not in left_out]
        lines = []
        for key in (key for key in keys if not is_problem(key) and key != "data.seed"):
            if len(split(records, [*lines, key])) > max(len(split(records, lines)), 1) and not _follows(records, key):
                lines.append(key)
    is_positive = min(by_size(records, y)) > 0 or "rmse" in y or "error" in y
    return Plot(f"{BAND} {_BEST_TRIAL}", x, y, log_y=is_positive, lines=list(lines))


def _follows(records: Sequence[Record], key: str) -> bool:
    """Whether it was never typed, but worked out from other keys."""
    return all(key in record.automatic for record in records if key in record.settings)


def plot(
    folders: str | PathLike[str] | Sequence[str | PathLike[str]],
    x: str = "params",
    lines: str | Sequence[str] = (),
    metric: str | None = None,
    width: str | float | None = None,
    *,
    y: str | None = None,
    heat: Sequence[str] = (),
) -> Figure:
    """The column `y` of one or more sweeps against `x`, as a Matplotlib figure to change or to save.

    `x` and `lines` are columns of results.csv or keys of the configuration. With two in `heat` it is a heat map.
    By default `y` is the test error by `metric`, which is as in `uat report`.
    `width`, in inches or such as "85mm", makes it ready for print.
    """
    records, _ = gather([Path(each) for each in ([folders] if isinstance(folders, str | PathLike) else folders)])
    check_metric(records, metric)
    tune, records = common_tune(records), [record for record in records if record.status != "skipped"]
    problems = panels(records, tune, metric)
    if heat:
        figure = draw(heat_map(records, listed(heat), y, metric), records)
    elif x == "params" and not (y or lines) and len(problems) == 1:
        figure = against_params(problems[0])
    else:
        figure = draw(against_key(records, tune, x, y, listed(lines), metric), records)
    if not figure:
        raise UatError("No trial has finished with an error to plot.")
    if width:
        fit_to_width(figure, inches(width))
    return figure
