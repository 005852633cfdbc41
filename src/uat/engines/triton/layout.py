"""How the kernel holds a network: as rows of one padded width, so that its loads are aligned and need no mask.

A layer's matrix has a row for each value that it takes in, then one for its bias. A gated layer has two matrices. The
first layer's rows are padded to whole blocks, and its bias meets a column of ones. Each output has a row of weights,
and a row that starts with its bias. The parameters of a user's activation come last, without gaps.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from uat.models.activations import Activation
from uat.models.architecture import Architecture
from uat.models.traced import FormulaSource

BLOCK = 16
"""The smallest side of a matrix product in Triton."""

FEW_INPUTS = 4
"""Up to so many, multiply-adds are cheaper than a product with a block that is mostly padding."""

INDEX, FIRST_ROW, ROWS, LOADER, DEPTH, WIDTHS = range(6)
"""The fields that describe a network to the kernel. INDEX is its place in the pack. The layers' widths are last."""
OUTPUT_TILE, SLOPE_TILE = range(2)
"""What a layer keeps for the backward pass. Slopes follow for a gated unit's partner, and for each trained argument."""

PADDED_WIDTHS = (16, 32, 64)
MAX_WIDTH = max(PADDED_WIDTHS)


class Tile(NamedTuple):
    points: int
    """How many a program takes at a time."""
    warps: int


TILES = {
    ("float32", 16): Tile(points=64, warps=2),
    ("float32", 32): Tile(points=32, warps=2),
    ("float32", 64): Tile(points=32, warps=4),
    ("float64", 16): Tile(points=32, warps=2),
    ("float64", 32): Tile(points=16, warps=4),
    ("float64", 64): Tile(points=16, warps=8),
}
"""By dtype and padded width. The float64 tiles are small enough not to spill registers."""


class Shape(NamedTuple):
    """The sizes that are compiled into the kernel."""

    width: int
    points: int
    inputs: int
    input_rows: int
    """Of the first layer's matrix."""
    outputs: int
    softmax: bool
    fold: int
    """2 if the units are gated, else 1."""
    trained: int
    """The activation's trained arguments; `fixed` counts its others."""
    fixed: int
    kept_tiles: int
    """For each layer."""


def padded_width(net: Architecture) -> int:
    return min(width for width in PADDED_WIDTHS if width >= max(net.widths))


class Kind(NamedTuple):
    """The networks of a pack that agree in these share a compilation."""

    width: int
    unit: Activation
    sources: frozenset[FormulaSource]
    """Those of its layers' traced activations."""


def kind_of(net: Architecture) -> Kind:
    sources = frozenset(layer.source for layer in (net.traced.layers if net.traced else ()))
    return Kind(padded_width(net), net.unit, sources)


def whole_blocks(rows: int) -> int:
    return math.ceil(rows / BLOCK) * BLOCK


def padded_places(net: Architecture) -> tuple[np.ndarray, int]:
    """Where each of its flat weights lies among the padded values, and how many rows these have."""
    return _padded_places(net, tuple(net.layer_sizes))  # networks are equal whatever the user's code is


@functools.lru_cache(maxsize=1024)
def _padded_places(net: Architecture, layer_sizes: tuple[int, ...]) -> tuple[np.ndarray, int]:
    width, fold = padded_width(net), net.unit.fold
    layers, row = [], 0
    for layer, (fan_in, units) in enumerate(zip((net.inputs, *net.widths), net.widths, strict=False)):
        bias_row = fan_in if layer == 0 else width
        matrix_rows = whole_blocks(fan_in + 1) if layer == 0 else width + 1
        firsts = (row + matrix_rows * np.arange(fold)[:, None]) * width + np.arange(units)  # (fold, units)
        layers.append(np.append(firsts[..., None] + width * np.arange(fan_in), firsts + width * bias_row))
        row += fold * matrix_rows
    firsts = (row + 2 * np.arange(net.outputs)) * width
    layers.append(np.append(firsts[:, None] + np.arange(net.widths[-1]), firsts + width))

    places, end = [], (row + 2 * net.outputs) * width
    for linear, size in zip(layers, layer_sizes, strict=True):
        places += [linear, end + np.arange(size - len(linear))]
        end += size - len(linear)
    return np.concatenate(places), whole_blocks(math.ceil(end / width))
