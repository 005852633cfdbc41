"""A study's own figures."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from uat.records.record import Record
from uat.records.study import Mark, Plot
from uat.report.figures import band, draw_heat_maps
from uat.report.groups import best_by_repeat
from uat.report.selection import apart, by_size, matching, split, value_of, values
from uat.report.style import COLOURS, DASHES, legend_beside, literal, log_axis, nth_look


def _by_line(plot: Plot, records: Sequence[Record]) -> dict[str, list[Record]]:
    if isinstance(plot.lines, list):
        return split(records, plot.lines)
    return {name: matched for name, where in plot.lines.items() if (matched := matching(records, where))}


def _heat(plot: Plot, records: Sequence[Record]) -> Figure | None:
    across, up = plot.heat
    maps: dict[str, dict[tuple[Any, Any], float]] = {}
    for title, group in split(records, [*plot.panels, *apart(records, [*plot.panels, across, up])]).items():
        cells: dict[tuple[Any, Any], list[Record]] = {}
        for record in group:
            cells.setdefault((value_of(record, up), value_of(record, across)), []).append(record)
        maps[title] = {cell: float(np.median(values(some, plot.y))) for cell, some in cells.items()}
    return draw_heat_maps(maps, _axis_name(across), _axis_name(up), f"median {_axis_name(plot.y)}", plot.is_log)


def draw(plot: Plot, records: Sequence[Record]) -> Figure | None:
    records = [each for each in matching(records, plot.where) if each.profile or plot.y != "fit"]
    if plot.heat:
        return _heat(plot, records)
    line_keys = plot.lines if isinstance(plot.lines, list) else [key for where in plot.lines.values() for key in where]
    panels = split(records, [*plot.panels, *apart(records, [*plot.panels, *line_keys, plot.x])])
    if not panels:
        return None
    labels = list(_by_line(plot, [record for group in panels.values() for record in group]))
    columns = min(len(panels), 2 if len(panels) == 4 else 4 if len(panels) > 6 else 3)
    rows, figure = math.ceil(len(panels) / columns), Figure(layout="constrained")
    for index, (title, group) in enumerate(panels.items()):
        axes, lines = figure.add_subplot(rows, columns, index + 1), _by_line(plot, group)
        _marks(axes, [mark for mark in plot.marks if matching(group, mark.where)])
        (_fits if plot.y == "fit" else _lines)(
            axes, plot, {label: (each, nth_look(labels.index(label))) for label, each in lines.items()}
        )
        axes.set_title(literal(title), fontsize=10)
        axes.set_ylabel("" if index % columns else axes.get_ylabel())
    size = (6.2, 4.4) if len(panels) == 1 else (0.4 + (4.0 if columns == 2 else 3.1) * columns, 0.2 + 3.0 * rows)
    legend_beside(figure, figure.axes, size)
    return figure


type Lines = Mapping[str, tuple[list[Record], dict[str, Any]]]


def _axis_name(key: str) -> str:
    named = {"params": "parameters", "model.params": "parameter budget", "target.dim": "inputs"}
    return literal(named.get(key, key.replace("_", " ").replace("rmse", "RMSE")))


def _marks(axes: Any, marks: Sequence[Mark]) -> None:
    for name in dict.fromkeys(mark.say for mark in marks):
        x, y = np.array([(mark.x, mark.y) for mark in marks if mark.say == name]).T
        axes.plot(x, y, "*", color="black", markersize=11, zorder=5, label=literal(name))


def _lines(axes: Any, plot: Plot, lines: Lines) -> None:
    for label, (records, look) in lines.items():
        sizes = by_size(records, plot.x)
        for column in filter(None, (plot.y, plot.beside)):
            found = np.array([(size, *band(values(group, column))) for size, group in sizes.items()]).reshape(-1, 4)
            x, low, middle, high = np.where(
                np.isfinite(found) & ((found > 0) | (np.arange(4) == 0) | (not plot.is_log)), found, np.nan
            ).T
            if not np.isfinite(middle).any():
                continue
            if column == plot.y:
                axes.plot(x, middle, label=literal(label) or column, markersize=5, **look)
                axes.fill_between(x, low, high, color=look["color"], alpha=0.15, linewidth=0)
            else:
                axes.plot(
                    x, middle, color=look["color"], linestyle=":", linewidth=1, label=literal(f"{label}: {column}")
                )
    axes.set(xlabel=_axis_name(plot.x), ylabel=_axis_name(plot.y))
    if any(np.isfinite(line.get_ydata()).any() for line in axes.lines):
        if min(line.get_xdata().min(initial=np.inf) for line in axes.lines) > 0:
            log_axis(axes, "x")
            if (
                len(ticks := sorted({each for line in axes.lines for each in line.get_xdata()})) <= 6
                and plot.x != "params"
            ):
                axes.set_xticks(ticks)
        if plot.is_log:
            log_axis(axes, "y")


def _fits(axes: Any, plot: Plot, lines: Lines) -> None:
    """The first seed's fits, over its data."""
    for index, (label, (records, look)) in enumerate(lines.items()):
        profile = next(iter(best_by_repeat(records, "val_rmse").values())).profile
        assert profile
        if not index:
            axes.plot(profile.x, np.array(profile.truth, float), color="0.8", linewidth=5, label="target")
            axes.plot(
                profile.data_x, profile.data_y, ".", color=COLOURS[-1], markersize=5, zorder=5, label="training data"
            )
            low, high = axes.get_ylim()
            axes.set_ylim(low - (high - low) / 2, high + (high - low) / 2)
        axes.plot(
            profile.x,
            np.array(profile.fit, float),
            label=literal(label) or "fit",
            color=look["color"],
            linestyle=DASHES[index % len(DASHES)],
        )
    axes.set(xlabel="x", ylabel="y")
    axes.locator_params("x", nbins=5)
