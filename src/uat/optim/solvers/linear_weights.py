"""Finding weights in which a network's outputs are affine, for variable projection."""

from collections.abc import Callable

import numpy as np

from uat.models.architecture import Architecture
from uat.models.network import Network

_MOST_TRIED = 16
"""Parameter tensors, from each end of the module."""


def linear_mask(net: Network, predict: Callable[[np.ndarray], np.ndarray], eps: float) -> np.ndarray:
    """`predict` maps flat weights to the outputs on a few rows, with rounding errors of about `eps`."""
    mask = np.zeros(net.trainable_params, bool)
    parts = net.unpack(mask)
    if isinstance(net, Architecture):
        last = f"hidden.{len(net.widths) - 1}.linear"
        parts["output.bias"][:] = True
        if net.unit.gated and net.outputs == 1:  # the partners are then the larger such set
            parts[f"{last}.weight"][net.widths[-1] :] = True
            parts[f"{last}.bias"][net.widths[-1] :] = True
        else:
            parts["output.weight"][:] = True
        return mask

    # Any other module is tried: a tensor joins if the second difference along all that have joined stays zero.
    weights, direction = np.random.default_rng(0).standard_normal((2, len(mask))) / 2
    middle, names = predict(weights), list(parts)
    for name in dict.fromkeys([*names[::-1][:_MOST_TRIED], *names[:_MOST_TRIED]]):
        parts[name][...] = True
        above, below = predict(weights + direction * mask), predict(weights - direction * mask)
        bend, size = np.abs(above + below - 2 * middle).max(), np.abs([above, below]).max()
        parts[name][...] = bend <= 1e3 * eps * size
    return mask
