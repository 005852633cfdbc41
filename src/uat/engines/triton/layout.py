"""How the kernel holds a network: as rows of one padded width, so that its loads are aligned and need no mask.

A layer's matrix has a row for each value that it takes in, then one for its bias. A gated layer has two matrices. The
first layer's rows are padded to whole blocks, and its bias meets a column of ones. Each output has a row of weights,
and a row that starts with its bias.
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


@functools.lru_cache(maxsize=1024)
def padded_places(net: Architecture) -> tuple[np.ndarray, int]:
    """Where each of its flat weights lies among the padded values, and how many rows these have."""
    width, fold = padded_width(net), net.unit.fold
    places, row = [], 0
    for layer, (fan_in, units) in enumerate(zip((net.inputs, *net.widths), net.widths, strict=False)):
        bias_row = fan_in if layer == 0 else width
        matrix_rows = whole_blocks(fan_in + 1) if layer == 0 else width + 1
        firsts = (row + matrix_rows * np.arange(fold)[:, None]) * width + np.arange(units)  # (fold, units)
        places += [firsts[..., None] + width * np.arange(fan_in), firsts + width * bias_row]
        row += fold * matrix_rows
    firsts = (row + 2 * np.arange(net.outputs)) * width
    places += [firsts[:, None] + np.arange(net.widths[-1]), firsts + width]
    return np.concatenate([each.ravel() for each in places]), whole_blocks(row + 2 * net.outputs)
