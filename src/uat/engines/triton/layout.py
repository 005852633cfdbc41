"""How the kernel holds a network: as rows of one padded width, so that its loads are aligned and need no mask.

A layer's matrix has a row for each value that it takes in, then one for its bias. A gated layer has two matrices. The
first layer's rows are padded to whole blocks, and its bias meets a column of ones. Each output has a row of weights,
and a row that starts with its bias. The parameters of a user's activation come last, without gaps.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from uat.models.architecture import Architecture

BLOCK = 16
"""The smallest side of a matrix product in Triton."""

FIRST_ROW, ROWS, LOADER, ACTIVATION, FOLD, DEPTH, WIDTHS = range(7)
"""The fields that describe a network to the kernel. FOLD is 2 if it is gated, else 1. The layers' widths are last."""


class Tile(NamedTuple):
    points: int
    warps: int


TILES = {16: Tile(points=64, warps=2), 32: Tile(points=32, warps=2), 64: Tile(points=32, warps=4)}
"""For each padded width, how many points a program takes at a time, and its warps. These were fastest on an H200."""
MAX_WIDTH = max(TILES)


def padded_width(net: Architecture) -> int:
    return min(width for width in TILES if width >= max(net.widths))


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
