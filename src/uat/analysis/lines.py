"""The exact linear pieces of a ReLU network along a line, worked out from its weights."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from uat.analysis.networks import Network, relu_layers
from uat.errors import InfeasibleError, UatError

MAX_PIECES = 2**23
MAX_VALUES = 2**26
"""Pieces times the width of a layer. The working arrays then take about 3 GB."""

RESOLUTION = 1e-12
"""Kinks nearer to each other than this share of the line, or of the plane, are one."""
ROUNDING = 16 * np.finfo(np.float64).eps
SAME_SLOPE = 1e-11
"""A change of slope below this share of the terms that add up to the slope is rounding."""


@dataclass(frozen=True)
class Segments:
    """For one input, positions are values of that input. Otherwise they run from 0 at the start to 1 at the end."""

    edges: np.ndarray
    """(pieces + 1,): both ends, and the kinks between."""
    values: np.ndarray
    """(pieces + 1, outputs): the network at the edges."""
    slopes: np.ndarray
    """(pieces, outputs)"""
    switches: list[np.ndarray]
    """For each hidden layer, where one of its units turns on or off. The output need not bend there."""

    @property
    def pieces(self) -> int:
        """How many distinct linear pieces there are."""
        return len(self.slopes)

    @property
    def regions(self) -> int:
        """How many activation regions there are: stretches in which no unit switches."""
        return 1 + sum(map(len, self.switches))

    @property
    def kinks(self) -> np.ndarray:
        return self.edges[1:-1]

    def __call__(self, positions: ArrayLike) -> np.ndarray:
        """(rows,) -> (rows, outputs)"""
        at = np.asarray(positions, np.float64).ravel()
        piece = np.searchsorted(self.kinks, at)
        return self.values[piece] + self.slopes[piece] * (at - self.edges[piece])[:, None]


def too_many(count: int, width: int, most: int, most_values: int) -> None:
    if count > most or count * width > most_values:
        raise InfeasibleError(
            f"The network has at least {count:,} regions here. The limit is {most:,}, "
            f"and {most_values // width:,} for a layer of {width:,} units. Look at a smaller part."
        )


def segments(network: Network, start: ArrayLike, end: ArrayLike, most_values: int = MAX_VALUES) -> Segments:
    """The pieces between two points of the input space, which for one input are two numbers."""
    *hidden, (last_weight, last_bias) = layers = relu_layers(network)
    first, last = (np.array(point, np.float64, ndmin=1) for point in (start, end))
    if not first.shape == last.shape == layers[0][0].shape[1:] or not 0 < np.abs(last - first).max() < np.inf:
        raise UatError(f"The line needs two different, finite points with {layers[0][0].shape[1]} inputs each.")
    # At each edge the layer's values, and on each stretch between two their slopes.
    edges, values, slopes = np.array([0.0, 1.0]), np.array([first, last]), (last - first)[None]
    if len(first) == 1:
        edges, values, slopes = np.sort(values[:, 0]), np.sort(values, axis=0), np.ones((1, 1))
    gap, switches = RESOLUTION * (edges[1] - edges[0]), []

    for weight, bias in hidden:
        too_many(len(slopes), len(bias), MAX_PIECES, most_values)
        z, rise = values @ weight.T + bias, slopes @ weight.T
        z[np.abs(z) <= ROUNDING * (np.abs(values) @ np.abs(weight).T + np.abs(bias))] = 0.0
        stretch, unit = np.nonzero(np.sign(z[:-1]) * np.sign(z[1:]) < 0)
        left, right = edges[stretch], edges[stretch + 1]
        roots = left + (right - left) * (z[stretch, unit] / (z[stretch, unit] - z[stretch + 1, unit]))
        roots = np.sort(roots[(roots > left + gap) & (roots < right - gap)])
        roots = roots[np.diff(roots, prepend=-np.inf) > gap]
        too_many(len(slopes) + len(roots), len(bias), MAX_PIECES, most_values)

        finer = np.sort(np.concatenate([edges, roots]), kind="stable")
        parent = np.searchsorted(edges, finer[:-1], side="right") - 1
        rise = rise[parent]
        z = np.concatenate([z[parent] + rise * (finer[:-1] - edges[parent])[:, None], z[-1:]])
        edges, values, slopes = finer, np.maximum(z, 0.0), np.where(z[:-1] + z[1:] > 0, rise, 0.0)
        switches.append(roots)

    total, size = slopes @ last_weight.T, np.abs(slopes) @ np.abs(last_weight).T
    bends = (np.abs(np.diff(total, axis=0)) > SAME_SLOPE * np.maximum(size[:-1], size[1:])).any(axis=1)
    kept = np.flatnonzero(np.concatenate([[True], bends, [True]]))
    return Segments(edges[kept], values[kept] @ last_weight.T + last_bias, total[kept[:-1]], switches)
