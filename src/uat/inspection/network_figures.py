"""Figures of what is inside a network."""

from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from uat.analysis import unit_contributions
from uat.analysis.lines import Segments
from uat.analysis.polygons import Partition
from uat.inspection.fit_figures import shade_beyond
from uat.inspection.subject import Subject
from uat.models.layers import Layers
from uat.report.style import COLOURS, literal, say_below

MOST_UNITS = 200
MOST_LAYERS = 6


def contributions(subject: Subject, first_kinks: np.ndarray) -> Figure:
    """Along the first input that is a number, for the first output."""
    axis = subject.numeric[0]
    x, figure = subject.line(axis), Figure(figsize=(8, 4.4), layout="constrained")
    parts, bias = unit_contributions(subject.model, x)
    parts, axes = parts[:, :, 0], figure.subplots()
    largest = np.argsort(-np.ptp(parts, axis=0))[:MOST_UNITS]
    pale = axes.plot(
        x[:, axis], parts[:, largest], color=COLOURS[0], alpha=0.45 if len(largest) < 30 else 0.2, linewidth=1
    )
    pale[0].set_label("a unit's weighted output")
    axes.plot(x[:, axis], parts.sum(axis=1) + bias[0], color="black", linewidth=2, label="their sum, with the bias")
    if len(first_kinks):
        place: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "label": "first-layer kinks, at -b/w"}
        axes.plot(first_kinks, np.full(len(first_kinks), 0.02), "^", color=COLOURS[3], markersize=5, **place)
    shade_beyond(axes, subject, axis)
    if parts.shape[1] > len(largest):
        say_below(figure, f"The {len(largest)} largest units; {parts.shape[1] - len(largest):,} more are not shown.")
    axes.set_ylabel("logit" if subject.model.loss.classifies else literal(subject.outputs[0]))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def layer_by_layer(subject: Subject, layers: Layers, line: Segments, positions: np.ndarray) -> Figure:
    """Each layer's units, and where they switch. `positions` maps the line's own positions to its input."""
    axis = subject.numeric[0]
    shown = min(len(line.switches), MOST_LAYERS)
    figure = Figure(figsize=(8, 1.45 * shown + 0.6), layout="constrained")
    x = subject.line(axis, beyond=0, count=2049)
    h, earlier = x, np.empty(0)
    for index, axes in enumerate(figure.subplots(shown, 1, sharex=True, squeeze=False)[:, 0]):
        h = np.maximum(h @ layers[index][0].T + layers[index][1], 0)
        new = np.interp(line.switches[index], line.edges[[0, -1]], positions)
        axes.plot(x[:, axis], h[:, :MOST_UNITS], color=COLOURS[0], alpha=0.5, linewidth=0.9)
        for places, colour in ((earlier, "0.75"), (new, COLOURS[3])):
            axes.vlines(
                places[:2000], 0, 1, transform=axes.get_xaxis_transform(), color=colour, linewidth=0.6, zorder=0
            )
        earlier = np.append(earlier, new)
        axes.set_title(
            f"layer {index + 1}: {len(new):,} new kinks, {len(earlier) + 1:,} segments", fontsize=10, loc="left"
        )
    axes.set(xlabel=literal(subject.inputs[axis]), xlim=positions)
    if len(line.switches) > shown:
        say_below(figure, f"The first {shown} layers; {len(line.switches) - shown:,} more are not shown.")
    return figure


def region_map(subject: Subject, regions: Partition) -> Figure:
    """On the plane of the first two inputs that are numbers."""
    figure, (across, up) = Figure(figsize=(7, 5.8), layout="constrained"), subject.numeric[:2]
    axes, centres = figure.subplots(), np.array([polygon.mean(axis=0) for polygon in regions.polygons])
    values = np.einsum("rk,rk->r", regions.gradients[:, 0], centres) + regions.offsets[:, 0]
    width = float(np.clip(12 / np.sqrt(regions.regions), 0.05, 0.9))
    patches = PolyCollection(regions.polygons, array=values, edgecolors="white", linewidths=width)
    axes.add_collection(patches)
    axes.set(
        xlim=subject.extent[:, across],
        ylim=subject.extent[:, up],
        xlabel=literal(subject.inputs[across]),
        ylabel=literal(subject.inputs[up]),
    )
    figure.colorbar(
        patches,
        label=f"{'logit' if subject.model.loss.classifies else literal(subject.outputs[0])} at each region's centre",
    )
    return figure
