"""The figures of one panel."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from uat.records.record import Record
from uat.report.groups import Panel, Point, Series, has, natural
from uat.report.style import COLOURS, DASHES, HEAT_MAP, MARKERS, legend_beside, literal, log_axis, nth_look, say_below

_MOST_MAPS = 8
_MOST_CURVES = 10
_FAR_WORSE = 10.0


def looks(series: Sequence[Series]) -> list[dict[str, Any]]:
    """A colour for each kind and a marker for each depth, where there are few enough."""
    kinds, depths = (list(dict.fromkeys(getattr(each, name) for each in series)) for name in ("kind", "depth"))
    if len(series) <= len(COLOURS) or len(kinds) > len(COLOURS) or len(depths) > len(MARKERS):
        return [nth_look(index) for index in range(len(series))]
    places = ((kinds.index(each.kind), depths.index(each.depth)) for each in series)
    return [
        {"color": COLOURS[kind], "marker": MARKERS[depth], "linestyle": DASHES[depth % len(DASHES)]}
        for kind, depth in places
    ]


def band(values: np.ndarray) -> np.ndarray:
    """(3, ...): the low end, median and high end along the first axis. The ends are quartiles from 8 seeds on."""
    ordered, count = np.sort(values, axis=0), len(values)
    trim = count // 4 if count >= 8 else 0
    middle = ordered[(count - 1) // 2] / 2 + ordered[count // 2] / 2
    return np.array([ordered[trim], middle, ordered[count - 1 - trim]])


BAND = "Lines are medians over seeds; bands are the range, or from 8 seeds on the quartiles."


def _errors(panel: Panel, x_of: Callable[[Point], float], label: str, anchored: bool) -> Figure | None:
    split = "test" if has(panel.example, f"test_{panel.metric}") else "val" if panel.validated else "train"
    column, floor = f"{split}_{panel.metric}", 1e-17 * (panel.spread or panel.example.spread)
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    for series, look in zip(panel.series, looks(panel.series), strict=True):
        if points := sorted(
            (each for each in series.points if 0 < x_of(each) < math.inf and each.median(column) < math.inf), key=x_of
        ):
            x = list(map(x_of, points))
            errors = np.transpose([band(point.values(column)) for point in points])
            low, middle, high = panel.shown(np.maximum(errors, floor))
            axes.plot(x, middle, label=literal(series.name), markersize=5, **look)
            shade = {"color": look["color"], "alpha": 0.16 if len(panel.series) <= 8 else 0.06}
            axes.fill_between(x, low, high, linewidth=0, **shade)
            axes.vlines(x, low, high, color=look["color"], linewidth=0.8, alpha=0.5)
    if not axes.lines:
        return None
    axes.set(xlabel=label, ylabel=f"{split} {panel.metric_name}", title=literal(panel.title[:70]))
    log_axis(axes, "x")
    if not panel.is_by_accuracy:
        log_axis(axes, "y")
        _keep_the_good_in_view(axes, panel, column)
    if anchored:
        _anchors(axes, panel, column, floor)
    legend_beside(figure, axes)
    return figure


def _keep_the_good_in_view(axes: Any, panel: Panel, column: str) -> None:
    """A fit that is far worse than a constant would flatten all the others."""
    errors = [error for point in panel.points if (error := point.median(column)) < math.inf]
    of_a_constant = 1.0 if panel.measure == "relative" else panel.spread or panel.example.spread
    ceiling = _FAR_WORSE * max(of_a_constant, min(errors))
    if axes.get_ylim()[1] > 2 * ceiling:
        axes.set_ylim(axes.dataLim.y0 / 1.5, ceiling)
        if above := sum(error > ceiling for error in errors):
            say_below(
                axes.figure, f"Above the top: {above:,} of the {len(errors):,} architectures, up to {max(errors):.2g}."
            )


def _shows_the_front(panel: Panel) -> bool:
    return panel.validated and len(panel.series) > 1


def caption_against_params(panel: Panel) -> str:
    rings = " A ring marks an architecture that no smaller one beats on validation rows."
    return BAND + rings if _shows_the_front(panel) else BAND


def _anchors(axes: Any, panel: Panel, column: str, floor: float) -> None:
    if _shows_the_front(panel):
        errors = [panel.shown(max(point.median(column), floor)) for point in panel.front]
        rings = {"marker": "o", "markersize": 12, "fillstyle": "none", "markeredgewidth": 0.8, "linestyle": ""}
        axes.plot(
            [point.params for point in panel.front], errors, color="0.25", label="Pareto front (on validation)", **rings
        )
    bottom, limits = axes.get_ylim()[0], dict[Any, dict[int, float]]()
    for point in panel.points if panel.metric == "rmse" else ():
        if floor < (limit := point.median("limit_rmse")) < math.inf:
            limits.setdefault(panel.series_of(point).depth or point.tried[0].results["depth"] == 1 or None, {})[
                point.params
            ] = limit
    for index, depth in enumerate(sorted(each for each in limits if each)):
        label = f"ReLU limit, depth {int(depth)} (training rows)"
        axes.plot(
            *zip(*limits[depth].items(), strict=True),
            color="0.45",
            marker="_",
            linewidth=1,
            linestyle=DASHES[(index + 1) % len(DASHES)],
            label=label,
        )
    axes.set_ylim(bottom=max(axes.get_ylim()[0], bottom / 100))


def against_params(panel: Panel) -> Figure | None:
    return _errors(panel, lambda point: point.params, "parameters", anchored=True)


def against_arithmetic(panel: Panel) -> Figure | None:
    """None where the arithmetic is in proportion to the parameters, since it would be the same figure again."""
    ratios = [ratio for point in panel.points if 0 < (ratio := point.median("flop") / point.params) < math.inf]
    if not ratios or max(ratios) < 1.1 * min(ratios):
        return None
    return _errors(
        panel, lambda point: point.median("flop"), "floating-point operations to train (estimated)", anchored=False
    )


type Cells = Mapping[tuple[Any, Any], float]
"""By row and column."""


def heat_maps(panel: Panel) -> Figure | None:
    """For each kind of network that was swept over both size and depth. Columns are widths, or budgets."""
    maps: dict[str, dict[tuple[int, int], float]] = {}
    budgets = all("model.params" in each.settings for each in panel.records if each.uses_optimizer)
    floor = 1e-17 * (panel.spread or panel.example.spread)
    for series in sorted(panel.series, key=lambda series: series.best.val):
        for point in series.points if series.depth else ():
            for record in point.tried:
                size = record.settings.get("model.params") if budgets else record.results["width"]
                if series.depth and isinstance(size, int):
                    maps.setdefault(series.kind, {})[series.depth, size] = panel.shown(max(point.test, floor))
    maps = {kind: cells for kind, cells in maps.items() if all(len(set(axis)) > 1 for axis in zip(*cells, strict=True))}
    across = "parameter budget" if budgets else "width"
    return draw_heat_maps(maps, across, "depth", f"median test {panel.metric_name}", is_log=not panel.is_by_accuracy)


def draw_heat_maps(maps: Mapping[str, Cells], across: str, up: str, measure: str, is_log: bool) -> Figure | None:
    """On one scale. The first few `maps` are shown, by title."""
    finite = [error for cells in maps.values() for error in cells.values() if math.isfinite(error)]
    if not finite:
        return None
    is_log = is_log and min(finite) > 0
    count, norm = min(len(maps), _MOST_MAPS), (LogNorm if is_log else Normalize)(min(finite), max(finite) * 1.0001)
    figure = Figure(figsize=(1.2 + 4.4 * min(count, 2), 0.3 + 2.9 * math.ceil(count / 2)), layout="constrained")
    for index, (title, cells) in enumerate(list(maps.items())[:count]):
        axes = figure.add_subplot(math.ceil(count / 2), min(count, 2), index + 1, gid=HEAT_MAP)
        rows, columns = (list(dict.fromkeys(sorted(axis, key=_in_order))) for axis in zip(*cells, strict=True))
        grid = np.ma.masked_invalid([[cells.get((row, column), np.nan) for column in columns] for row in rows])
        shown = axes.pcolormesh(np.arange(len(columns)), np.arange(len(rows)), grid, norm=norm, cmap="viridis_r")
        for (row, column), error in np.ma.ndenumerate(grid) if len(columns) <= 7 and len(rows) <= 10 else ():
            colour, text = "white" if norm(error) > 0.45 else "black", f"{error:.2g}" if is_log else f"{error:.3g}"
            axes.text(column, row, text, ha="center", va="center", size=8, color=colour)
        for ticks, labels in ((axes.set_xticks, columns), (axes.set_yticks, rows)):
            step = math.ceil(len(labels) / 8)
            ticks(range(0, len(labels), step), [literal(str(label)) for label in labels[::step]])
        axes.set(xlabel=across, ylabel=up, title=literal(title[:44]))
    figure.colorbar(shown, ax=figure.axes, label=measure)
    if len(maps) > count:
        say_below(figure, f"These are the first {count}; {len(maps) - count} more are not shown.")
    return figure


def _in_order(value: Any) -> tuple[bool, Any]:
    return (False, value) if isinstance(value, int | float) else (True, natural(str(value)))


def seed_curves(records: Sequence[Record], split: str) -> tuple[np.ndarray, np.ndarray] | None:
    """The steps, and `band` of the loss over these records. One that has ended keeps its last loss."""
    logged = [record.curve for record in records if getattr(record.curve, split)]
    if not logged:
        return None
    steps = np.array(max((curve.step for curve in logged), key=lambda each: each[-1]))
    losses = [
        np.interp(steps, curve.step, np.nan_to_num(np.array(getattr(curve, split), float), nan=1e30))
        for curve in logged
    ]
    return steps, band(np.array(losses))


def learning_curves(panel: Panel) -> Figure | None:
    """Of each series' best architecture on validation, or its largest."""
    figure = Figure(layout="constrained")
    both = figure.subplots(1, 1 + panel.validated, sharey=True, squeeze=False)[0]
    best = [
        (min(reversed(series.points), key=lambda point: point.val), look)
        for series, look in zip(panel.series, looks(panel.series), strict=True)
        if series.example.uses_optimizer
    ]
    kept = sorted(best, key=lambda pair: pair[0].val)[:_MOST_CURVES]
    for point, look in (pair for pair in best if pair in kept):
        for axes, split in zip(both, ("train", "val"), strict=False):
            if found := seed_curves(list(point.chosen.values()), split):
                steps, (low, middle, high) = found[0], np.where(found[1] < 1e29, found[1], np.nan)
                axes.plot(steps, middle, label=literal(point.name), markevery=0.25, markersize=4, linewidth=1.2, **look)
                axes.fill_between(steps, low, high, color=look["color"], alpha=0.12, linewidth=0)
    if not both[0].lines:
        return None
    for axes, title in zip(both, ("training", "validation"), strict=False):
        axes.set(xlabel="step", title=title)
        log_axis(axes, "y")
    both[0].set_ylabel("loss on standardised outputs")
    if len(best) > len(kept):
        say_below(figure, f"The {len(kept)} best series on validation; {len(best) - len(kept)} more are not shown.")
    legend_beside(figure, both[0], (7.0, 3.8))
    return figure
