"""The page's plots."""

from collections.abc import Callable
from typing import Any

import numpy as np
from bokeh.layouts import row
from bokeh.models import (
    BoxAnnotation,
    ColorBar,
    ColumnDataSource,
    CustomJSTickFormatter,
    Legend,
    LinearColorMapper,
    PlainText,
    PointDrawTool,
    Range1d,
)
from bokeh.plotting import figure
from bokeh.transform import transform

from uat import analysis
from uat.data.dataset import thinned, value_names
from uat.errors import UatError
from uat.lab.experiment import Experiment, LiveFit
from uat.models.architecture import Architecture
from uat.report.style import COLOURS

_LINE_POINTS, _SIDE, _DOTS, _MOST_REGIONS = 301, 60, 1000, 6000
_FEW_DOTS = 60
"""More are drawn small, or they would hide the fit."""
_PLAIN_TICK = "return tick < 1e-3 ? tick.toExponential(1).replace('.0', '') : `${+tick.toPrecision(3)}`"


def _source(name: str, columns: str = "x y") -> ColumnDataSource:
    return ColumnDataSource({column: [] for column in columns.split()}, name=name)


def _figure(name: str, **options: Any) -> Any:
    plot: Any = figure(name=name, sizing_mode="stretch_both", **options)
    plot.toolbar.logo, plot.grid.grid_line_alpha = None, 0.5
    plot.axis.axis_label_text_font_style, plot.axis.major_label_text_font_size = "normal", "13px"
    return plot


def _apart(lines: Any) -> np.ndarray:
    """Many lines as one, with a gap after each. One array reaches the browser far sooner than many."""
    return np.concatenate([np.append(line, np.nan) for line in lines] or [np.empty(0)]).astype(np.float32)


def _net(fit: LiveFit) -> Architecture | None:
    return fit.trial.design if isinstance(fit.trial.design, Architecture) else None


