"""The picture of a search."""

import math
from typing import Any

from matplotlib.figure import Figure

from uat.finding.policy import Attempt
from uat.finding.search import ModelSearch
from uat.report.style import COLOURS, MARKERS, legend_beside, literal, log_axis

_CLASSICAL = {"color": "0.45", "linestyle": ":", "fillstyle": "none"}


def search_figure(search: ModelSearch, named: Attempt) -> Figure:
    figure = Figure(layout="constrained")
    axes: Any = figure.subplots()
    tried = [each for each in search.attempts if 0 < each.excess < math.inf]
    kinds = list(dict.fromkeys(series.kind for series in search.all_series if series.is_trained))
    classical = [series for series in search.all_series if not series.is_trained]
    for series in search.all_series:
        lowest: dict[int, float] = {}
        for each in sorted(tried, key=lambda each: (each.params, each.excess)):
            if each.candidate.series is series:
                lowest.setdefault(each.params, each.excess)
        if series.is_trained:
            colour = COLOURS[kinds.index(series.kind) % len(COLOURS)]
            look = {"color": colour, "marker": MARKERS[((series.depth or 1) - 1) % len(MARKERS)]}
        else:
            look = _CLASSICAL | {"marker": MARKERS[(3 + classical.index(series)) % len(MARKERS)]}
        label = f"{series.kind}, depth {series.depth}" if series.depth else series.kind
        if lowest:
            axes.plot(list(lowest), list(lowest.values()), linewidth=1, markersize=5, label=literal(label), **look)
    axes.axhline(1, color="black", linewidth=1, label="the tolerance")
    ring = {"marker": "o", "markersize": 15, "fillstyle": "none", "color": "black", "linestyle": ""}
    if named in tried:
        axes.plot(named.params, named.excess, label="the smallest to pass" if named.passed else "the nearest", **ring)
    axes.set(xlabel="parameters", ylabel="error over the tolerance", title="The best trial of each size that was tried")
    log_axis(axes, "x")
    log_axis(axes, "y")
    legend_beside(figure, axes)
    return figure
