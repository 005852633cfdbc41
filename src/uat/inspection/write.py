"""Putting together the page about one trial."""

import contextlib
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from uat import analysis
from uat.analysis.networks import relu_layers
from uat.data.dataset import thinned
from uat.errors import UatError
from uat.exporting.formula import network_layers, rounded_formula
from uat.exporting.write import has_formula
from uat.fitting.results import DEAD_RANGE
from uat.inspection import fit_figures, kan_figures, network_figures
from uat.inspection.diagram import diagram
from uat.inspection.subject import Subject
from uat.models.kan.design import Kan
from uat.records.outputs import OutputFolder
from uat.records.store import trial_folder
from uat.records.table import cell
from uat.report.groups import value
from uat.report.page import Page, number
from uat.report.style import render

_HEADLINE = ("params", "test_accuracy", "train_rmse", "val_rmse", "test_rmse", "test_max_error", "limit_rmse", "ended")
_MOST_OUTPUTS = 4
_SMALL = 80
"""A model with at most so many parameters is shown as a formula."""


class _Writer:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.page = Page(subject.record.trial)
        self.figures: dict[str, bytes] = {}

    def show(self, name: str, figure: Figure, caption: str) -> None:
        png = self.figures[name] = render(figure)
        self.page.figure(png, caption)

    def fit(self) -> None:
        subject = self.subject
        inputs = len(subject.inputs) if len(subject.numeric) == len(subject.inputs) else None  # with text, only slices
        self.page.heading("The fit")
        self.page.items([subject.missing] if subject.missing else [], "warning")
        has_classes = "train_accuracy" in subject.record.results and len(subject.record.outputs) == 1
        if has_classes and subject.data:
            self.show("confusion", fit_figures.confusion_matrix(subject), "The confusion matrix.")
        if len(subject.outputs) > _MOST_OUTPUTS:
            self.page.text(f"These are the first {_MOST_OUTPUTS} of its {len(subject.outputs):,} outputs.")
        for output in range(min(len(subject.outputs), _MOST_OUTPUTS)):
            suffix = f"_{output}" if output else ""
            if inputs == 1:
                self.show(
                    f"fit{suffix}",
                    fit_figures.curve(subject, output),
                    "Grey marks what lies beyond the training range.",
                )
                continue
            if inputs == 2:
                self.show(
                    f"fit{suffix}", fit_figures.surfaces(subject, output), "The dashed box is the training range."
                )
            if subject.data and not has_classes:
                self.show(
                    f"predicted{suffix}", fit_figures.against_truth(subject, output), "Predicted against true values."
                )
            caption = "Along each input, with the others at their means or commonest values. Grey is beyond the data."
            self.show(f"slices{suffix}", fit_figures.slices(subject, output), caption)

    def units(self) -> None:
        subject, kinks = self.subject, np.empty(0)
        if subject.piecewise_linear and len(subject.inputs) == 1:
            weight, bias = relu_layers(subject.model)[0]
            kinks = -bias[weight[:, 0] != 0] / weight[weight[:, 0] != 0, 0]
        figure = network_figures.contributions(subject, kinks)
        self.page.heading("The units")
        along = " The other inputs are at their means or commonest values." if len(subject.inputs) > 1 else ""
        self.show("units", figure, f"The output is the sum of what the last hidden layer's units give.{along}")

    def pieces(self) -> None:
        subject, net = self.subject, self.subject.net
        assert net
        self.page.heading("The linear pieces")
        axis, *others = subject.numeric
        ends = subject.line(axis, beyond=0, count=2)
        try:
            line = analysis.segments(subject.model, *ends)
            where = "On the training range" if net.inputs == 1 else f"Along {subject.inputs[axis]}"
            self.page.text(_counts(where, line.regions, line.pieces, analysis.max_pieces(net.widths)))
            figure = network_figures.layer_by_layer(subject, relu_layers(subject.model), line, ends[:, axis])
            self.show(
                "layers",
                figure,
                "Each layer's units (blue) switch at new kinks (orange) between the earlier ones (grey).",
            )
            if others:
                pair = [axis, others[0]]
                origin = np.where(np.isin(np.arange(net.inputs), pair), 0.0, ends[0])
                plane = analysis.partition(subject.model, subject.extent[:, pair].T, origin, np.eye(net.inputs)[pair])
                names = " and ".join(subject.inputs[each] for each in pair)
                where = "On the training range" if net.inputs == 2 else f"On the plane of {names}"
                self.page.text(_counts(where, plane.regions, plane.pieces, analysis.max_pieces(net.widths, 2)))
                self.show(
                    "regions", network_figures.region_map(subject, plane), "The network is linear on each polygon."
                )
        except UatError as error:
            self.page.items([str(error)], "warning")

    def structure(self) -> None:
        subject, dead = self.subject, _dead_units(self.subject)
        self.page.heading("The network")
        listed = [
            f"layer {index}: {', '.join(map(str, np.flatnonzero(is_dead)[:40] + 1))}"
            for index, is_dead in enumerate(dead, 1)
            if is_dead.any()
        ]
        if dead:
            count = f"{sum(is_dead.sum() for is_dead in dead)} of {sum(map(len, dead))} units are dead"
            self.page.text(f"{count}: they put out one value on all training rows. {'; '.join(listed).capitalize()}")
        caption = "Weights in the data's units: blue is positive, orange negative, thicker larger. Dead units are dark."
        assert subject.net
        if subject.net.unit.gated:
            caption += " A cross multiplies the activated gate (solid) by its linear partner (dashed)."
        if subject.net.residual:
            caption += " An arrow adds a unit's output to the next layer's."
        self.show("diagram", diagram(subject, network_layers(subject.model), dead), caption)

    def edges(self) -> None:
        edges = kan_figures.edges(self.subject)
        shown = kan_figures.largest(edges)
        self.page.heading("The edges")
        caption = "Each node is the sum of its incoming edges' functions. h2.1 is the first node of hidden layer 2."
        if len(shown) < len(edges):
            caption += f" These are the {len(shown)} that vary most; {len(edges) - len(shown):,} more are not shown."
        self.show("edges", kan_figures.edge_functions(self.subject, shown), caption)

    def as_formula(self) -> None:
        subject = self.subject
        collapses = subject.net and subject.net.plain and subject.net.name == "identity"
        if value(subject.record, "params") <= _SMALL or (collapses and subject.design.inputs <= _SMALL):
            text, digits = rounded_formula(subject.whole)
            self.page.heading("The formula")
            if collapses:
                self.page.text("A linear stack of any depth collapses to this.")
            self.page.text(f"Rounded to {digits} digits, which moves it by less than a tenth of its training RMSE.")
            self.page.code(text)


