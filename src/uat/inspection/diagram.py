"""A network drawn as nodes and edges."""

import itertools
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from uat.inspection.subject import Subject
from uat.models.layers import Layers
from uat.report.style import COLOURS, literal

MOST_NODES = 16
_PARTNER_OFFSET = 0.14
"""A gated unit's two sums arrive this far above and below its middle."""
_LABEL_AT = 0.75
"""Along an edge. Between layers of up to 3, no two labels are then at one height."""


def _edges(axes: Any, layer: int, weight: np.ndarray, starts: np.ndarray, ends: np.ndarray, **look: Any) -> list[Any]:
    lines = [[(layer, start), (layer + 1, end)] for end in ends for start in starts]
    values = weight[: len(ends), : len(starts)].ravel()
    widths = 0.15 + 2.5 * np.abs(values) / (np.abs(values).max() or 1)
    colours = np.where(values >= 0, COLOURS[0], COLOURS[3])
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=widths, alpha=0.7, **look))
    return list(zip(lines, values, strict=True))


def _labels(axes: Any, layer: int, edges: list[Any], bias: np.ndarray, heights: np.ndarray) -> None:
    box = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
    share = _LABEL_AT if 1 < len(heights) < len(edges) else 0.5
    for ((_, start), (_, end)), value in edges:
        axes.text(
            layer + share, start + share * (end - start), f"{value:.3g}", ha="center", va="center", size=8, bbox=box
        )
    for height, value in zip(heights, bias, strict=False):
        axes.annotate(f"b = {value:.3g}", (layer + 1, height), (-8, 10), textcoords="offset points", size=8)


def _skips(axes: Any, layer: int, heights: np.ndarray) -> None:
    arrow = {"arrowstyle": "->", "color": "0.25", "connectionstyle": "arc3,rad=-0.12", "shrinkA": 8, "shrinkB": 8}
    for height in heights:
        axes.annotate("", (layer + 1, height), (layer, height), arrowprops=arrow)


def diagram(subject: Subject, layers: Layers, dead: list[np.ndarray]) -> Figure:
    net = subject.net
    assert net
    sizes = [net.inputs, *net.widths, net.outputs]
    heights = [(min(size, MOST_NODES) - 1) / 2 - np.arange(min(size, MOST_NODES)) for size in sizes]
    is_plain = not (net.unit.gated or net.residual)
    labelled = is_plain and all(a * b <= 9 for a, b in itertools.pairwise(sizes)) and len(layers) <= 4
    tallest = max(map(len, heights))
    height_of_a_node = 0.9 if labelled or tallest <= 4 else 0.33
    figure = Figure(figsize=(min(2.4 * len(sizes), 12), 1.2 + tallest * height_of_a_node), layout="constrained")
    axes = figure.subplots()
    for index, (weight, bias) in enumerate(layers):
        before, after = heights[index : index + 2]
        is_hidden = index < len(net.widths)
        if is_hidden and net.unit.gated:
            offset, width = _PARTNER_OFFSET * 0.33 / height_of_a_node, net.widths[index]
            _edges(axes, index, weight[:width], before, after + offset)
            _edges(axes, index, weight[width:], before, after - offset, linestyles="dashed")
            axes.scatter(np.full(len(after), index + 1), after, 40, "black", marker="x", linewidths=1, zorder=4)
        else:
            edges = _edges(axes, index, weight, before, after)
            if labelled:
                _labels(axes, index, edges, bias, after)
        if is_hidden and net.skips(index):
            _skips(axes, index, after)
    for index, column in enumerate(heights):
        off = dead[index - 1][: len(column)] if 0 < index <= len(dead) else np.zeros(len(column), bool)
        axes.scatter(
            np.full(len(column), index), column, 170, np.where(off, "0.35", "white"), edgecolors="black", zorder=3
        )
        if sizes[index] > len(column):
            axes.text(index, column[-1] - 0.9, f"+{sizes[index] - len(column)}", ha="center", size=9)
    for names, index, side in ((subject.inputs, 0, -1), (subject.outputs, len(layers), 1)):
        for name, height in zip(names, heights[index], strict=False):
            axes.annotate(
                literal(name[:24]),
                (index, height),
                (12 * side, 0),
                textcoords="offset points",
                va="center",
                ha="left" if side > 0 else "right",
            )
    axes.set(xlim=(-0.3, len(layers) + 0.3), ylim=(-tallest / 2 - 0.6, tallest / 2))
    axes.axis("off")
    return figure
