"""Targets that can be evaluated anywhere on a box."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from uat import usercode
from uat.data import logs
from uat.data.classes import Classes
from uat.data.dataset import Column, Conventions, Dataset, Request
from uat.data.extremes import corners_faces_and_inside
from uat.data.formula import constant
from uat.data.simulator import FIRST_BATCH, Simulator
from uat.errors import InfeasibleError, UatError, choose
from uat.settings import Bound, DataSettings

MAX_VALUES = 500_000_000
"""Rows times columns of one sample: 4 GB."""
_WIDE_POINTS = 401
_WIDEST_MARGIN = 0.05
"""`faces` draws from a box that is larger by about two spacings of the points, or this share, and clips them."""
_EXTREMES_A_HELD_OUT_POINT = 2
_MOST_EXTREMES = 2**16
_SAMPLINGS = ("uniform", "sobol", "faces", "grid", "normal", "sphere")

type Box = tuple[tuple[float, float], ...]
type Function = Callable[[np.ndarray], np.ndarray]
"""(rows, inputs) -> (rows, outputs)"""
type Points = tuple[np.ndarray, np.ndarray]
"""Inputs and outputs."""


def parse_domain(domain: Sequence[Sequence[Bound] | Bound]) -> Box:
    """Read `[[low,high],...]`, or `[low,high]` for one input."""
    pairs = domain if domain and all(isinstance(item, tuple | list) for item in domain) else [domain]
    box = []
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2 or any(isinstance(end, tuple) for end in pair):
            raise UatError("target.domain needs a [low,high] pair for each input, as in [[-1,1],[0,2*pi]].")
        low, high = (constant(end) if isinstance(end, str) else float(cast(float, end)) for end in pair)
        if not 0 < high - low < np.inf:
            raise UatError(f"target.domain has [{low:g},{high:g}]; both ends must be finite, the lower first.")
        box.append((low, high))
    return tuple(box)


def _numbered(letter: str, count: int) -> tuple[Column, ...]:
    return tuple(Column(f"{letter}{index}" if count > 1 else letter) for index in range(count))


def _side(count: int, inputs: int) -> int:
    """The points a side of the largest grid with at most `count` points."""
    side = round(count ** (1 / inputs))
    return side if side**inputs <= count else side - 1


def _unit_grid(side: int, inputs: int) -> np.ndarray:
    axes = np.meshgrid(*[np.linspace(0, 1, side)] * inputs, indexing="ij")
    return np.stack(axes, axis=-1).reshape(-1, inputs)


class FunctionTarget:
    conventions = Conventions()
    ids: tuple[str, ...] = ()

    def __init__(self, label: str, function: Function, domain: Box, request: Request) -> None:
        """`label` names it in messages."""
        self.label, self.function, self.fingerprint = label, function, ""
        self.is_free = not isinstance(function, Simulator)
        """Whether it costs next to nothing to evaluate."""
        self._known_extremes: dict[int, Points] = {}
        names = _numbered("x", len(domain))
        self.inputs = logs.marked(names, (), [each.name for each in names if each.name in request.log])[0]
        self.box: Box = tuple(map(tuple, logs.to_logs(np.array(domain).T, self.inputs).T.tolist()))
        if isinstance(function, Simulator):
            # It is dear to evaluate, so it is tried on a few points that the default sample needs anyway.
            points = self._points(DataSettings(n_train=1, n_val=0, n_test=FIRST_BATCH, seed=0))[0][1:]
            self.fingerprint = function.open(logs.from_logs(points, self.inputs))
        else:
            points = self._landmarks()
        probe = self._raw(points)
        self.inputs, self.outputs = logs.marked(names, _numbered("y", probe.shape[1]), request.log)
        self.binary = bool(np.isin(logs.to_logs(probe, self.outputs), (0, 1)).all())
        self._classes = Classes.find(self.outputs, probe) if request.link == "softmax" else None
        if self._classes:
            self.outputs = (self._classes.column,)
        if request.sampler:
            self.fingerprint += usercode.fingerprint(request.sampler)

    def notes(self, data: DataSettings) -> tuple[str, ...]:
        return ()

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        """From inputs to outputs, both as a data set holds them."""
        return self._classes.encode(self._raw(x)) if self._classes else logs.to_logs(self._raw(x), self.outputs)

    def _landmarks(self) -> np.ndarray:
        """Random points, and the ends, centres and zeros of the axes, where poles tend to be."""
        inputs, rng = len(self.box), np.random.default_rng(0)
        marks = np.array([(low, (low + high) / 2, high, min(max(0.0, low), high)) for low, high in self.box])
        if inputs <= 5:
            side = _side(4097, inputs)
            side -= 1 - side % 2  # odd, so that the grid has the centre
            special = [np.array(list(itertools.product(*marks))), self.place(_unit_grid(side, inputs))]
        else:
            special = [marks.T, marks[np.arange(inputs), rng.integers(4, size=(256, inputs))]]
        return np.concatenate([*special, self.place(rng.random((512, inputs)))])

    def _raw(self, x: np.ndarray) -> np.ndarray:
        x = logs.from_logs(x, self.inputs)
        y = self.function(x)
        for row in np.flatnonzero(~np.isfinite(y).all(axis=1))[:1]:
            place = ", ".join(
                f"{column.name}={value:g}" for column, value in zip(self.inputs[:20], x[row], strict=False)
            )
            value = next(value for value in y[row] if not np.isfinite(value))
            raise UatError(f"{self.label} is not finite on its domain: it is {value} at {place}. Set target.domain.")
        return y

    def sizes(self, data: DataSettings) -> tuple[int, int, int]:
        inputs, train = len(self.box), data.n_train
        if not usercode.is_import_path(data.sampling):
            choose("data.sampling", data.sampling, dict.fromkeys(_SAMPLINGS))
        if data.sampling == "sphere" and inputs == 1:
            raise InfeasibleError("data.sampling=sphere needs two or more inputs: in one it is two points.")
        if data.sampling == "grid":
            if (side := _side(train, inputs)) < 2:
                raise InfeasibleError(f"A grid in {inputs} inputs needs data.n_train of at least 2^{inputs}.")
            train = side**inputs
        values = (train + data.n_val + data.n_test) * (inputs + 1)
        if values > MAX_VALUES:
            raise InfeasibleError(f"The sample would hold {values:,} numbers; the limit is {MAX_VALUES:,}.")
        return train, data.n_val, data.n_test

    def draw(self, data: DataSettings) -> Dataset:
        """Each split and its noise has its own random stream, so the size of one never moves the others."""
        x, streams = self._points(data)
        sizes = self.sizes(data)
        clean = self.evaluate(x)
        noise = [
            rng.standard_normal((size, clean.shape[1])) for rng, size in zip(streams, sizes, strict=True) if data.noise
        ]
        y = clean + data.noise * np.concatenate(noise) if noise else clean.copy()
        train, val, test = np.split(np.arange(len(x)), np.cumsum(sizes[:2]))
        if data.nudge:
            y[np.argsort(x[train, 0])[len(train) // 2]] += data.nudge

        # Points without noise, which neither train nor count in any mean, follow the three splits.
        extras = {"extremes": self._extremes(data), "beyond": self._beyond(data, streams[2])}
        rows_of = {}
        for name, extra in extras.items():
            if extra:
                rows_of[name] = np.arange(len(x), len(x) + len(extra[0]))
                x, y, clean = map(np.concatenate, ((x, extra[0]), (y, extra[1]), (clean, extra[1])))
        return Dataset(x, y, train, val, test, clean if data.noise else None, **rows_of)

    def _extremes(self, data: DataSettings) -> Points | None:
        count = min(_EXTREMES_A_HELD_OUT_POINT * max(data.n_val, data.n_test), _MOST_EXTREMES)
        if not (count and data.fills_domain and self.is_free) or self._classes:
            return None
        if count not in self._known_extremes:
            x = self.place(corners_faces_and_inside(len(self.box), count))
            y = self.truth(x)
            is_finite = np.isfinite(y).all(axis=1)
            self._known_extremes[count] = x[is_finite], y[is_finite]
        return self._known_extremes[count]

    def _beyond(self, data: DataSettings, rng: np.random.Generator) -> Points | None:
        if data.beyond is None:
            return None
        unit = _unit_points("grid" if len(self.box) == 1 else "uniform", rng, _WIDE_POINTS, len(self.box))
        low, high = np.array(self.box).T
        x = low + (unit * (1 + 2 * data.beyond) - data.beyond) * (high - low)
        return x, self.truth(x)

    def truth(self, x: np.ndarray) -> np.ndarray:
        """Like `evaluate`, but for any points: NaN where the function is not finite."""
        with np.errstate(all="ignore"):
            y = self.function(logs.from_logs(x, self.inputs))
            if self._classes and self._classes.labels is not None:
                y = (y == self._classes.labels).astype(np.float64)
            y = np.where(logs.mask(self.outputs), np.log(y), y)
        return np.where(np.isfinite(y), y, np.nan)

    def _points(self, data: DataSettings) -> tuple[np.ndarray, list[np.random.Generator]]:
        streams = [np.random.default_rng([data.seed or 0, 0, split]) for split in range(3)]
        if not data.fills_domain:
            sizes = zip(streams, self.sizes(data), strict=True)
            return np.concatenate([self._distributed(data.sampling, *split) for split in sizes if split[1]]), streams
        splits = zip((data.sampling, "uniform", "uniform"), streams, self.sizes(data), strict=True)
        return self.place(np.concatenate([_unit_points(*split, len(self.box)) for split in splits])), streams

    def _distributed(self, sampling: str, rng: np.random.Generator, count: int) -> np.ndarray:
        """About the domain's centre, with half its width as the standard deviation or the radius; or the user's own."""
        shape = count, len(self.box)
        if usercode.is_import_path(sampling):
            sampler = usercode.load(sampling)
            with usercode.blamed_on_user(f"{sampling}(rng, rows, inputs)"):
                points = np.asarray(sampler(rng, *shape), np.float64)
            if points.shape != shape or not np.isfinite(points).all():
                raise UatError(f"{sampling} must return finite points of shape {shape}; it gave shape {points.shape}.")
            return logs.to_logs(points, self.inputs)
        offsets = rng.standard_normal(shape)
        if sampling == "sphere":
            offsets /= np.linalg.norm(offsets, axis=1, keepdims=True)
        low, high = np.array(self.box).T
        return (low + high) / 2 + offsets * (high - low) / 2

    def place(self, unit: np.ndarray) -> np.ndarray:
        """Points of the unit cube as points of the domain."""
        low, high = np.array(self.box).T
        return np.minimum(low + unit * (high - low), high)


def even_grid(count: int, inputs: int) -> np.ndarray:
    """On the unit cube, with at most so many points."""
    return _unit_grid(_side(count, inputs), inputs)


def _unit_points(sampling: str, rng: np.random.Generator, count: int, inputs: int) -> np.ndarray:
    if sampling == "grid":
        return even_grid(count, inputs)
    if sampling == "faces":
        margin = min(2 * count ** (-1 / inputs), _WIDEST_MARGIN)
        return np.clip(_unit_points("sobol", rng, count, inputs) * (1 + 2 * margin) - margin, 0, 1)
    if sampling == "sobol":
        from scipy.stats import qmc

        with warnings.catch_warnings(action="ignore"):  # it advises a power of two
            return qmc.Sobol(inputs, rng=rng).random(count)
    return rng.random((count, inputs))
