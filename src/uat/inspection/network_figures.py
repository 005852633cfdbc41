"""Figures of what is inside a network."""

import itertools
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from uat.analysis import unit_contributions
from uat.analysis.lines import Segments
from uat.analysis.polygons import Partition
from uat.inspection.fit_figures import shade_beyond
from uat.inspection.subject import Subject
from uat.models.layers import Layers
from uat.report.style import COLOURS, literal

MOST_UNITS = 200
MOST_LAYERS = 6
MOST_NODES = 16


def contributions(subject: Subject, first_kinks: np.ndarray) -> Figure:
    """Along the first input, for the first output."""
    x, figure = subject.line(0), Figure(figsize=(8, 4.4), layout="constrained")
    parts, bias = unit_contributions(subject.model, x)
    parts, axes = parts[:, :, 0], figure.subplots()
    largest = np.argsort(-np.ptp(parts, axis=0))[:MOST_UNITS]
    pale = axes.plot(
        x[:, 0], parts[:, largest], color=COLOURS[0], alpha=0.45 if len(largest) < 30 else 0.2, linewidth=1
    )
    pale[0].set_label("a unit's weighted output")
    axes.plot(x[:, 0], parts.sum(axis=1) + bias[0], color="black", linewidth=2, label="their sum, with the bias")
    if len(first_kinks):
        place: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "label": "first-layer kinks, at -b/w"}
        axes.plot(first_kinks, np.full(len(first_kinks), 0.02), "^", color=COLOURS[3], markersize=5, **place)
    shade_beyond(axes, subject, 0)
    axes.set_ylabel("logit" if subject.model.loss.classifies else literal(subject.outputs[0]))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def layer_by_layer(subject: Subject, layers: Layers, line: Segments, positions: np.ndarray) -> Figure:
    """Each layer's units, and where they switch. `positions` maps the line's own positions to the first input."""
    shown = min(len(line.switches), MOST_LAYERS)
    figure = Figure(figsize=(8, 1.45 * shown + 0.6), layout="constrained")
    x = subject.line(0, beyond=0, count=2049)
    h, earlier = x, np.empty(0)
    for index, axes in enumerate(figure.subplots(shown, 1, sharex=True, squeeze=False)[:, 0]):
        h = np.maximum(h @ layers[index][0].T + layers[index][1], 0)
        new = np.interp(line.switches[index], line.edges[[0, -1]], positions)
        axes.plot(x[:, 0], h[:, :MOST_UNITS], color=COLOURS[0], alpha=0.5, linewidth=0.9)
        for places, colour in ((earlier, "0.75"), (new, COLOURS[3])):
            axes.vlines(
                places[:2000], 0, 1, transform=axes.get_xaxis_transform(), color=colour, linewidth=0.6, zorder=0
            )
        earlier = np.append(earlier, new)
        axes.set_title(
            f"layer {index + 1}: {len(new):,} new kinks, {len(earlier) + 1:,} segments", fontsize=10, loc="left"
        )
    axes.set(xlabel=literal(subject.inputs[0]), xlim=positions)
    return figure


def region_map(subject: Subject, regions: Partition) -> Figure:
    figure = Figure(figsize=(7, 5.8), layout="constrained")
    axes, centres = figure.subplots(), np.array([polygon.mean(axis=0) for polygon in regions.polygons])
    values = np.einsum("rk,rk->r", regions.gradients[:, 0], centres) + regions.offsets[:, 0]
    width = float(np.clip(12 / np.sqrt(regions.regions), 0.05, 0.9))
    patches = PolyCollection(regions.polygons, array=values, edgecolors="white", linewidths=width)
    axes.add_collection(patches)
    axes.set(
        xlim=subject.extent[:, 0],
        ylim=subject.extent[:, 1],
        xlabel=literal(subject.inputs[0]),
        ylabel=literal(subject.inputs[1]),
    )
    figure.colorbar(
        patches,
        label=f"{'logit' if subject.model.loss.classifies else literal(subject.outputs[0])} at each region's centre",
    )
    return figure


def diagram(subject: Subject, layers: Layers, dead: list[np.ndarray]) -> Figure:
    """A gated unit is drawn with its gate's weights."""
    sizes = [len(subject.inputs), *(weight.shape[1] for weight, _ in layers[1:]), len(subject.outputs)]
    heights = [(min(size, MOST_NODES) - 1) / 2 - np.arange(min(size, MOST_NODES)) for size in sizes]
    labelled = all(a * b <= 9 for a, b in itertools.pairwise(sizes)) and len(layers) <= 6
    tallest = max(map(len, heights))
    figure = Figure(
        figsize=(min(2.0 * len(sizes), 12), 1.2 + tallest * (0.9 if labelled else 0.33)), layout="constrained"
    )
    axes = figure.subplots()
    for index, (weight, bias) in enumerate(layers):
        before, after = heights[index : index + 2]
        weight = weight[: len(after), : len(before)]
        lines = [[(index, a), (index + 1, b)] for b in after for a in before]
        widths = 0.15 + 2.5 * np.abs(weight).ravel() / (np.abs(weight).max() or 1)
        axes.add_collection(
            LineCollection(
                lines, colors=np.where(weight.ravel() >= 0, COLOURS[0], COLOURS[3]), linewidths=widths, alpha=0.7
            )
        )
        if labelled:
            box = {"facecolor": "white", "linewidth": 0, "pad": 1}
            for ((_, a), (_, b)), value in zip(lines, weight.ravel(), strict=True):
                share = 0.5 if 1 in weight.shape else 0.78
                axes.text(
                    index + share, a + share * (b - a), f"{value:.3g}", ha="center", va="center", size=8, bbox=box
                )
            for height, value in zip(after, bias, strict=False):
                axes.annotate(
                    f"b = {value:.3g}", (index + 1, height), (0, 11), textcoords="offset points", ha="center", size=8
                )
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
