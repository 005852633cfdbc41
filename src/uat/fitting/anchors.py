"""What a ReLU network on a one-input target is held against: its pieces, their maximum, and the limit."""

import contextlib
import hashlib

import numpy as np

from uat.analysis import max_pieces, piecewise_linear_limits, segments
from uat.data import logs
from uat.data.sample import Sample
from uat.errors import UatError
from uat.models.architecture import Architecture
from uat.models.design import Design
from uat.models.layers import paired

_MOST_VALUES = 2**24
_MOST_WORK = 5e9
"""Past these, a column stays blank: it would cost more than the training."""

_limits: dict[bytes, np.ndarray] = {}
"""By a hash of the points. One search serves every architecture that this process fits to them."""


def anchors(net: Design, arrays: dict[str, np.ndarray], sample: Sample) -> dict[str, float | int]:
    if not (isinstance(net, Architecture) and net.inputs == 1 and net.name == "relu" and net.plain):
        return {}
    most = max_pieces(net.widths)
    found: dict[str, float | int] = {"max_pieces": most if most < 2**53 else float(min(most, 10**308))}
    with contextlib.suppress(UatError):
        found["pieces"] = segments(paired(list(arrays.values())), sample.box()[0], sample.box()[1], _MOST_VALUES).pieces
    if (
        not (sample.loss.classifies or logs.mask(sample.source.outputs).any())
        and (limit := _limit(sample, most)) is not None
    ):
        found["limit_rmse"] = limit
    return found


def _limit(sample: Sample, pieces: int) -> float | None:
    rows = sample.dataset.train
    if 2 * pieces >= len(rows) and sample.fills_domain:
        return 0.0  # a line through each two points, whose inputs differ unless they come from a table
    if len(rows) ** 2 * (min(pieces, len(rows)) + 20) > _MOST_WORK:
        return None
    x, y, pieces = sample.dataset.x[rows], sample.dataset.y[rows], min(pieces, len(rows))
    key = hashlib.sha256(x.tobytes() + y.tobytes()).digest()
    if len(_limits.get(key, ())) < pieces:
        if len(_limits) > 1000:
            _limits.clear()
        _limits[key] = piecewise_linear_limits(x, y, pieces)
    return float(_limits[key][pieces - 1])
