"""The tables of one panel."""

import collections
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from uat.report import answers
from uat.report.flags import times_above_limit
from uat.report.groups import Panel, Point, optimizer_label
from uat.report.stats import times


class Table(NamedTuple):
    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


def _finite(*values: float) -> list[float | None]:
    return [float(each) if math.isfinite(each) else None for each in values]


def levels(panel: Panel) -> Table:
    found = answers.levels(panel) if panel.validated and panel.front else []
    rows = []
    has_accuracy = "test_accuracy" in panel.example.results
    for series in sorted(panel.series, key=lambda series: series.best.val) if found else ():
        if points := [point for point in series.points if point in panel.ranked]:
            reaching = (answers.smallest(points, level) for level in found)
            cells = [each.params if each else f"none up to {points[-1].params:,}" for each in reaching]
            accuracy = _finite(series.best.median("test_accuracy")) if has_accuracy else []
            rows.append((series.name, *cells, *accuracy))
    title = f"The fewest parameters with which most seeds reach each validation {panel.metric_name}"
    header = ["series", *(f"{level:g}" for level in found), *(["test accuracy of its best"] if has_accuracy else [])]
    return Table("levels", title, header, rows)


def exponents(panel: Panel) -> Table:
    rows = []
    for series in panel.series:
        if found := answers.exponent(panel, series):
            fit, points = found
            above = times_above_limit(points[-1].chosen)
            remark = (
                f"The optimiser decided it: the largest ends {times(above)} times above its limit." if above else ""
            )
            numbers = fit.mean, *_finite(*fit.interval()), points[0].params, points[-1].params, fit.seeds, fit.lost
            rows.append((series.name, *numbers, optimizer_label(series.example.settings), remark))
    header = ["series", "exponent", "95% low", "95% high", "from parameters", "to parameters", "seeds", "seeds lost"]
    title = "Scaling exponents: test error goes as parameters to this power"
    return Table("exponents", title, [*header, "optimiser", "remark"], rows)


def chosen_keys(panel: Panel, tune: Sequence[str]) -> list[str]:
    """Those for which some architecture had a choice."""

    def has_a_choice(point: Point, key: str) -> bool:
        return len({str(record.settings.get(key)) for record in point.tried}) > 1

    searched = (key for record in panel.records for key in record.tuned)
    swept = (key for key in tune if panel.validated and any(has_a_choice(point, key) for point in panel.points))
    return list(dict.fromkeys([*searched, *swept]))


def architectures(panel: Panel, tune: Sequence[str]) -> Table:
    splits = [f"{split}_{panel.metric}" for split in ("train", "val", "test")] + ["test_accuracy"]
    columns = [column for column in splits if column in panel.example.results]
    chosen = chosen_keys(panel, tune)
    rows = []
    for point in panel.points:
        picks = (collections.Counter(str(each.values.get(key, "")) for each in point.chosen.values()) for key in chosen)
        usual = [counts.most_common(1)[0][0] for counts in picks]
        lost = sum(each.status != "ok" for each in point.tried)
        errors, on_front = _finite(*map(point.median, columns)), "yes" if point in panel.front else ""
        rows.append((point.name, point.params, *errors, *usual, len(point.chosen), lost, on_front))
    header = ["architecture", "params", *columns, *(f"usual {key}" for key in chosen)]
    header += ["seeds", "diverged or failed", "on the front"]
    return Table("architectures", "Every architecture: medians over seeds", header, rows)
