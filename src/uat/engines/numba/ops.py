"""`uat.ops` on SIMD vectors, accurate to the rounding of each dtype.

The C library's `exp`, `log`, `sin` and `erf` take one value at a time, so these are polynomials. Their coefficients are
fitted when the kernel is compiled.
"""

import functools
import math

from uat.engines.normal_tail import TAIL_SCALE, tail_coefficients
from uat.engines.numba.compiling import Vec, inlined
from uat.engines.numba.simd import (
    absolute,
    by_precision,
    exponent_field,
    floor,
    polynomial,
    shift_into_exponent,
    sqrt,
    where_at_most,
    where_less,
    with_sign,
)
from uat.ops import NORMAL_PEAK

__all__ = ["absolute", "floor", "sqrt", "where_at_most", "where_less"]  # beside those defined here

_SINC_REACH = 1.61
_TANH_REACH = 20.0
"""From here on tanh rounds to 1."""


@functools.cache
def _expm1_coefficients(bits: int) -> list[float]:
    """(exp(r) - 1) / r for |r| <= log(2) / 2."""
    import mpmath

    with mpmath.workdps(40):
        fit = mpmath.chebyfit(lambda r: mpmath.hyp1f1(1, 2, r), [-0.3467, 0.3467], 6 if bits == 32 else 12)
    return [float(c) for c in fit]


def _expm1_of_twice_coefficients(bits: int) -> list[float]:
    """(exp(2 r) - 1) / r."""
    return _stretched(_expm1_coefficients(bits), inner=2.0, outer=2.0)


def _density_coefficients(bits: int) -> list[float]:
    """exp(-r / 2) / sqrt(2 pi)."""
    return _stretched([*_expm1_coefficients(bits), 1.0], inner=-0.5, outer=NORMAL_PEAK)


def _stretched(coefficients: list[float], inner: float, outer: float) -> list[float]:
    """Those of outer * p(inner * r), from those of p(r)."""
    return [outer * c * inner ** (len(coefficients) - 1 - index) for index, c in enumerate(coefficients)]


@functools.cache
def _atanh_coefficients(bits: int) -> list[float]:
    """atanh(s) / s as a polynomial in s^2, for s <= 1/3."""
    import mpmath

    with mpmath.workdps(40):
        fit = mpmath.chebyfit(lambda square: mpmath.hyp2f1(0.5, 1, 1.5, square), [0, 1 / 9], 5 if bits == 32 else 11)
    return [float(c) for c in fit]


@functools.cache
def _sinc_coefficients(bits: int) -> list[float]:
    """sin(r) / r as a polynomial in r^2, for |r| a little over pi / 2."""
    import mpmath

    terms = 6 if bits == 32 else 10
    with mpmath.workdps(40):
        fit = mpmath.chebyfit(lambda square: mpmath.sinc(mpmath.sqrt(square)), [0, _SINC_REACH**2], terms)
    return [float(c) for c in fit]


@functools.cache
def _erf_coefficients(bits: int) -> list[float]:
    """erf(x) / x as a polynomial in x^2, for |x| <= 1/2."""
    import mpmath

    def erf_over_x(square: float) -> float:
        return 2 / mpmath.sqrt(mpmath.pi) * mpmath.hyp1f1(0.5, 1.5, -square)

    with mpmath.workdps(40):
        return [float(c) for c in mpmath.chebyfit(erf_over_x, [0, 0.25], 5 if bits == 32 else 10)]


_erf_over_x = polynomial(_erf_coefficients)
_sin_over_r = polynomial(_sinc_coefficients)
_atanh_over_s = polynomial(_atanh_coefficients)
_expm1_over_r = polynomial(_expm1_coefficients)
_expm1_of_twice_over_r = polynomial(_expm1_of_twice_coefficients)
_density_of_square = polynomial(_density_coefficients)
_scaled_tail = polynomial(tail_coefficients)
_LOG_2 = math.log(2)
_LOG2_E = math.log2(math.e)
_LOG2_HIGH = 0.693145751953125  # few enough bits that its product with the exponent is exact
_LOG2_LOW = 1.42860682030941723212e-6
_PI_HIGH = 3.140625  # likewise, and these three add up to pi
_PI_MIDDLE = 9.67502593994140625e-4
_PI_LOW = 1.509957990978376432e-7


@inlined
def _at_least(x: Vec, lowest: float) -> Vec:
    """A NaN stays."""
    return where_less(x, lowest, lowest, x)


@inlined
def _at_most(x: Vec, highest: float) -> Vec:
    return where_less(highest, x, highest, x)


@inlined
def _rounder(x: Vec) -> float:
    """Adding this rounds to a whole number, and leaves that as a biased exponent in the lowest bits."""
    return by_precision(x, 1.5 * 2.0**23 + 127, 1.5 * 2.0**52 + 1023)


