"""The elementwise operations that formulas are written in, here for NumPy arrays and torch tensors.

Activations, losses and update rules use only these and `+ - * /`. Each compiling engine has its own module of the
same names, so a formula is written once and runs on all of them. See `formulas.specialise`.
"""

import math
import sys
from typing import Any

import numpy as np

Array = Any
"""A NumPy array, a torch tensor, or a kernel's vector."""

NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


def _library(x: Array) -> Any:
    return sys.modules["torch"] if hasattr(x, "requires_grad") else np


def where_less(a: Array, b: Array, then: Array, otherwise: Array) -> Array:
    """`then` where a < b, else `otherwise`. NaN is less than nothing."""
    is_less = a < b
    return _library(is_less).where(is_less, then, otherwise)


def where_at_most(a: Array, b: Array, then: Array, otherwise: Array) -> Array:
    """`then` where a <= b, else `otherwise`."""
    is_at_most = a <= b
    return _library(is_at_most).where(is_at_most, then, otherwise)


def ones_like(x: Array) -> Array:
    return _library(x).ones_like(x)


def nan_like(x: Array) -> Array:
    return _library(x).full_like(x, math.nan)


def absolute(x: Array) -> Array:
    return abs(x)


def floor(x: Array) -> Array:
    return _library(x).floor(x)


def sqrt(x: Array) -> Array:
    return _library(x).sqrt(x)


def exp(x: Array) -> Array:
    return _library(x).exp(x)


def exp_nonpositive(x: Array) -> Array:
    """For x <= 0, which kernels do faster."""
    return exp(x)


def expm1(x: Array) -> Array:
    return _library(x).expm1(x)


def log(x: Array) -> Array:
    return _library(x).log(x)


def log1p_of_fraction(x: Array) -> Array:
    """For 0 <= x <= 1."""
    return _library(x).log1p(x)


def tanh(x: Array) -> Array:
    return _library(x).tanh(x)


def sin_and_cos(x: Array) -> tuple[Array, Array]:
    return _library(x).sin(x), _library(x).cos(x)


def normal_cdf_and_density(x: Array) -> tuple[Array, Array]:
    erfc = np.vectorize(math.erfc) if _library(x) is np else _library(x).erfc
    return erfc(x / -math.sqrt(2)) / 2, exp(x * x / -2) * NORMAL_PEAK


def erf(x: Array) -> Array:
    return (np.vectorize(math.erf) if _library(x) is np else _library(x).erf)(x)
