"""The exact linear regions of a ReLU network on a plane, worked out from its weights.

All polygons are cut at once. They are held as (polygons, corners, 2), anticlockwise, and one with fewer corners
repeats its first.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from uat.analysis.lines import MAX_VALUES, RESOLUTION, ROUNDING, SAME_SLOPE, too_many
from uat.analysis.networks import Network, relu_layers
from uat.errors import UatError
from uat.models.layers import composed

MAX_REGIONS = 1_000_000


@dataclass(frozen=True)
class Partition:
    polygons: list[np.ndarray]
    """For each activation region, its (corners, 2), anticlockwise."""
    gradients: np.ndarray
    """(regions, outputs, 2). On a region the network is `gradient @ point + offset`."""
    offsets: np.ndarray
    """(regions, outputs)"""
    areas: np.ndarray
    piece_of: np.ndarray
    """For each region, the number of its linear piece. Neighbours with the same map belong to one piece."""

    @property
    def regions(self) -> int:
        return len(self.polygons)

    @property
    def pieces(self) -> int:
        return int(self.piece_of.max()) + 1


def partition(
    network: Network,
    box: ArrayLike,
    origin: ArrayLike | None = None,
    axes: ArrayLike | None = None,
    most: int | None = None,
) -> Partition:
    """The regions in `box`, which is [[low, high], [low, high]].

    With more than two inputs, the point (u, v) of the box stands for `origin + u axes[0] + v axes[1]`.
    Past `most` regions, a million by default, it refuses.
    """
    layers, ends = relu_layers(network), np.asarray(box, np.float64)
    inputs = layers[0][0].shape[1]
    plane = np.eye(2) if axes is None else np.asarray(axes, np.float64)
    start = np.zeros(inputs) if origin is None else np.asarray(origin, np.float64)
    if plane.shape != (2, inputs) or start.shape != (inputs,):
        raise UatError(f"The network has {inputs} inputs, so the plane needs an origin and two axes of that length.")
    if ends.shape != (2, 2) or not (np.isfinite(ends).all() and np.all(ends[:, 0] < ends[:, 1])):
        raise UatError("The box must be [[low, high], [low, high]].")
    low, size = ends[:, 0], ends[:, 1] - ends[:, 0]
    *hidden, (last_weight, last_bias) = composed((plane.T * size, start + low @ plane), layers)

    # The work is on the unit square. maps[region, :, unit] gives that unit's value from (u, v, 1).
    corners, counts = np.array([[[0.0, 0], [1, 0], [1, 1], [0, 1]]]), np.array([4])
    maps = np.eye(3, 2)[None]
    for weight, bias in hidden:
        too_many(len(counts), 3 * len(bias), most or MAX_REGIONS, MAX_VALUES)
        lines, noise = maps @ weight.T, ROUNDING * (np.abs(maps) @ np.abs(weight).T)
        lines[:, 2] += bias
        lines[np.abs(lines) <= noise] = 0.0
        parent = np.arange(len(counts))
        for unit in range(len(bias)):
            corners, counts, copied = _cut(corners, counts, lines[parent, :, unit])
            parent = np.concatenate([parent, parent[copied]])
            too_many(len(counts), 3 * len(bias), most or MAX_REGIONS, MAX_VALUES)
        maps = lines[parent]
        inside = np.column_stack([corners.mean(axis=1), np.ones(len(counts))])
        maps *= np.einsum("rk,rku->ru", inside, maps)[:, None] > 0

    result, terms = maps @ last_weight.T, np.abs(maps) @ np.abs(last_weight).T
    gradients = result[:, :2].transpose(0, 2, 1) / size
    sides, turned = corners - corners[:, :1], np.roll(corners, -1, axis=1) - corners[:, :1]
    areas = (sides[..., 0] * turned[..., 1] - sides[..., 1] * turned[..., 0]).sum(axis=1) * size.prod() / 2
    polygons = [padded[:count] for padded, count in zip(low + corners * size, counts.tolist(), strict=True)]
    offsets = result[:, 2] + last_bias - gradients @ low
    return Partition(polygons, gradients, offsets, areas, _merge(corners, counts, result[:, :2], terms[:, :2]))


def _cut(corners: np.ndarray, counts: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut each polygon by its own line. One half takes its place, and the other goes at the end.

    Returns the new corners and counts, and which polygons were cut.
    """
    height = corners[..., 0] * lines[:, :1] + corners[..., 1] * lines[:, 1:2] + lines[:, 2:]
    near = RESOLUTION * np.hypot(lines[:, 0], lines[:, 1])
    cut = np.flatnonzero((height.max(axis=1) > near) & (height.min(axis=1) < -near))
    if not len(cut):
        return corners, counts, cut
    points, height = corners[cut], np.where(np.abs(height[cut]) <= near[cut, None], 0.0, height[cut])
    next_points, next_height = np.roll(points, -1, axis=1), np.roll(height, -1, axis=1)
    crosses = np.sign(height) * np.sign(next_height) < 0
    crossings = points + (next_points - points) * (height / np.where(crosses, height - next_height, 1.0))[..., None]
    walk = np.stack([points, crossings], axis=2).reshape(len(cut), -1, 2)
    real = np.arange(corners.shape[1]) < counts[cut, None]
    kept = np.concatenate([np.stack([real & (side * height >= 0), crosses], axis=2) for side in (1, -1)]).reshape(
        2 * len(cut), -1
    )
    new_counts = kept.sum(axis=1)
    room = max(corners.shape[1], int(new_counts.max()))
    order = np.argsort(~kept, axis=1, kind="stable")[:, :room]
    order = np.where(np.arange(room) < new_counts[:, None], order, order[:, :1])
    halves = np.take_along_axis(np.concatenate([walk, walk]), order[..., None], axis=1)
    if room > corners.shape[1]:
        corners = np.concatenate([corners, corners[:, :1].repeat(room - corners.shape[1], axis=1)], axis=1)
    corners, counts = np.concatenate([corners, halves[len(cut) :]]), np.concatenate([counts, new_counts[len(cut) :]])
    corners[cut], counts[cut] = halves[: len(cut)], new_counts[: len(cut)]
    return corners, counts, cut


def _merge(corners: np.ndarray, counts: np.ndarray, gradients: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Join regions that share an edge and a gradient. Regions meet edge to edge, so neighbours share a midpoint."""
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    following = np.roll(corners, -1, axis=1)
    real = (np.arange(corners.shape[1]) < counts[:, None]) & (np.abs(following - corners).max(axis=2) > 1e-9)
    a, b = np.nonzero(real)[0][KDTree((corners + following)[real] / 2).query_pairs(1e-10, output_type="ndarray")].T
    scale = np.maximum(terms[a], terms[b]).max(axis=1, keepdims=True)
    same = (np.abs(gradients[a] - gradients[b]) <= SAME_SLOPE * scale).all(axis=(1, 2))
    links = coo_array((np.ones(same.sum()), (a[same], b[same])), shape=(len(counts),) * 2)
    return csgraph.connected_components(links, directed=False)[1]
