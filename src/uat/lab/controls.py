"""The page's widgets. Each is named after the field of `Setup` that it sets."""

import itertools
from collections.abc import Collection
from typing import Any

from bokeh.layouts import column, row
from bokeh.models import (
    Button,
    Checkbox,
    CustomJSTickFormatter,
    FileInput,
    MultiChoice,
    Select,
    Slider,
    TabPanel,
    Tabs,
    TextInput,
    Toggle,
)

from uat.lab.setup import FUNCTIONS, HAND_UNITS, METHODS, NO_DECAY, PRESETS, RIVALS, STRIDES, Setup
from uat.models.activations import ACTIVATIONS

_WIDE: dict[str, Any] = {"sizing_mode": "stretch_width"}


def _select(title: str, options: Any) -> Select:
    return Select(title=title, options=list(options.items()) if isinstance(options, dict) else list(options), **_WIDE)


def _slider(title: str, start: float, end: float, step: float, **more: Any) -> Slider:
    return Slider(title=title, start=start, end=end, step=step, value=start, **_WIDE, **more)


class Controls:
    def __init__(self) -> None:
        power = CustomJSTickFormatter(code=f"return tick <= {NO_DECAY} ? 'none' : (10 ** tick).toExponential(0)")
        self.fields: dict[str, Any] = {
            "target": _select(
                "Target", {"formula": "A formula", "table": "A table"} | {name: name for name in FUNCTIONS}
            ),
            "expr": TextInput(title="Formula in x, or in x0 and x1", **_WIDE),
            "table_x": MultiChoice(title="One or two inputs", max_items=2, **_WIDE),
            "table_y": _select("Output", ()),
            "points": _slider("Points", 2, 500, 1),
            "noise": _slider("Noise", 0, 1, 0.01),
            "even": Checkbox(label="Evenly spaced"),
            "method": _select("Model", METHODS),
            "units": _slider("Units", 1, 100, 1),
            "depth": _slider("Depth", 1, 6, 1),
            "activation": _select("Activation", list(ACTIVATIONS)),
            "optim": _select("Optimiser", list(STRIDES)),
            "decay": _slider("Weight decay", NO_DECAY, 0, 0.25, format=power),
            "rival": _select("Compare, at the same size", RIVALS),
        }
        titles = [f"{part}{unit + 1}" for unit in range(HAND_UNITS) for part in ("w", "b", "out")] + ["output bias"]
        self.hand = [_slider(title, -5, 5, 0.05, name=title) for title in titles]
        self.upload, self.beyond = (
            FileInput(name="upload", **_WIDE),
            Checkbox(label="Look beyond the data", name="beyond"),
        )
        self.play = Toggle(label="Play", name="play", button_type="primary", **_WIDE)
        self.step, self.reseed = (Button(label=label, name=label, **_WIDE) for label in ("Step", "New seed"))
        self.undo = Button(label="Undo", name="Undo", disabled=True)
        self.presets = {name: Button(label=name, name=name) for name in PRESETS}
        for name, widget in self.fields.items():
            widget.name, widget.css_classes = name, [f"uat-{name}"]
        self._by_hand = column(*(row(*unit, **_WIDE) for unit in itertools.batched(self.hand, 3)), **_WIDE)

    def layout(self) -> Any:
        each = self.fields
        data = [
            each["target"],
            each["expr"],
            self.upload,
            each["table_x"],
            each["table_y"],
            each["points"],
            each["noise"],
            each["even"],
        ]
        model = [
            each["method"],
            each["units"],
            each["depth"],
            row(each["activation"], each["optim"], **_WIDE),
            each["decay"],
            self._by_hand,
        ]
        model += [row(self.play, self.step, self.reseed, **_WIDE), each["rival"]]
        panels = [
            TabPanel(title=title, child=column(*widgets, **_WIDE))
            for title, widgets in (("Model", model), ("Data", data))
        ]
        return column(Tabs(tabs=panels, name="tabs", **_WIDE), self.beyond, width=320, margin=(0, 10))

    def show(self, setup: Setup, keep: Collection[str] = ()) -> None:
        """Set each widget but those to `keep` to the setup's value, and hide those that do not apply."""
        for name, widget in self.fields.items():
            value = widget.value if name in keep else getattr(setup, name)
            widget.update(**{self.property_of(name): list(value) if isinstance(value, tuple) else value})
        for slider, value in zip(self.hand, setup.hand, strict=True):
            slider.value = value
        table, trains, by_hand = (
            setup.target == "table",
            "mlp" in (setup.method, setup.rival),
            setup.method == "construction",
        )
        applies = {
            "expr": setup.target == "formula",
            "depth": setup.method == "mlp",
            "activation": trains or by_hand,
            "optim": trains,
        }
        applies |= dict.fromkeys(("table_x", "table_y"), table) | dict.fromkeys(("points", "noise", "even"), not table)
        for name, visible in (applies | dict.fromkeys(("units", "decay"), not by_hand)).items():
            self.fields[name].visible = visible
        self.fields["units"].title = "Coefficients" if setup.method == "polynomial" else "Units"
        self._by_hand.visible, self.play.disabled, self.step.disabled = by_hand, not trains, not trains

    def property_of(self, name: str) -> str:
        return "active" if isinstance(self.fields[name], Checkbox) else "value"
