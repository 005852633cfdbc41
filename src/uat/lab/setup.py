"""What the page's controls say, and the `uat train` settings that this stands for."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from uat.data.catalogue import TARGETS
from uat.data.dataset import thinned
from uat.errors import UatError, choose
from uat.models.activations import ACTIVATIONS
from uat.models.architecture import Architecture
from uat.records.table import to_csv
from uat.report.commands import train_command

FUNCTIONS = (
    *("sine", "line", "hinge", "parabola", "abs", "step", "runge", "cos_ratio", "sawtooth"),
    *("exp_sin", "product", "ball", "feynman_i_6_2", "feynman_i_26_2"),
)
"""The catalogue's targets of one or two inputs."""
METHODS = {
    "random_features": "Random hinges, solved exactly",
    "mlp": "Network, trained",
    "construction": "Network, set by hand",
    "polynomial": "Polynomial",
}
RIVALS = {
    "none": "Nothing",
    "linear": "A line",
    "polynomial": "A polynomial",
    "piecewise_linear": "An interpolant",
    "mlp": "A deeper net",
}
STRIDES = {"adam": 20, "lbfgs": 3, "lm": 1}
"""Steps in one frame."""
NO_DECAY = -9.0
HAND_UNITS = 3
TEST_POINTS = 400
MOST_ROWS = 20_000
INTERPOLANT = "interpolant.json"
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xls", ".ods", ".parquet", ".npz")

type Points = tuple[tuple[float, float], ...]
type Keys = dict[str, Any]


@dataclass(frozen=True)
class Setup:
    """A browser can send any value, so `checked` holds each to its range and to built-in names."""

    target: str = "sine"
    expr: str = "sin(3*x) + x^2"
    points: Annotated[int, Meta(ge=2, le=500)] = 30
    noise: Annotated[float, Meta(ge=0, le=1)] = 0.1
    even: bool = False
    edited: Annotated[Points, Meta(max_length=MOST_ROWS)] = ()
    """Training points that were moved or added by hand, and then the test points that go with them."""
    edited_test: Points = ()
    table_suffix: str = ""
    table_x: Annotated[tuple[str, ...], Meta(max_length=2)] = ()
    table_y: str = ""
    method: str = "random_features"
    units: Annotated[int, Meta(ge=1, le=100)] = 8
    depth: Annotated[int, Meta(ge=1, le=6)] = 1
    activation: str = "relu"
    decay: Annotated[float, Meta(ge=NO_DECAY, le=0)] = -6.0
    """The power of ten."""
    optim: str = "adam"
    hand: Annotated[tuple[float, ...], Meta(min_length=3 * HAND_UNITS + 1, max_length=3 * HAND_UNITS + 1)] = (
        *(1.0, 1.0, -2.0, 1.0, 0.5, 4.0, 1.0, -0.5, -4.0),
        0.0,
    )
    """Each unit's w, b and output weight, then the output's bias."""
    rival: str = "none"
    seed: Annotated[int, Meta(ge=0, le=10**6)] = 0

    def checked(self) -> Setup:
        choose("target", self.target, {name: TARGETS[name] for name in (*FUNCTIONS, "formula", "table")})
        for key, options in (("method", METHODS), ("activation", ACTIVATIONS), ("optim", STRIDES), ("rival", RIVALS)):
            choose(key, getattr(self, key), dict.fromkeys(options))
        try:
            return msgspec.convert(vars(self), Setup)
        except msgspec.ValidationError as error:
            raise UatError(f"That is out of the lab's range: {error}.") from None

    def data_keys(self) -> Keys:
        """Files go by their bare names. The sample keeps its seed, so a new seed changes only the model."""
        if self.edited:
            own = {"target.path": "points.csv", "target.test_path": "test.csv", "target.x": "x", "target.y": "y"}
            return {"target.name": "table", **own, "data.val_fraction": 0}
        if self.target == "table":
            if self.table_suffix not in TABLE_SUFFIXES:
                raise UatError("Upload a table first.")
            named = {
                "target.path": f"table{self.table_suffix}",
                "target.x": list(self.table_x),
                "target.y": self.table_y,
            }
            return {"target.name": "table", **named, "data.val_fraction": 0, "data.test_fraction": 0.25, "data.seed": 0}
        keys: Keys = {"target.name": self.target} | ({"target.expr": self.expr} if self.target == "formula" else {})
        keys |= {
            "data.n_train": self.points,
            "data.n_val": 0,
            "data.n_test": TEST_POINTS,
            "data.noise": round(self.noise, 4),
        }
        return keys | {"data.seed": 0} | ({"data.sampling": "grid"} if self.even else {})

    def _decay(self, section: str) -> Keys:
        return {f"{section}.weight_decay": float(f"{10**self.decay:.3g}")} if self.decay > NO_DECAY else {}

    def _training(self) -> Keys:
        adam = {"optim.schedule": "constant", "train.batch_size": None} if self.optim == "adam" else {}
        return {"model.activation": self.activation, "optim.name": self.optim, **adam, **self._decay("optim")}

    def model_keys(self) -> Keys:
        keys: Keys = {"model.name": self.method, "seed": self.seed}
        if self.method == "construction":
            return keys | {"model.weights": "weights.json", "model.activation": self.activation}
        if self.method == "polynomial":
            return keys | {"model.params": self.units} | self._decay("model")
        if self.method == "random_features":
            return keys | {"model.width": self.units} | self._decay("model")
        return keys | {"model.width": self.units, "model.depth": self.depth} | self._training()

    def rival_keys(self, params: int, inputs: int, rows: int) -> Keys:
        """With about the model's number of parameters. A polynomial has no more than one for each point."""
        keys: Keys = {"model.name": self.rival, "seed": self.seed}
        if self.rival == "mlp":
            depth = (self.depth if self.method == "mlp" else 1) + 2
            widths = range(1, math.isqrt(params) + 2)
            nets = (Architecture(inputs, 1, (width,) * depth, self.activation) for width in widths)
            nearest = min(nets, key=lambda net: abs(net.params - params))
            return keys | {"model.width": nearest.widths[0], "model.depth": depth} | self._training()
        if self.interpolates(inputs):
            return keys | {"model.name": "construction", "model.weights": INTERPOLANT}
        return keys | ({} if self.rival == "linear" else {"model.params": max(min(params, rows), 2)})

    def interpolates(self, inputs: int) -> bool:
        """Whether its rival passes through points. With two inputs it is fitted on an even grid."""
        return self.rival == "piecewise_linear" and inputs == 1

    def files(self) -> dict[str, bytes]:
        """Those that the settings read, apart from an uploaded table."""
        files: dict[str, bytes] = {}
        if self.edited:
            files |= {"points.csv": to_csv("xy", self.edited), "test.csv": to_csv("xy", self.edited_test)}
        if self.method == "construction":
            w, b, out = (self.hand[start:-1:3] for start in range(3))
            files["weights.json"] = msgspec.json.encode([[w, b], [out, self.hand[-1:]]])
        return files


