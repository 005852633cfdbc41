"""What all figures share."""

import io
import math
import warnings
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
"""Okabe and Ito's palette, which stays distinct under colour blindness."""
MARKERS = "os^Dv<>PXh*"
DASHES = ("-", "--", ":", "-.")
_LEGEND_ROWS, _LEGEND_ENTRIES, _LEGEND_CHARACTERS = 24, 72, 56


def nth_look(index: int) -> dict[str, Any]:
    """Colour is never the only difference between two lines."""
    dashes = DASHES[index // len(COLOURS) % len(DASHES)]
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)], "linestyle": dashes}


def literal(text: str) -> str:
    """Users' text, safe from Matplotlib's mathematics and from its hiding of labels that start with _."""
    shown = f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text
    return shown.replace("$", r"\$")


def log_axis(axes: Any, which: str) -> None:
    """A log scale with plain labels that do not collide, however narrow the range."""
    from matplotlib import ticker

    axes.set(**{f"{which}scale": "log"})
    axis, (low, high) = getattr(axes, f"{which}axis"), getattr(axes, f"get_{which}lim")()
    decades = math.log10(high / low)
    if decades < 2.5:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)) if decades > 0.7 else ticker.MaxNLocator(5))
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


def legend_beside(figure: "Figure", axes: Any, size: tuple[float, float] = (6.2, 4.6)) -> None:
    """Size the figure so that its plots keep `size`, with the legend clear of them."""
    handles, labels = (each[:_LEGEND_ENTRIES] for each in axes.get_legend_handles_labels())
    labels = [label if len(label) <= _LEGEND_CHARACTERS else f"{label[:24]}...{label[-29:]}" for label in labels]
    columns = math.ceil(len(labels) / _LEGEND_ROWS) or 1
    width = columns * (0.7 + 0.068 * max(map(len, labels), default=0))
    figure.set_size_inches(size[0] + width, max(size[1], 0.4 + 0.2 * math.ceil(len(labels) / columns)))
    figure.legend(handles, labels, loc="outside right center", ncols=columns, frameon=False, fontsize=9, handlelength=3)


def render(figure: "Figure", kind: str = "png") -> bytes:

    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of letters that the font lacks
        figure.savefig(content, format=kind, dpi=130)
    figure.set_layout_engine("none")  # a second format need not lay it out again
    return content.getvalue()
