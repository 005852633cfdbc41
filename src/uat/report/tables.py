"""The tables of one panel."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from uat.report import answers
from uat.report.checks.table import notes_on_the_exponent
from uat.report.choices import CHOICES, middle, usual_choices
from uat.report.groups import Panel, Point, optimizer_label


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
    has_accuracy = "test_accuracy" in panel.columns()
    for series in sorted(panel.series, key=lambda series: series.best.val) if found else ():
        reaching = (answers.smallest(series.points, level) for level in found)
        cells = [each.params if each else f"none up to {series.points[-1].params:,}" for each in reaching]
        accuracy = _finite(series.best.median("test_accuracy")) if has_accuracy else []
        rows.append((series.name, *cells, *accuracy))
    title = f"The fewest parameters with which most seeds reach each validation {panel.metric_name}"
    header = [
        "series",
        *(f"{panel.shown(level):g}" for level in found),
        *(["test accuracy of its best"] if has_accuracy else []),
    ]
    return Table("levels", title, header, rows)


def exponents(panel: Panel) -> Table:
    rows = []
    for series in panel.series:
        if found := answers.exponent(panel, series):
            fit, points = found
            note = notes_on_the_exponent(panel, points)
            numbers = fit.mean, *_finite(*fit.interval()), points[0].params, points[-1].params, fit.seeds, fit.lost
            rows.append((series.name, *numbers, optimizer_label(series.example.settings), note))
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
    columns, chosen = list(panel.columns()), chosen_keys(panel, tune)
    choices = {point: usual_choices(point.chosen.values()) for point in panel.points}
    in_columns = {"optim.lr": "rate", "optim.weight_decay": "decay"}
    shown = {in_columns[key] for key in chosen if key in in_columns}
    others = [name for name in CHOICES if name not in shown and any(name in each for each in choices.values())]
    rows = []
    for point in panel.points:
        usual = [str(middle([each.values.get(key, "") for each in point.chosen.values()])) for key in chosen]
        lost = sum(each.status != "ok" for each in point.tried)
        errors, on_front = _finite(*map(point.median, columns)), "yes" if point in panel.front else ""
        rows.append(
            (
                point.name,
                point.params,
                *errors,
                *usual,
                *map(choices[point].get, others),
                len(point.chosen),
                lost,
                on_front,
            )
        )
    header = ["architecture", "params", *columns, *(f"usual {key}" for key in chosen), *others]
    header += ["seeds", "diverged or failed", "on the front"]
    return Table("architectures", "Every architecture: medians over seeds", header, rows)
