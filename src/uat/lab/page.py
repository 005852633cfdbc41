"""One browser tab's page: it joins the controls to the experiment, and the experiment to the plots."""

import base64
import contextlib
import dataclasses
import functools
import tempfile
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from bokeh.document import Document
from bokeh.layouts import column, row
from bokeh.models import Div

from uat.data.tables.formats import read_cells
from uat.data.tables.inputs import usable_inputs
from uat.data.tables.values import Values
from uat.errors import UatError
from uat.lab.controls import Controls
from uat.lab.experiment import Experiment
from uat.lab.plots import Plots
from uat.lab.setup import PRESETS, TABLE_SUFFIXES, Setup, command

_FRAME_MS = 40
_RESAMPLING = ("target", "expr", "points", "noise", "even", "table_x", "table_y")
"""A change of these drops the points that were edited by hand."""


def _div(name: str, **styles: str) -> Div:
    return Div(
        name=name,
        disable_math=True,
        sizing_mode="stretch_width",
        styles={"font-size": "15px", **styles},
        css_classes=[f"uat-{name}"],
    )


class LabPage:
    def __init__(self, document: Document) -> None:
        self._document, self._scratch = document, tempfile.TemporaryDirectory(prefix="uat-lab-")
        self._folder, self._busy = Path(self._scratch.name), False
        self._timer: Any = None
        controls, plots = self._controls, self._plots = Controls(), Plots(self._edit)
        self._message, self._numbers = _div("message", color="#b00020"), _div("numbers", height="24px")
        self._command = _div("command", **{"font-size": "13px", "overflow-wrap": "anywhere"})
        self._apply(Setup())

        for name, widget in controls.fields.items():
            widget.on_change(controls.property_of(name), functools.partial(self._changed, name))
        for slider in controls.hand:
            slider.on_change(
                "value", lambda attr, old, new: self._change(hand=tuple(each.value for each in controls.hand))
            )
        for name, button in controls.presets.items():
            button.on_click(functools.partial(self._preset, name))
        controls.beyond.on_change("active", lambda attr, old, new: self._apply(None))
        controls.upload.on_change("value", lambda attr, old, new: document.add_next_tick_callback(self._upload))
        controls.play.on_change("active", lambda attr, old, new: self._play(new))
        controls.step.on_click(lambda: self._tick(final=True))
        controls.reseed.on_click(lambda: self._change(seed=self._experiment.setup.seed + 1))

        top = row(
            Div(text="<b>uat lab</b> &nbsp; Try:", align="center", styles={"font-size": "15px"}),
            *controls.presets.values(),
        )
        plots.loss.update(sizing_mode="stretch_height", width=380)
        bottom = row(plots.loss, self._command, height=170, sizing_mode="stretch_width")
        view = column(self._message, self._numbers, plots.line, plots.surface, bottom, sizing_mode="stretch_both")
        document.add_root(
            column(top, row(controls.layout(), view, sizing_mode="stretch_both"), sizing_mode="stretch_both")
        )
        document.title, scratch = "uat lab", self._scratch
        document.on_session_destroyed(lambda context: scratch.cleanup())

    @contextlib.contextmanager
    def _updating(self) -> Iterator[None]:
        """Send the changes together, set off no callbacks, and show an error in place of raising it."""
        self._busy = True
        self._document.hold("combine")
        try:
            yield
            self._message.update(text="", visible=False)
        except UatError as error:
            self._message.update(
                text=escape(str(error).replace(f"{self._folder}/", "").replace("new/table", "table")), visible=True
            )
        finally:
            self._document.unhold()
            self._busy = False

    def _changed(self, name: str, attr: str, old: Any, new: Any) -> None:
        fresh: dict[str, Any] = {"edited": (), "edited_test": ()} if name in _RESAMPLING else {}
        self._change(**{name: new}, **fresh)

    def _change(self, keep_view: bool = False, **changes: Any) -> None:
        if not self._busy:
            self._apply(dataclasses.replace(self._experiment.setup, **changes), keep_view)

    def _apply(self, setup: Setup | None, keep_view: bool = False) -> None:
        """Show a new setup, or draw the present one again."""
        with self._updating():
            if setup:
                self._experiment = Experiment(setup, self._folder)
                self._controls.show(self._experiment.setup)
            self._plots.frame(self._experiment, self._controls.beyond.active, keep_view)
            self._draw(final=True)

    def _preset(self, name: str) -> None:
        self._apply(PRESETS[name])
        self._controls.play.active = PRESETS[name].method == "mlp"

    def _edit(self, points: list[tuple[float, float]]) -> None:
        if self._busy:
            return
        data = self._experiment.main.sample.dataset
        test = self._experiment.setup.edited_test or tuple(map(tuple, np.hstack([data.x, data.y])[data.test].tolist()))
        self._change(keep_view=True, edited=tuple(points), edited_test=test)

    def _upload(self) -> None:
        """The file is tried under another name, so that a bad one leaves the last good one in place."""
        upload, accepted = self._controls.upload, None
        with self._updating():
            suffix: Any = Path(str(upload.filename)).suffix.lower()
            if suffix not in TABLE_SUFFIXES:
                raise UatError(f"A table's name must end in one of {', '.join(TABLE_SUFFIXES)}.")
            (draft := self._folder / "new").mkdir(exist_ok=True)
            (path := draft / f"table{suffix}").write_bytes(base64.b64decode(upload.value))
            values = Values(read_cells(path, []))
            names = [column.name for column, _ in usable_inputs(values, values.names, [])[0] if not column.levels]
            if len(names) < 2:
                raise UatError("The table needs two columns of numbers.")
            table: dict[str, Any] = {"table_suffix": suffix, "table_x": (names[0],), "table_y": names[-1]}
            setup = dataclasses.replace(self._experiment.setup, target="table", edited=(), edited_test=(), **table)
            Experiment(setup, draft)
            path.replace(self._folder / path.name)
            self._controls.fields["table_x"].options = self._controls.fields["table_y"].options = names
            accepted = setup
        if accepted:
            self._apply(accepted)

    def _play(self, playing: bool) -> None:
        self._controls.play.label = "Pause" if playing else "Play"
        if self._timer:
            self._document.remove_periodic_callback(self._timer)
        self._timer = self._document.add_periodic_callback(self._tick, _FRAME_MS) if playing else None
        if not playing:
            self._describe()

    def _tick(self, final: bool = False) -> None:
        with self._updating():
            for fit in self._experiment.fits:
                fit.advance()
            self._draw(final)
        if all(fit.finished for fit in self._experiment.fits):
            self._controls.play.active = False

    def _draw(self, final: bool) -> None:
        main, rival, pieces = self._experiment.main, self._experiment.rival, self._plots.fits(self._experiment)

        def errors(fit: Any) -> str:
            return (
                f"{fit.trial.design.params:,} parameters, train MSE <b>{fit.train_mse:.4g}</b>, "
                f"test MSE <b>{fit.test_mse:.4g}</b>"
            )

        parts = [
            errors(main),
            pieces,
            f"step {main.steps:,}" if main.curve else "",
            f"compared: {errors(rival)}" if rival else "",
        ]
        self._numbers.text = " &middot; ".join(filter(None, parts))
        self._plots.loss.visible = bool(main.curve)
        if final:
            self._describe()

    def _describe(self) -> None:
        commands = "".join(f"<p><code>{escape(command(fit.keys))}</code></p>" for fit in self._experiment.fits)
        setup = self._experiment.setup
        links = [
            f'<a download="{name}" href="data:text/plain;base64,{base64.b64encode(content).decode()}">{name}</a>'
            for name, content in setup.files().items()
        ]
        if setup.target == "table" and not setup.edited:
            links.append(f"your table, as table{setup.table_suffix}")
        reads = f"It reads {', '.join(links)}." if links else ""
        self._command.text = f"The same from the command line:{commands}{reads}"
