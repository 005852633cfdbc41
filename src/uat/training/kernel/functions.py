"""Activation functions and their slopes on vectors, accurate to the rounding of each dtype.

The C library's `exp` and `erf` take one value at a time, so these are polynomials. Their coefficients are
fitted when the kernel is compiled.
"""

import functools
import math

from uat.training.kernel.compiling import Vec, inlined
from uat.training.kernel.simd import (
    by_precision,
    if_less,
    magnitude,
    polynomial,
    shift_into_exponent,
    with_sign,
)

TAIL_SCALE = 4.0


@functools.cache
def _expm1_coefficients(bits: int) -> list[float]:
    """(exp(r) - 1) / r for |r| <= log(2) / 2."""
    import mpmath

    with mpmath.workdps(40):
        fit = mpmath.chebyfit(lambda r: mpmath.hyp1f1(1, 2, r), [-0.3467, 0.3467], 6 if bits == 32 else 12)
    return [float(c) for c in fit]


@functools.cache
def tail_coefficients(bits: int) -> list[float]:
    """Phi(-a) exp(a^2 / 2) / t, which is smooth in u = 2 t - 1, where t = 1 / (1 + a / 4)."""
    import mpmath

    def scaled_tail(u: float) -> float:
        t = (u + 1) / 2
        a = TAIL_SCALE * (1 / t - 1)
        return mpmath.ncdf(-a) * mpmath.exp(a * a / 2) / t

    # Where the fit ends, at a = 7.4 and a = 16, the tail is far below the rounding of the dtype.
    start, terms = (-0.3, 8) if bits == 32 else (-0.6, 20)
    with mpmath.workdps(40):
        return [float(c) for c in mpmath.chebyfit(scaled_tail, [start, 1], terms)]


_expm1_over_r = polynomial(_expm1_coefficients)
_scaled_tail = polynomial(tail_coefficients)
_LOG2_E = math.log2(math.e)
_LOG2_HIGH = 0.693145751953125  # few enough bits that its product with the exponent is exact
_LOG2_LOW = 1.42860682030941723212e-6


@inlined
def _exp_parts(x: Vec) -> tuple[Vec, Vec]:
    """For x <= 0, the s and q with exp(x) = s (1 + q) and s a power of two. s is 0 below the dtype's range."""
    lowest = by_precision(x, -88.0, -709.0)
    x = if_less(x, lowest, lowest, x)
    # Adding this rounds to a whole number, and leaves the biased exponent in the lowest bits.
    magic = by_precision(x, 1.5 * 2.0**23 + 127, 1.5 * 2.0**52 + 1023)
    rounded = x * _LOG2_E + magic
    exponent = rounded - magic
    r = x - exponent * _LOG2_HIGH - exponent * _LOG2_LOW
    return shift_into_exponent(rounded), r * _expm1_over_r(r)


@inlined
def _exp(x: Vec) -> Vec:
    scale, q = _exp_parts(x)
    return scale * q + scale


@inlined
def relu(z: Vec) -> tuple[Vec, Vec]:
    return if_less(z, 0.0, 0.0, z), if_less(0.0, z, 1.0, 0.0)


@inlined
def sigmoid(z: Vec) -> tuple[Vec, Vec]:
    e = _exp(magnitude(z) * -1.0)
    upper = 1.0 / (1.0 + e)
    lower = e * upper
    return if_less(z, 0.0, lower, upper), lower * upper


@inlined
def silu(z: Vec) -> tuple[Vec, Vec]:
    gate, slope = sigmoid(z)
    return z * gate, z * slope + gate


@inlined
def tanh(z: Vec) -> tuple[Vec, Vec]:
    scale, q = _exp_parts(magnitude(z) * -2.0)
    expm1 = scale * q + (scale - 1.0)  # keeps its relative accuracy near 0
    value = with_sign(expm1 / (expm1 + 2.0), z)
    return value, 1.0 - value * value


@inlined
def gelu(z: Vec) -> tuple[Vec, Vec]:
    bell = _exp(z * z * -0.5)
    t = TAIL_SCALE / (magnitude(z) + TAIL_SCALE)
    tail = bell * t * _scaled_tail(t * 2.0 - 1.0)
    below = if_less(z, 0.0, tail, 1.0 - tail)
    return z * below, z * bell * (1 / math.sqrt(2 * math.pi)) + below