def interpolant(x: np.ndarray, y: np.ndarray, most: int) -> tuple[bytes, int]:
    """The weights of straight segments through some of the points, evenly chosen, and how many those are."""
    places, groups = np.unique(x, return_inverse=True)
    heights = np.bincount(groups, y) / np.bincount(groups)
    chosen = thinned(np.arange(len(places)), max(most, 2))
    places, heights = places[chosen], heights[chosen]
    bends = np.diff(np.diff(heights) / np.diff(places), prepend=0.0, append=0.0)
    layers = [[np.ones(len(places)), -places], [bends, heights[:1]]]
    return msgspec.json.encode([[part.tolist() for part in layer] for layer in layers]), len(places)


def command(keys: Keys) -> str:
    return train_command({key: [value] for key, value in keys.items()})


_WAVE = {"target": "formula", "expr": "sin(5*x)", "points": 30, "noise": 0.3}
PRESETS = {
    "3 hinges": Setup(method="mlp", units=3, noise=0.05, decay=NO_DECAY, seed=5),
    "80 units overfit": Setup(**_WAVE, units=80, decay=-6.0),  # type: ignore[arg-type]
    "... then more decay": Setup(**_WAVE, units=80, decay=-3.0),  # type: ignore[arg-type]
    "A linear stack": Setup(method="mlp", activation="identity", depth=4, rival="linear", decay=NO_DECAY),
    "Drag one point": Setup(
        target="line",
        edited=tuple((x / 5, 2 * x / 5 + 1 + 0.4 * (x == 0)) for x in range(-5, 6)),
        edited_test=tuple((x / 50 + 0.01, 2 * (x / 50 + 0.01) + 1) for x in range(-50, 50)),
        method="polynomial",
        units=11,
        decay=NO_DECAY,
        rival="piecewise_linear",
    ),
    "Wide against deep": Setup(
        target="runge", points=200, noise=0, method="mlp", units=25, activation="tanh", rival="mlp", decay=NO_DECAY
    ),
}
