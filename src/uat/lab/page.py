"""One browser tab's page: it joins the controls to the experiment, and the experiment to the plots."""

import base64
import collections
import contextlib
import dataclasses
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from bokeh.document import Document
from bokeh.events import DocumentReady
from bokeh.layouts import column, row
from bokeh.models import CustomJS, Div

from uat.data.tables.cells import Wanted
from uat.data.tables.formats import read_cells
from uat.data.tables.usable import usable_inputs
from uat.data.tables.values import Values
from uat.errors import UatError
from uat.lab import words
from uat.lab.controls import Controls
from uat.lab.experiment import Experiment
from uat.lab.plots import Plots
from uat.lab.setup import PRESETS, TABLE_SUFFIXES, Setup

MOST_UPLOAD_BYTES = 20_000_000
_FRAME_MS = 40
_FRAMES_ON_THEIR_WAY = 2
"""No more are sent until the browser has drawn one, so that a slow browser has no queue to play after Pause."""
_MOST_UNDOS = 20
_RESAMPLING = ("target", "expr", "points", "noise", "even", "table_x", "table_y")
"""A change of these drops the points that were edited by hand."""
_SMALL_PRINT = {"font-size": "12px", "overflow-wrap": "anywhere"}
_TABLE = ("table_suffix", "table_x", "table_y")