class Plots:
    def __init__(self, on_edit: Callable[[list[tuple[float, float]]], None]) -> None:
        lines = ("train", "test", "truth", "fit", "rival_fit", "hinges", "bias", "kinks", "edges")
        self._data = {name: _source(name) for name in lines} | {"dots": _source("dots", "x y value")}
        self._data |= {name: _source(name, "image x y dw dh") for name in ("image", "true_image")}
        self._data |= {name: _source(name, "step train test") for name in ("loss", "rival_loss")}
        self._drawing = False
        self.drawn_rows = np.arange(0)
        """The training rows that are on the plot."""
        self.line, self.loss = self._line_plot(), self._loss_plot()
        self._fitted_surface, self._true_surface = self._surface_plots()
        self.surfaces = row(self._fitted_surface, self._true_surface, name="surface", sizing_mode="stretch_both")

        def edited(attr: str, old: Any, new: Any) -> None:
            if not self._drawing:
                on_edit(list(zip(new["x"], new["y"], strict=True)))

        self._data["train"].on_change("data", edited)

    def _line_plot(self) -> Any:
        plot, data = _figure("line", x_range=Range1d(), y_range=Range1d(), tools="pan,wheel_zoom,save"), self._data
        self._shades = [BoxAnnotation(fill_color="#888", fill_alpha=0.12, line_alpha=0) for _ in range(2)]
        drawn = {
            "test": plot.scatter(source=data["test"], size=3, color="#999", alpha=0.5),
            "truth": plot.line(source=data["truth"], line_width=5, color=COLOURS[1], alpha=0.6),
            "units": plot.line(source=data["hinges"], line_width=1.3, color=COLOURS[0], alpha=0.35),
            "bias": plot.line(source=data["bias"], line_width=1.3, color=COLOURS[0], alpha=0.6, line_dash="dotted"),
            "compared": plot.line(source=data["rival_fit"], line_width=2.5, color=COLOURS[2], line_dash="dashed"),
            "fit": plot.line(source=data["fit"], line_width=2.5, color="black"),
            "kinks": plot.scatter(source=data["kinks"], size=8, marker="diamond", color=COLOURS[3]),
            "training": plot.scatter(source=data["train"], size=9, fill_color=COLOURS[5], line_color="#235"),
        }
        self._training_dots = drawn["training"].glyph
        draw = PointDrawTool(renderers=[drawn["training"]], description="Drag a point, or click to add one")
        plot.add_tools(draw)
        plot.toolbar.active_drag = plot.toolbar.active_tap = draw
        items = [(name, [renderer]) for name, renderer in drawn.items()]
        plot.add_layout(
            Legend(
                items=items,
                orientation="horizontal",
                click_policy="hide",
                border_line_alpha=0,
                spacing=6,
                padding=2,
                glyph_width=16,
                label_standoff=3,
            ),
            "above",
        )
        for shade in self._shades:
            plot.add_layout(shade)
        return plot

    def _surface_plots(self) -> tuple[Any, Any]:
        """The fit and the truth, on the same axes and colours."""
        ranges, colours = {"x_range": Range1d(), "y_range": Range1d()}, LinearColorMapper(palette="Viridis256")
        fitted = _figure(
            "fitted_surface", title="The fit", tools="pan,wheel_zoom,save", toolbar_location="left", **ranges
        )
        true = _figure("true_surface", title="The target, and the training points", toolbar_location=None, **ranges)
        for plot, name in ((fitted, "image"), (true, "true_image")):
            plot.image("image", "x", "y", "dw", "dh", source=self._data[name], color_mapper=colours)
        fitted.line(source=self._data["edges"], color="white", line_width=0.8)
        true.scatter(source=self._data["dots"], size=7, fill_color=transform("value", colours), line_color="black")
        true.add_layout(ColorBar(color_mapper=colours, width=12), "right")
        self._colours = colours
        return fitted, true

    def _loss_plot(self) -> Any:
        plot = _figure(
            "losses", y_axis_type="log", x_axis_label="step", y_axis_label="RMSE", toolbar_location=None, tools=""
        )
        on_test, on_train = [], []
        for name, colour in (("loss", "black"), ("rival_loss", COLOURS[2])):
            look = {"source": self._data[name], "color": colour}
            on_test.append(plot.line("step", "test", line_width=2, **look))
            on_train.append(plot.line("step", "train", line_width=1.5, line_dash="dotted", **look))
        items = [("test", on_test[:1]), ("train", on_train[:1]), ("compared", on_test[1:])]
        plot.yaxis.ticker.update(desired_num_ticks=3, num_minor_ticks=0)
        plot.yaxis.formatter = CustomJSTickFormatter(code=_PLAIN_TICK)
        plot.xaxis.ticker.desired_num_ticks = 3
        small = {"padding": 0, "margin": 0, "glyph_width": 14, "label_text_font_size": "12px", "border_line_alpha": 0}
        plot.add_layout(Legend(items=items, orientation="horizontal", **small), "above")
        return plot

    def _set(self, name: str, **columns: Any) -> None:
        self._data[name].data = columns

    def frame(self, experiment: Experiment, beyond: bool, keep_view: bool) -> None:
        """What stays the same while a network trains."""
        sample, (low, high) = experiment.main.sample, experiment.extent
        data, margin = sample.dataset, (0.6 if beyond else 0.04) * np.where(high > low, high - low, 1.0)
        self._ends, inputs = np.array([low - margin, high + margin]), value_names(sample.source.inputs)
        self.line.visible, self.surfaces.visible, self._drawing = len(inputs) == 1, len(inputs) == 2, True
        plots = [self.line] if len(inputs) == 1 else [self._fitted_surface, self._true_surface]
        names = [*inputs, sample.source.outputs[0].name]
        for plot in plots:
            for axis, name in zip((plot.xaxis, plot.yaxis), names, strict=False):
                if getattr(axis.axis_label, "text", None) != name:
                    axis.axis_label = PlainText(name)
        train, test = thinned(data.train, _DOTS), thinned(data.test, _DOTS)
        self.drawn_rows, view = train, list(self._ends.T)
        if len(inputs) == 2:
            self._set("dots", x=data.x[train, 0], y=data.x[train, 1], value=data.y[train, 0])
            self._draw_image("true_image", experiment.truth.truth if experiment.truth else None)
            values = data.y[np.concatenate([data.train, data.test])]
            self._colours.update(low=values.min(), high=values.max() if np.ptp(values) else values.min() + 1)
        else:
            self._x = np.linspace(self._ends[0], self._ends[1], _LINE_POINTS)
            self._set("train", x=data.x[train, 0].tolist(), y=data.y[train, 0].tolist())
            self._training_dots.size = 9 if len(train) <= _FEW_DOTS else 4
            self._set("test", x=data.x[test, 0], y=data.y[test, 0])
            truth = experiment.truth.truth(self._x)[:, 0] if experiment.truth else np.full(_LINE_POINTS, np.nan)
            self._set("truth", x=self._x[:, 0], y=truth)
            self._shades[0].right, self._shades[1].left = low[0], high[0]
            shown = data.y[np.concatenate([data.train, data.test])]
            room = (1.0 if beyond else 0.35) * (np.ptp(shown) or 1.0)
            view.append(np.array([shown.min() - room, shown.max() + room]))
        for each, (start, end) in zip((plot.x_range, plot.y_range), [] if keep_view else view, strict=False):
            each.update(start=start, end=end)
        self._drawing = False

    def fits(self, experiment: Experiment) -> list[str]:
        """Draw the models as they are now. Returns a few words on what is drawn."""
        for name, fit in (("loss", experiment.main), ("rival_loss", experiment.rival)):
            steps, train, test = np.maximum(thinned(np.array(fit.curve if fit else []).reshape(-1, 3), 300), 1e-30).T
            self._set(name, step=steps, train=train, test=test)
        self.loss.visible = any(fit.curve for fit in experiment.fits)
        pieces = self._draw_line(experiment) if self.line.visible else self._draw_surface(experiment.main)
        rows = len(experiment.main.sample.dataset.train)
        return [pieces, f"{len(self.drawn_rows):,} of the {rows:,} training points are drawn" if rows > _DOTS else ""]

    def _draw_line(self, experiment: Experiment) -> str:
        main, x, net, kinks, words = experiment.main, self._x, _net(experiment.main), np.empty(0), ""
        if net and net.name == "relu":
            line = analysis.segments(main.model, *self._ends[:, 0])
            kinks, (low, high) = line.kinks, experiment.extent[:, 0]
            words = f"{1 + np.sum((kinks > low) & (kinks < high))} linear pieces"
            x = np.sort(np.append(x, kinks[:_DOTS]))[:, None]  # so that corners are sharp
        self._set("kinks", x=kinks[:_DOTS], y=line(kinks[:_DOTS])[:, 0] if len(kinks) else kinks)
        self._set("fit", x=x[:, 0], y=main.model(x).numpy()[:, 0])
        self._set(
            "rival_fit",
            x=x[:, 0],
            y=experiment.rival.model(x).numpy()[:, 0] if experiment.rival else np.full(len(x), np.nan),
        )
        coarse = x if not net or net.widths[-1] <= 20 else self._x[::3]
        parts, bias = analysis.unit_contributions(main.model, coarse) if net else (np.empty((0, 0, 1)), [np.nan])
        self._set("hinges", x=_apart([coarse[:, 0]] * parts.shape[1]), y=_apart(parts[:, :, 0].T))
        self._set("bias", x=self._ends[:, 0], y=np.full(2, bias[0]))
        return words

    def _draw_image(self, name: str, function: Callable[[np.ndarray], Any] | None) -> None:
        low, high = self._ends
        centres = low + (np.arange(_SIDE)[:, None] + 0.5) / _SIDE * (high - low)
        points = np.stack(np.meshgrid(*centres.T), axis=-1).reshape(-1, 2)
        images = [np.asarray(function(points), np.float32).reshape(_SIDE, _SIDE)] if function else []
        place = zip(("x", "y", "dw", "dh"), (*low, *(high - low)), strict=True)
        self._set(name, image=images, **{key: [value] * len(images) for key, value in place})

    def _draw_surface(self, main: LiveFit) -> str:
        net = _net(main)
        self._draw_image("image", lambda points: main.model(points).numpy())
        polygons, words = [], ""
        if net and net.name == "relu":
            try:
                polygons = analysis.partition(main.model, self._ends.T, most=_MOST_REGIONS).polygons
                words = f"{len(polygons):,} linear regions in view"
            except UatError:
                words = f"over {_MOST_REGIONS:,} linear regions, too many to draw"
        closed = [np.vstack([polygon, polygon[:1]]) for polygon in polygons]
        self._set("edges", x=_apart(each[:, 0] for each in closed), y=_apart(each[:, 1] for each in closed))
        return words
