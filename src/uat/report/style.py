"""What all figures share."""

import io
import math
import re
import warnings
from typing import TYPE_CHECKING, Any

from uat.errors import UatError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
"""Okabe and Ito's palette, which stays distinct under colour blindness."""
MARKERS = "os^Dv<>PXh*"
DASHES = ("-", "--", ":", "-.")
_ROUND_STEPS = ((1,), (1, 3), (1, 2, 5), (1, 2, 3, 5), (1, 1.5, 2, 3, 5, 7))
HEAT_MAP = "heat map"
"""The `gid` of its axes."""
_TWO_MAPS_WIDE = 5.0
_MOST_TICKS = 8
_UNITS = {"in": 1.0, "cm": 1 / 2.54, "mm": 1 / 25.4, "pt": 1 / 72.27}
_PAPER_POINTS = 8
_LEGEND_ROWS, _LEGEND_ENTRIES, _LEGEND_CHARACTERS = 24, 72, 56


def nth_look(index: int) -> dict[str, Any]:
    """Colour is never the only difference between two lines."""
    dashes = DASHES[index // len(COLOURS) % len(DASHES)]
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)], "linestyle": dashes}


def literal(text: str) -> str:
    """Users' text, safe from Matplotlib's mathematics and from its hiding of labels that start with _."""
    shown = f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text
    return shown.replace("$", r"\$")


def log_ticks(low: float, high: float) -> list[float]:
    """The roundest that are at least three, and leave no more than a quarter of the axis bare at either end."""
    from matplotlib import ticker

    span, decades = math.log10(high / low), range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in _ROUND_STEPS:
        ticks = [tick for decade in decades for step in steps if low <= (tick := float(f"{step}e{decade}")) <= high]
        if len(ticks) >= 3 and max(math.log10(ticks[0] / low), math.log10(high / ticks[-1])) <= span / 4:
            return ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]
    return [tick for tick in ticker.MaxNLocator(5).tick_values(low, high) if low <= tick <= high]


def say_below(figure: Figure, text: str) -> None:
    """What it leaves out. That is part of the picture, so that it is not lost with the caption."""
    figure.supxlabel(" ".join(filter(None, [figure.get_supxlabel(), text])), fontsize=9, wrap=True)


def log_axis(axes: Any, which: str) -> None:
    """A log scale with plain labels that reach across it and do not collide, however narrow or wide the range."""
    from matplotlib import ticker

    class Spread(ticker.Locator):
        def __call__(self) -> list[float]:
            return log_ticks(*sorted(axis.get_view_interval()))

    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set_major_locator(Spread())
    axis.set_major_formatter(
        lambda value, _: (
            f"{value:,.6g}"
            if 1e-3 <= value < 1e6
            else f"{value:.3g}"
            if value >= 1e6
            else f"{value:.2e}".replace(".00", "")
        )
    )
    axis.set_minor_locator(ticker.NullLocator())
    axes.grid(color="0.92", linewidth=0.6)
    axes.set_axisbelow(True)


def legend_beside(figure: Figure, axes: Any, size: tuple[float, float] = (6.2, 4.6)) -> None:
    """Size the figure so that its plots keep `size`, with the legend of one or several axes clear of them."""
    drawn: dict[str, Any] = {}
    for each in axes if isinstance(axes, list) else [axes]:
        drawn |= {label: handle for handle, label in zip(*each.get_legend_handles_labels(), strict=True)}
    labels, handles = list(drawn), list(drawn.values())
    if len(labels) > _LEGEND_ENTRIES:
        say_below(figure, f"The legend leaves out {len(labels) - _LEGEND_ENTRIES:,} lines.")
        handles, labels = handles[:_LEGEND_ENTRIES], labels[:_LEGEND_ENTRIES]
    labels = [label if len(label) <= _LEGEND_CHARACTERS else f"{label[:24]}...{label[-29:]}" for label in labels]
    columns = math.ceil(len(labels) / _LEGEND_ROWS) or 1
    width = columns * (0.7 + 0.068 * max(map(len, labels), default=0))
    figure.set_size_inches(size[0] + width, max(size[1], 0.4 + 0.2 * math.ceil(len(labels) / columns)))
    figure.legend(handles, labels, loc="outside right center", ncols=columns, frameon=False, fontsize=9, handlelength=3)


def inches(width: str | float) -> float:
    """From a number of inches, or a length such as 3.25in, 85mm or 246pt."""
    match = re.fullmatch(rf"(\d+\.?\d*) ?({'|'.join(_UNITS)})?", str(width))
    if not (match and 1.5 <= (length := float(match[1]) * _UNITS[match[2] or "in"]) <= 50):
        raise UatError(f"The width {width!r} must be a length from 1.5in to 50in, such as 3.25in, 85mm or 246pt.")
    return length


def fit_to_width(figure: Any, width: float) -> None:
    """For print at its own size: so many inches wide, with small type, and the legend above."""
    from matplotlib.text import Text

    size, legend_height = figure.get_size_inches(), 0.0
    for legend in list(figure.legends):
        size[0] -= legend.get_window_extent().width / figure.dpi
        labels = [text.get_text() for text in legend.get_texts()]
        columns = max(int(width / (0.55 + 0.056 * max(map(len, labels), default=0))), 1)
        legend.remove()
        figure.legend(
            legend.legend_handles, labels, loc="outside upper center", ncols=columns, frameon=False, fontsize=7
        )
        legend_height = 0.15 * math.ceil(len(labels) / columns)
    for text in figure.findobj(Text):
        text.set_fontsize(min(float(text.get_fontsize()), _PAPER_POINTS))
    for axes in figure.axes:
        axes.tick_params(labelsize=_PAPER_POINTS - 1)
    figure.set_size_inches(width, width * size[1] / size[0] + legend_height + 0.2)
    _fit_heat_maps(figure, width)


def _fit_heat_maps(figure: Any, width: float) -> None:
    """In a narrow column they go one above another, and lose the numbers that would not fit their cells."""
    maps = [axes for axes in figure.axes if axes.get_gid() == HEAT_MAP]
    if len(maps) > 1 and width < _TWO_MAPS_WIDE:
        grid = figure.add_gridspec(len(maps), 1)
        for index, axes in enumerate(maps):
            axes.set_subplotspec(grid[index])
        figure.set_size_inches(width, 0.3 + 0.55 * width * len(maps))
    if maps:
        figure.draw_without_rendering()
    for axes in maps:
        cell_width = axes.get_window_extent().width / abs(axes.get_xlim()[1] - axes.get_xlim()[0])
        for text in axes.texts:
            text.set_fontsize(_PAPER_POINTS - 2)
        if any(text.get_window_extent().width > cell_width for text in axes.texts):
            for text in list(axes.texts):
                text.remove()


def render(figure: Figure, kind: str = "png", dpi: int = 130) -> bytes:
    """A PDF embeds TrueType fonts, since publishers refuse Matplotlib's usual Type 3."""
    from matplotlib import rc_context

    content = io.BytesIO()
    # The warnings are of letters that the font lacks.
    with warnings.catch_warnings(action="ignore", category=UserWarning), rc_context({"pdf.fonttype": 42}):
        figure.savefig(content, format=kind, dpi=dpi)
    figure.set_layout_engine("none")  # a second format need not lay it out again
    return content.getvalue()
