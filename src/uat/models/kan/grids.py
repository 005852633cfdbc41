"""A KAN's grids: where they start, and how they follow its activations and grow finer in training."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from uat.data.dataset import chunks, thinned
from uat.data.sample import Sample
from uat.formulas import sigmoid
from uat.models.design import rows_at_a_time
from uat.models.kan.design import INTERVALS, Kan
from uat.models.kan.splines import local_basis

type Arrays = dict[str, np.ndarray]

_COARSEST = 3
_UPDATES = 8
_SHARE_WITH_UPDATES = 0.5
"""Of the steps. In the rest the grids stand still, so that training can converge."""
_UPDATES_WHILE_COARSE = 3
_NOISE = 0.1
"""The size of the initial coefficients, beside that of the SiLU's weight."""
_FIRST_REACH = 4.0
_QUIET_INPUTS = 0.3
"""Hidden nodes start in the middle of a far wider grid, where their edges are nearly straight. On a grid that only
spans them, the edges fold at once, and half of the runs stay in that local minimum."""
_COARSE_MARGIN = 0.5
_POINTS_AN_INTERVAL = 16
_WEIGHT_OF_EVEN_POINTS = 1e-3
"""A new spline follows the old one where there are activations, and only loosely in the gaps between them."""


class Update(NamedTuple):
    intervals: int
    margin: float = 0.0
    """Of a hidden node's range, on each side of its grid: room to move until the next update."""


def updates(net: Kan, steps: int) -> dict[int, Update]:
    """By the step after which the grids are updated."""
    schedule = {}
    for number in range(1, _UPDATES + 1):
        growth = max(number - _UPDATES_WHILE_COARSE, 0) / (_UPDATES - _UPDATES_WHILE_COARSE)
        intervals = round(_coarsest(net) * (net.grid / _coarsest(net)) ** growth)
        step = max(round(number / _UPDATES * _SHARE_WITH_UPDATES * steps), 1)
        schedule[step] = Update(intervals, _COARSE_MARGIN * (1 - growth) ** 2)
    return schedule


def _coarsest(net: Kan) -> int:
    return min(_COARSEST, net.grid)


def weights_in_use(net: Kan, intervals: int) -> np.ndarray:
    """Their places in the flat weights, while the grids have so many intervals."""
    return np.flatnonzero(np.arange(net.params) % net.features < 1 + intervals + net.degree)


def _splines(x: np.ndarray, box: np.ndarray, intervals: int, degree: int) -> np.ndarray:
    """The values of all the B-splines, on a new last axis."""
    numbers, values = local_basis(np, x, box, intervals, degree)
    splines = np.zeros((*x.shape, intervals + degree))
    np.put_along_axis(splines, numbers.astype(np.intp), values, axis=-1)
    return splines


def _edges(net: Kan, weight: np.ndarray) -> np.ndarray:
    """A view of shape (nodes, fan-in, features)."""
    return weight.reshape(len(weight), -1, net.features)


def _layer(net: Kan, x: np.ndarray, weight: np.ndarray, box: np.ndarray, intervals: int) -> np.ndarray:
    """(rows, fan-in) -> (rows, nodes)"""
    edges = _edges(net, weight)
    coefficients = edges[..., 1 : 1 + intervals + net.degree].reshape(len(edges), -1)

    def outputs() -> Iterator[np.ndarray]:
        for part in chunks(x, rows_at_a_time(net.values_per_row)):
            splines = _splines(part, box, intervals, net.degree).reshape(len(part), -1)
            yield (part * sigmoid(part)[0]) @ edges[..., 0].T + splines @ coefficients.T

    return np.concatenate(list(outputs()))


def _following(x: np.ndarray, old_box: np.ndarray, margin: float) -> np.ndarray:
    """The box of these values of some nodes. A constant gets a grid around it.

    Until the last update a grid at most halves, since a node that has yet to spread would get very steep splines.
    """
    low, high = x.min(axis=0), x.max(axis=0)
    room = np.where(high - low > 1e-4 * np.abs(high), margin * (high - low), np.maximum(np.abs(high), 1.0))
    if margin:
        room = np.maximum(room, (np.ptp(old_box, axis=0) / 2 - (high - low)) / 2)
    return np.array([low - room, high + room])


def initial_arrays(net: Kan, sample: Sample, seed: int) -> Arrays:
    """As in the paper, Glorot's scale for the SiLUs and splines that are nearly zero. The grids are coarse."""
    rng, intervals = np.random.default_rng([seed, 1]), _coarsest(net)
    arrays = {INTERVALS: np.array([intervals])}
    for layer, (name, box_name) in enumerate(zip(net.shapes, net.boxes, strict=True)):
        fan_in, nodes = net.sizes[layer : layer + 2]
        arrays[box_name] = np.outer([-_FIRST_REACH, _FIRST_REACH], np.ones(fan_in)) if layer else sample.box()
        arrays[name] = np.zeros(net.shapes[name])
        in_use = _edges(net, arrays[name])[..., : 1 + intervals + net.degree]
        in_use[:] = rng.standard_normal(in_use.shape) * math.sqrt(2 / (fan_in + nodes))
        in_use[..., 1:] *= _NOISE
        in_use *= 1.0 if layer else _QUIET_INPUTS
    return arrays


def regridded(net: Kan, arrays: Mapping[str, np.ndarray], x: np.ndarray, intervals: int, margin: float = 0.0) -> Arrays:
    """Nearly the same function, on grids of so many intervals that span each hidden node's values at the inputs x."""
    new, old_intervals = {INTERVALS: np.array([intervals])}, int(arrays[INTERVALS][0])
    for layer, (name, box_name) in enumerate(zip(net.shapes, net.boxes, strict=True)):
        old_box = arrays[box_name].astype(np.float64)
        box = (_following(x, old_box, margin) if layer else old_box).astype(arrays[box_name].dtype)
        new[name], new[box_name] = np.zeros(arrays[name].shape), box
        old_edges, edges = _edges(net, arrays[name]), _edges(net, new[name])
        edges[..., 0] = old_edges[..., 0]
        for node, values in enumerate(x.T):
            points, importance = _points_to_match(values, box[:, node], intervals + net.degree)
            old_splines = _splines(points, old_box[:, node], old_intervals, net.degree) * importance
            splines = _splines(points, box[:, node].astype(np.float64), intervals, net.degree) * importance
            wanted = old_splines @ old_edges[:, node, 1 : 1 + old_splines.shape[1]].T
            edges[:, node, 1 : 1 + splines.shape[1]] = np.linalg.lstsq(splines, wanted)[0].T
        x = _layer(net, x, new[name], box.astype(np.float64), intervals)
    return new


def _points_to_match(activations: np.ndarray, ends: np.ndarray, splines: int) -> tuple[np.ndarray, np.ndarray]:
    """Some of the activations and as many even points, with a column of their weights."""
    some = thinned(np.sort(activations), _POINTS_AN_INTERVAL * splines)
    even = np.linspace(float(ends[0]), float(ends[1]), _POINTS_AN_INTERVAL * splines)
    importance = np.repeat([1.0, _WEIGHT_OF_EVEN_POINTS], [len(some), len(even)])
    return np.concatenate([some, even]), importance[:, None]