@inlined
def _reduce(x: Vec, rate: float) -> tuple[Vec, Vec]:
    """The s and small r with exp(rate x) = s exp(rate r). s is a power of two, or 0 just below the dtype's range.

    Far from 0 this is off by as much as the last bit of x would make it, which a function that levels off there hides.
    """
    rounded = x * (rate * _LOG2_E) + _rounder(x)
    return shift_into_exponent(rounded), x - (rounded - _rounder(x)) * (_LOG_2 / rate)


@inlined
def _lowest(x: Vec) -> float:
    """Where `_reduce` gives 0."""
    return by_precision(x, -88.0, -709.0)


@inlined
def _half_exp_parts(x: Vec) -> tuple[Vec, Vec]:
    """For any x, the s and q with exp(x) = 2 s (1 + q). Halved, s is finite even where exp(x) has just overflowed."""
    x = _at_least(_at_most(x, by_precision(x, 89.0, 710.0)), by_precision(x, -87.3, -708.3))
    rounded = x * _LOG2_E + (_rounder(x) - 1.0)
    exponent = rounded - (_rounder(x) - 1.0)
    r = x - exponent * _LOG2_HIGH - exponent * _LOG2_LOW
    return shift_into_exponent(rounded), r * _expm1_over_r(r)


@inlined
def ones_like(x: Vec) -> Vec:
    return where_less(x, 0.0, 1.0, 1.0)


@inlined
def nan_like(x: Vec) -> Vec:
    return ones_like(x) * math.nan


@inlined
def exp(x: Vec) -> Vec:
    scale, q = _half_exp_parts(x)
    return (scale * q + scale) * 2.0


@inlined
def exp_nonpositive(x: Vec) -> Vec:
    scale, r = _reduce(_at_least(x, _lowest(x)), 1.0)
    return scale * (r * _expm1_over_r(r) + 1.0)


@inlined
def expm1(x: Vec) -> Vec:
    scale, q = _half_exp_parts(x)
    return (scale * q + (scale - 0.5)) * 2.0


@inlined
def log1p_of_fraction(x: Vec) -> Vec:
    """2 atanh(x / (2 + x)), which holds from x = -1/2 on."""
    s = x / (x + 2.0)
    return s * 2.0 * _atanh_over_s(s * s)


@inlined
def log(x: Vec) -> Vec:
    """x = m 2^e, with m within a factor of sqrt(2) of 1. Denormals count as 0."""
    bias, smallest = by_precision(x, 127.0, 1023.0), by_precision(x, 2.0**-126, 2.0**-1022)
    e = exponent_field(x * math.sqrt(0.5)) - (bias - 1.0)
    half = floor(e * 0.5)  # 2^-e itself may be out of range
    m = x * shift_into_exponent(_rounder(x) - half) * shift_into_exponent(_rounder(x) - (e - half))
    finite = e * _LOG2_HIGH + (e * _LOG2_LOW + log1p_of_fraction(m - 1.0))
    not_positive = where_less(x, 0.0, math.nan, -math.inf)
    return where_less(x, smallest, not_positive, where_less(x, math.inf, finite, x))


@inlined
def tanh(x: Vec) -> Vec:
    scale, r = _reduce(_at_least(_at_most(x, _TANH_REACH), -_TANH_REACH), 2.0)
    expm1 = scale * r * _expm1_of_twice_over_r(r) + (scale - 1.0)  # keeps its relative accuracy near 0
    return expm1 / (expm1 + 2.0)


@inlined
def normal_cdf_and_density(x: Vec) -> tuple[Vec, Vec]:
    scale, r = _reduce(_at_most(x * x, _lowest(x) * -2.0), -0.5)
    density = scale * _density_of_square(r)
    t = TAIL_SCALE / (absolute(x) + TAIL_SCALE)
    tail = density * t * _scaled_tail(t - 0.5)
    return where_less(x, 0.0, tail, 1.0 - tail), density


@inlined
def erf(x: Vec) -> Vec:
    tail, _ = normal_cdf_and_density(absolute(x) * -math.sqrt(2.0))
    far = with_sign(1.0 - tail * 2.0, x)
    return where_less(absolute(x), 0.5, x * _erf_over_x(x * x), far)


@inlined
def _sin_less(x: Vec, half_turns: Vec) -> Vec:
    """sin(x - half_turns pi), where that is about pi / 2 at most. It stays bounded where rounding has lost it."""
    r = x - half_turns * _PI_HIGH - half_turns * _PI_MIDDLE - half_turns * _PI_LOW
    r = _at_least(_at_most(r, _SINC_REACH), -_SINC_REACH)
    return r * _sin_over_r(r * r)


@inlined
def _minus_one_to_the(power: Vec) -> Vec:
    return 1.0 - (power - floor(power * 0.5) * 2.0) * 2.0


@inlined
def sin_and_cos(x: Vec) -> tuple[Vec, Vec]:
    nearest, below = floor(x * (1 / math.pi) + 0.5), floor(x * (1 / math.pi))
    sine = _sin_less(x, nearest) * _minus_one_to_the(nearest)
    return sine, _sin_less(x, below + 0.5) * _minus_one_to_the(below + 1.0)