def _counts(where: str, regions: int, pieces: int, most: int) -> str:
    bound = number(most if most < 10**15 else float(min(most, 10**308)))
    return (
        f"{where} there are {pieces:,} distinct linear pieces, in {regions:,} activation regions. "
        f"No weights give this architecture more than {bound}."
    )


def _dead_units(subject: Subject) -> list[np.ndarray]:
    if subject.data is None:
        return []
    h, dead = subject.model.standardise(torch.tensor(subject.data.x[thinned(subject.data.train)])), []
    for layer in subject.model.core.get_submodule("hidden").children():
        h = layer(h)
        dead.append(np.ptp(h.numpy(), axis=0) <= DEAD_RANGE)
    return dead


def inspect(trial: str | PathLike[str], out: str | PathLike[str] | None = None, trust: bool = False) -> Path:
    """Write the page about a trial, by default as inspect.html in its folder, and return its path.

    The figures also go into a folder of the page's name.
    """
    path = Path(out or trial_folder(trial) / "inspect.html")
    path = path if path.suffix else path / "inspect.html"
    folder = OutputFolder(path.parent)
    folder.check([path.name])
    subject = Subject.open(Path(trial), trust)
    writer, record = _Writer(subject), subject.record
    shown = {key: record.results[key] for key in _HEADLINE if key in record.results}
    writer.page.table([key.replace("_", " ") for key in shown], [list(shown.values())])
    writer.fit()
    if subject.numeric:
        with contextlib.suppress(UatError):  # not a network that ends in a linear layer
            writer.units()
        if subject.piecewise_linear:
            writer.pieces()
    if subject.net:
        writer.structure()
    if isinstance(subject.design, Kan):
        writer.edges()
    if has_formula(subject.design):
        writer.as_formula()
    writer.page.heading("The trial")
    writer.page.items(record.notes)
    writer.page.table(
        ["Setting or result", "Value"],
        [(key, str(cell(value))) for key, value in (record.settings | record.results).items()],
    )
    figures = {f"{path.stem}/{name}.png": png for name, png in writer.figures.items()}
    folder.write(figures | {path.name: writer.page.html()})
    return path