_SAY_DRAWN = "const frame = sent.tags[0]; requestAnimationFrame(() => { drawn.tags = [frame] })"
# A larger message would close the connection, so such a file is turned away before Bokeh reads it.
_REFUSE_LARGE_FILES = """
document.addEventListener("input", event => {
    const input = event.composedPath()[0], size = input.files?.[0]?.size
    if (size > most) {
        input.value = ""
        message.text = `That file has ${Math.ceil(size / 1e6)} MB. The lab takes up to ${most / 1e6} MB.`
        message.visible = true
    }
})
"""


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
        self._earlier: collections.deque[Experiment] = collections.deque(maxlen=_MOST_UNDOS)
        controls, plots = self._controls, self._plots = Controls(), Plots(self._edit)
        self._message, self._numbers = _div("message", color="#b00020"), _div("numbers", **{"font-size": "14px"})
        self._command, self._files = (_div(name, **_SMALL_PRINT) for name in ("command", "files"))
        self._numbers.tags, self._files.tags = [0], [0]
        """The number of the last frame that was sent, and of the last that was drawn."""
        self._numbers.js_on_change(
            "tags", CustomJS(args={"sent": self._numbers, "drawn": self._files}, code=_SAY_DRAWN)
        )
        limit = {"message": self._message, "most": MOST_UPLOAD_BYTES}
        document.js_on_event(DocumentReady, CustomJS(args=limit, code=_REFUSE_LARGE_FILES))
        self._experiment = Experiment(Setup(), self._folder)
        self._show()

        for name, widget in controls.fields.items():
            widget.on_change(controls.property_of(name), functools.partial(self._changed, name))
        for slider in controls.hand:
            slider.on_change(
                "value", lambda attr, old, new: self._change(hand=tuple(each.value for each in controls.hand))
            )
        for name, button in controls.presets.items():
            button.on_click(functools.partial(self._preset, name))
        controls.beyond.on_change("active", lambda attr, old, new: self._show())
        controls.upload.on_change("value", lambda attr, old, new: document.add_next_tick_callback(self._upload))
        controls.play.on_change("active", lambda attr, old, new: self._play(new))
        controls.step.on_click(self._advance)
        controls.undo.on_click(self._undo)
        controls.reseed.on_click(lambda: self._change(seed=self._experiment.setup.seed + 1))

        top = row(
            Div(text="<b>uat lab</b> &nbsp; Try:", align="center", styles={"font-size": "15px"}),
            *controls.presets.values(),
            controls.undo,
        )
        plots.loss.update(sizing_mode="stretch_height", width=330)
        small_print = column(self._command, self._files, sizing_mode="stretch_both", styles={"overflow-y": "auto"})
        bottom = row(plots.loss, small_print, height=200, sizing_mode="stretch_width")
        view = column(self._message, self._numbers, plots.line, plots.surfaces, bottom, sizing_mode="stretch_both")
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
        except UatError as error:
            self._message.update(text=words.message(error, self._folder), visible=True)
            self._controls.show(self._experiment.setup, keep=["expr"])  # a formula stays, to be mended
        finally:
            self._document.unhold()
            self._busy = False

    def _changed(self, name: str, attr: str, old: Any, new: Any) -> None:
        changes: dict[str, Any] = {name: new} | ({"edited": (), "edited_test": ()} if name in _RESAMPLING else {})
        setup = self._experiment.setup
        if name == "table_y" and new in setup.table_x:
            changes["table_x"] = tuple(setup.table_y if each == new else each for each in setup.table_x)
        elif name == "table_x" and setup.table_y in new:
            changes["table_y"] = next((each for each in setup.table_x if each not in new), setup.table_x[0])
            changes["table_x"] = tuple(each for each in new if each != changes["table_y"])
        elif name == "table_x" and not new:  # the user is about to choose another
            return
        self._change(**changes)

    def _change(self, keep_view: bool = False, **changes: Any) -> None:
        if not self._busy:
            self._apply(dataclasses.replace(self._experiment.setup, **changes), keep_view)

    def _apply(self, setup: Setup, keep_view: bool = False) -> None:
        with self._updating():
            experiment = Experiment(setup, self._folder)
            self._earlier.append(self._experiment)
            self._replace(experiment, keep_view)

    def _undo(self) -> None:
        """The earlier networks come back as far as they had trained."""
        if self._earlier:
            with self._updating():
                self._replace(self._earlier.pop(), keep_view=False)

    def _show(self) -> None:
        with self._updating():
            self._replace(self._experiment, keep_view=False)

    def _replace(self, experiment: Experiment, keep_view: bool) -> None:
        self._experiment = experiment
        self._message.update(text="", visible=False)
        self._controls.show(experiment.setup)
        self._controls.undo.disabled = not self._earlier
        self._files.text = words.files(experiment)
        self._plots.frame(experiment, self._controls.beyond.active, keep_view)
        self._draw()

    def _preset(self, name: str) -> None:
        table = {key: getattr(self._experiment.setup, key) for key in _TABLE}
        self._apply(dataclasses.replace(PRESETS[name], **table))
        self._controls.play.active = PRESETS[name].method == "mlp"

    def _edit(self, drawn: list[tuple[float, float]]) -> None:
        if self._busy:
            return
        data = self._experiment.main.sample.dataset
        rows = np.hstack([data.x, data.y])
        not_drawn = map(tuple, rows[np.setdiff1d(data.train, self._plots.drawn_rows)].tolist())
        test = self._experiment.setup.edited_test or tuple(map(tuple, rows[data.test].tolist()))
        self._change(keep_view=True, edited=(*drawn, *not_drawn), edited_test=test)

    def _upload(self) -> None:
        """The file is tried under another name, so that a bad one leaves the last good one in place."""
        upload = self._controls.upload
        if not upload.filename:
            return
        with self._updating():
            content, suffix = base64.b64decode(upload.value), Path(str(upload.filename)).suffix.lower()
            upload.clear()  # or the browser would not send the same file again
            if suffix not in TABLE_SUFFIXES:
                raise UatError(f"A table's name must end in one of {', '.join(TABLE_SUFFIXES)}.")
            (draft := self._folder / "new").mkdir(exist_ok=True)
            (path := draft / f"table{suffix}").write_bytes(content)
            values = Values(read_cells(path, Wanted()))
            names = [column.name for column, _ in usable_inputs(values, values.names, [])[0] if not column.levels]
            if len(names) < 2:
                raise UatError("The table needs two columns of numbers.")
            table: dict[str, Any] = dict(zip(_TABLE, (suffix, (names[0],), names[-1]), strict=True))
            setup = dataclasses.replace(self._experiment.setup, target="table", edited=(), edited_test=(), **table)
            experiment = Experiment(setup, draft)
            path.replace(self._folder / path.name)
            self._controls.fields["table_x"].options = self._controls.fields["table_y"].options = names
            self._earlier.clear()  # they may stand for the table that has just been replaced
            self._replace(experiment, keep_view=False)

    def _play(self, playing: bool) -> None:
        self._controls.play.label = "Pause" if playing else "Play"
        if self._timer:
            self._document.remove_periodic_callback(self._timer)
        self._timer = self._document.add_periodic_callback(self._tick, _FRAME_MS) if playing else None

    def _tick(self) -> None:
        if self._numbers.tags[0] - self._files.tags[0] < _FRAMES_ON_THEIR_WAY:
            self._advance()

    def _advance(self) -> None:
        with self._updating():
            for fit in self._experiment.fits:
                fit.advance()
            self._draw()
            self._numbers.tags = [self._numbers.tags[0] + 1]
        if all(fit.finished for fit in self._experiment.fits):
            self._controls.play.active = False

    def _draw(self) -> None:
        self._numbers.text = words.numbers(self._experiment, self._plots.fits(self._experiment))
        self._command.text = words.commands(self._experiment)
