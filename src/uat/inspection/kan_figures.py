"""The functions on a KAN's edges."""

import math
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure

from uat.inspection.subject import Subject
from uat.models.kan.module import KanLayer, KanModule
from uat.report.style import COLOURS, literal

MOST_EDGES = 30
_COLUMNS = 6
_POINTS = 400


class Edge(NamedTuple):
    layer: int
    source: int
    target: int
    x: np.ndarray
    y: np.ndarray


def edges(subject: Subject) -> list[Edge]:
    """Each over its grid. The inputs are in the data's units, and all else is standardised."""
    core, scaling, found = subject.model.core, subject.model.scaling, []
    assert isinstance(core, KanModule)
    for number, layer in enumerate(core.layers):
        assert isinstance(layer, KanLayer)
        x = torch.lerp(layer.box[0], layer.box[1], torch.linspace(0, 1, _POINTS).to(layer.box)[:, None])
        features = layer.features(x, core.intervals)
        values = torch.einsum("psf,tsf->stp", features, layer.weight.unflatten(1, features.shape[1:])).numpy()
        shown_x = x.numpy() if number else x.numpy() * scaling.scale[: scaling.inputs] + scaling.shift[: scaling.inputs]
        for source, target in np.ndindex(values.shape[:2]):
            points = slice(None) if number or source in subject.numeric else [0, -1]  # text is only ever 0 or 1
            found.append(Edge(number, source, target, shown_x[points, source], values[source, target][points]))
    return found


def largest(all_edges: list[Edge]) -> list[Edge]:
    """Those that vary most beside the others of their layer, in the network's order."""
    most = {edge.layer: 0.0 for edge in all_edges}
    for edge in all_edges:
        most[edge.layer] = max(most[edge.layer], np.ptp(edge.y))
    ranked = sorted(all_edges, key=lambda edge: -np.ptp(edge.y) / (most[edge.layer] or 1.0))
    return sorted(ranked[:MOST_EDGES], key=lambda edge: edge[:3])


def edge_functions(subject: Subject, shown: list[Edge]) -> Figure:
    columns = min(len(shown), _COLUMNS)
    rows, last = math.ceil(len(shown) / columns), max(edge.layer for edge in shown)
    figure = Figure(figsize=(max(1.65 * columns, 2.6 * min(columns, 3)), 1.6 * rows + 0.5), layout="constrained")
    for place, edge in enumerate(shown, 1):
        source = f"h{edge.layer}.{edge.source + 1}" if edge.layer else subject.inputs[edge.source]
        target = subject.outputs[edge.target] if edge.layer == last else f"h{edge.layer + 1}.{edge.target + 1}"
        axes = figure.add_subplot(rows, columns, place)
        axes.plot(edge.x, edge.y, "-" if len(edge.x) > 2 else "o", color=COLOURS[edge.layer % len(COLOURS)])
        axes.set_title(literal(f"{source[:12]} \N{RIGHTWARDS ARROW} {target[:12]}"), fontsize=9)
        axes.tick_params(labelsize=7)
        axes.locator_params(nbins=3)
    return figure
