"""Elementwise update rules. Torch calls them on tensors, and Numba compiles them for SIMD vectors.

Each maps weights `w`, gradient `g`, two moments `m` and `v`, and one trial's coefficients `c` for this step
to the new `(w, m, v)`. They follow `torch.optim.AdamW` and `torch.optim.SGD`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from uat.settings import OptimSettings

Rule = Callable[[Any, Any, Any, Any, Any], tuple[Any, Any, Any]]
Coefficients = tuple[np.ndarray | float, ...]


def adam(w: Any, g: Any, m: Any, v: Any, c: Any) -> tuple[Any, Any, Any]:
    m = m + (g - m) * c[0]
    v = v + (g * g - v) * c[1]
    return w * c[2] - m * c[3] / (v.sqrt() * c[4] + c[5]), m, v


def adam_coefficients(step: np.ndarray, rate: np.ndarray, optim: OptimSettings) -> Coefficients:
    """`step` counts from 1."""
    beta1, beta2 = optim.beta1, optim.beta2
    shrink = 1 - rate * optim.weight_decay
    return 1 - beta1, 1 - beta2, shrink, rate / (1 - beta1**step), 1 / np.sqrt(1 - beta2**step), optim.eps


def sgd(w: Any, g: Any, m: Any, v: Any, c: Any) -> tuple[Any, Any, Any]:
    m = m * c[0] + (g + w * c[1])
    return w - m * c[2], m, v


def sgd_coefficients(step: np.ndarray, rate: np.ndarray, optim: OptimSettings) -> Coefficients:
    return optim.momentum, optim.weight_decay, rate
