"""The plot of test error against parameters."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uat.records.record import Record
from uat.records.store import write_atomically
from uat.report.groups import panels
from uat.report.style import COLOURS, render

_MARKERS = "osD^v<>P"


def write_report(records: Sequence[Record], folder: Path) -> dict[str, Path]:
    """Returns what was written, by name."""
    from matplotlib.figure import Figure

    shown = [panel for panel in panels(records) if "test_rmse" in panel.points[0].records[0].results]
    if not shown:
        return {}
    columns = min(len(shown), 2)
    figure = Figure(figsize=(8 * columns, 4.8 * math.ceil(len(shown) / columns)), layout="constrained")
    for index, panel in enumerate(shown):
        axes = figure.add_subplot(math.ceil(len(shown) / columns), columns, index + 1)
        for number, series in enumerate(sorted({point.series for point in panel.points})):
            points = [point for point in panel.points if point.series == series]
            params = [point.params for point in points]
            low, middle, high = np.transpose([np.quantile(point.values("test_rmse"), (0, 0.5, 1)) for point in points])
            colour = COLOURS[number % len(COLOURS)]
            axes.plot(params, middle, marker=_MARKERS[number % len(_MARKERS)], color=colour, label=series)
            axes.fill_between(params, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.set(xscale="log", yscale="log", xlabel="parameters", ylabel="test RMSE (median and range over seeds)")
        axes.set_title(panel.title, parse_math=False)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    path = folder / "figures" / "error_vs_params.png"
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, render(figure))
    return {"Plot": path}
