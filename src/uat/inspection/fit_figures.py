"""Figures of a model against its data and target."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from uat.data.dataset import Column, thinned
from uat.inspection.subject import Subject
from uat.losses import as_classes
from uat.report.style import COLOURS, literal, say_below

_DOTS = 1000
MOST_SLICES = 12
_MOST_LEVEL_NAMES = 12
_OUTLYING = 5.0
"""Times the size within which nearly all residuals lie."""


def shade_beyond(axes: Any, subject: Subject, axis: int) -> None:
    (low, high), ends = subject.extent[:, axis], subject.line(axis, count=2)[:, axis]
    for span in ((ends[0], low), (high, ends[1])):
        axes.axvspan(*span, color="0.93", linewidth=0, zorder=0)
    axes.set(xlim=ends, xlabel=literal(subject.inputs[axis]))


def _keep_in_view(axes: Any, *values: np.ndarray) -> None:
    """Show these with room to spare, and let what shoots off beyond the data leave the picture."""
    low, high = min(map(np.nanmin, values)), max(map(np.nanmax, values))
    bottom, top = axes.get_ylim()
    if high > low:
        axes.set_ylim(max(bottom, low - (high - low)), min(top, high + (high - low)))


def _draw_line(axes: Any, subject: Subject, axis: int, output: int) -> tuple[np.ndarray, np.ndarray | None]:
    x = subject.line(axis)
    fit, truth = subject.predict(x)[:, output], subject.truth(x)
    if truth is not None:
        axes.plot(x[:, axis], truth[:, output], color=COLOURS[1], linewidth=3, label="target")
    axes.plot(x[:, axis], fit, color="black", linewidth=1.3, label="fit")
    shade_beyond(axes, subject, axis)
    inside = (x[:, axis] >= subject.extent[0, axis]) & (x[:, axis] <= subject.extent[1, axis])
    _keep_in_view(axes, fit[inside], *([] if truth is None else [truth[inside, output]]))
    return fit, None if truth is None else truth[:, output]


def curve(subject: Subject, output: int) -> Figure:
    """One input: the fit above, and what it misses below."""
    figure = Figure(figsize=(8, 5.6), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2.2, 1))
    misses = []
    if data := subject.data:
        rows = thinned(data.train, _DOTS)
        dots = {"color": COLOURS[5], "markersize": 7 if len(rows) < 100 else 3, "linestyle": "", "marker": "."}
        misses.append(subject.predict(data.x[rows])[:, output] - data.y[rows, output])
        top.plot(data.x[rows, 0], data.y[rows, output], label="training data", zorder=1.5, **dots)
        bottom.plot(data.x[rows, 0], misses[0], zorder=1.5, **dots)
    fit, truth = _draw_line(top, subject, 0, output)
    if truth is not None:
        bottom.plot(subject.line(0)[:, 0], fit - truth, color="black", linewidth=1)
    bottom.axhline(0, color="0.6", linewidth=0.6)
    shade_beyond(bottom, subject, 0)
    if misses:
        _keep_in_view(bottom, *misses)
        _leave_out_outliers(bottom)
    top.set(xlabel="", ylabel=literal(subject.outputs[output]))
    bottom.set_ylabel("residual")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def surfaces(subject: Subject, output: int) -> Figure:
    """Two inputs: the fit, the target or data, and their difference."""
    u, v = (subject.line(axis, count=161)[:, axis] for axis in (0, 1))
    grid, (low, high) = np.stack(np.meshgrid(u, v), axis=-1).reshape(-1, 2), subject.extent
    inside = np.all((grid >= low) & (grid <= high), axis=1)
    fit, truth = subject.predict(grid)[:, output], subject.truth(grid)
    panels: list[tuple[str, np.ndarray | None, np.ndarray]] = [("fit", None, fit)]
    if truth is not None:
        panels += [("target", None, truth[:, output]), ("fit - target", None, fit - truth[:, output])]
    elif data := subject.data:
        x, y = data.x[thinned(data.train, 3 * _DOTS)], data.y[thinned(data.train, 3 * _DOTS), output]
        panels += [("training data", x, y), ("fit - data", x, subject.predict(x)[:, output] - y)]
    figure = Figure(figsize=(3.9 * len(panels), 3.4), layout="constrained")
    for index, (title, x, values) in enumerate(panels):
        axes = figure.add_subplot(1, len(panels), index + 1)
        reach = np.nanmax(np.abs(values[inside] if x is None else values))
        colours: dict[str, Any] = {"vmin": fit[inside].min(), "vmax": fit[inside].max()}
        if index == 2:
            colours = {"vmin": -reach, "vmax": reach, "cmap": "RdBu_r"}
        shown = (
            axes.pcolormesh(u, v, values.reshape(len(v), -1), **colours)
            if x is None
            else axes.scatter(x[:, 0], x[:, 1], s=8, c=values, **colours)
        )
        axes.add_patch(Rectangle(low, *(high - low), fill=False, linestyle="--"))
        axes.set(
            title=title,
            xlim=u[[0, -1]],
            ylim=v[[0, -1]],
            xlabel=literal(subject.inputs[0]),
            ylabel=literal(subject.inputs[1]),
        )
        figure.colorbar(shown, extend="both")
    return figure


def against_truth(subject: Subject, output: int) -> Figure:
    assert subject.data
    figure, data, name = Figure(figsize=(8, 3.8), layout="constrained"), subject.data, literal(subject.outputs[output])
    left, right = figure.subplots(1, 2)
    for label, rows, colour in (("test", data.test, COLOURS[3]), ("training", data.train, COLOURS[0])):
        if len(rows := thinned(rows, _DOTS)):
            true, predicted = data.y[rows, output], subject.predict(data.x[rows])[:, output]
            left.plot(true, predicted, ".", color=colour, markersize=3, label=label)
            right.plot(true, predicted - true, ".", color=colour, markersize=3)
    ends = left.get_xlim()
    left.plot(ends, ends, color="black", linewidth=0.8)
    right.axhline(0, color="black", linewidth=0.8)
    left.set(xlabel=f"true {name}", ylabel=f"predicted {name}")
    right.set(xlabel=f"true {name}", ylabel="residual")
    left.legend(frameon=False, markerscale=3)
    _leave_out_outliers(right, along_x_too=True)
    return figure


def _leave_out_outliers(axes: Any, along_x_too: bool = False) -> None:
    """Narrow the view of some residuals, and say what it leaves out."""
    x, residuals = np.concatenate([line.get_xydata() for line in axes.lines if line.get_marker() == "."]).T
    reach = _OUTLYING * np.nanquantile(np.abs(residuals), 0.97)
    is_outlier = np.abs(residuals) > reach
    if not (reach and is_outlier.any()):
        return
    limit = 1.1 * np.nanmax(np.abs(residuals[~is_outlier]))
    axes.set_ylim(-limit, limit)
    if along_x_too and (margin := np.ptp(x[~is_outlier]) / 20):
        axes.set_xlim(x[~is_outlier].min() - margin, x[~is_outlier].max() + margin)
    beyond = residuals[np.abs(residuals) > limit]
    if len(beyond):
        say_below(axes.figure, f"Residuals beyond the plot: {len(beyond):,}, up to {max(beyond, key=abs):.3g}.")


def confusion_matrix(subject: Subject) -> Figure:
    """Of a classifier with one output column, on the test rows if it has any."""
    assert subject.data
    data, (column,) = subject.data, subject.record.outputs
    split, rows = ("test", data.test) if len(data.test) else ("training", data.train)
    predicted, true = (
        each.ravel().astype(int) for each in as_classes(subject.predict(data.x[rows]) - 0.5, data.y[rows])
    )
    names = [literal(level[:12]) for level in column.levels or ("0", "1")]
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (true, predicted), 1)
    figure = Figure(figsize=(5.6, 4.8), layout="constrained")
    axes, step = figure.subplots(), math.ceil(len(names) / _MOST_LEVEL_NAMES)
    figure.colorbar(axes.imshow(counts, cmap="Blues", vmin=0), label=f"{split} rows")
    for (row, place), count in np.ndenumerate(counts) if step == 1 else ():
        axes.text(
            place, row, str(count), ha="center", va="center", color="white" if 2 * count > counts.max() else "black"
        )
    axes.set_xticks(range(0, len(names), step), names[::step], rotation=90 if sum(map(len, names[::step])) > 40 else 0)
    axes.set_yticks(range(0, len(names), step), names[::step])
    axes.set(xlabel=f"predicted {literal(column.name)}", ylabel=f"true {literal(column.name)}")
    return figure


def _draw_levels(axes: Any, subject: Subject, column: Column, places: range, output: int) -> None:
    fit = subject.predict(subject.at_each_level(column, places))[:, output]
    axes.plot(range(len(fit)), fit, "o", color="black", markersize=4, label="fit")
    step = math.ceil(len(fit) / _MOST_LEVEL_NAMES)
    names = [literal(level[:12]) for level in column.levels[::step]]
    is_crowded = sum(map(len, names)) > 20
    axes.set_xticks(range(0, len(fit), step), names, fontsize=8, rotation=90 if is_crowded else 0)
    axes.set(xlim=(-0.5, len(fit) - 0.5), xlabel=literal(column.name))


def slices(subject: Subject, output: int) -> Figure:
    """Of the columns along which the fit varies most."""

    def variation(column: Column, places: range) -> float:
        points = subject.at_each_level(column, places) if column.levels else subject.line(places[0], beyond=0, count=50)
        return float(np.ptp(subject.predict(points)[:, output]))

    ranked = sorted(subject.columns, key=lambda pair: -variation(*pair))
    shown = sorted(ranked[:MOST_SLICES], key=lambda pair: pair[1].start)
    columns = min(len(shown), 4)
    rows = math.ceil(len(shown) / columns)
    figure = Figure(figsize=(2.7 * columns + 0.5, 2.3 * rows + 0.6), layout="constrained")
    for place, (column, places) in enumerate(shown):
        axes = figure.add_subplot(rows, columns, place + 1)
        if column.levels:
            _draw_levels(axes, subject, column, places, output)
        else:
            _draw_line(axes, subject, places[0], output)
            axes.locator_params("x", nbins=4)
        axes.set_ylabel(literal(subject.outputs[output]) if place % columns == 0 else "")
    bottoms, tops = zip(*(axes.get_ylim() for axes in figure.axes), strict=True)
    for axes in figure.axes:  # on one scale, which shows how much each input matters
        axes.set_ylim(min(bottoms), max(tops))
    fullest = max((axes.get_legend_handles_labels() for axes in figure.axes), key=lambda pair: len(pair[0]))
    figure.legend(*fullest, loc="outside upper center", ncols=2, frameon=False)
    if len(ranked) > len(shown):
        say_below(
            figure, f"The {len(shown)} inputs that move the fit most; {len(ranked) - len(shown):,} more are not shown."
        )
    return figure
