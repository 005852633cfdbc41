"""`uat.ops` on Triton's tensors."""

import math
from typing import Any

import triton
import triton.language as tl
from triton.language import tensor as Tensor

from uat.engines.normal_tail import TAIL_SCALE, tail_coefficients
from uat.ops import NORMAL_PEAK


def constant(value: Any) -> Any:
    """The compiler and the interpreter each refuse the other's kind."""
    return value if triton.knobs.runtime.interpret else tl.constexpr(value)


def _expm1_series(terms: int) -> tuple[float, ...]:
    return tuple(1 / math.factorial(power) for power in range(terms, 0, -1))


_EXPM1_32 = constant(_expm1_series(8))
_EXPM1_64 = constant(_expm1_series(14))
_TAIL_32 = constant(tuple(tail_coefficients(32)))
_TAIL_64 = constant(tuple(tail_coefficients(64)))
_TAIL_SCALE = constant(TAIL_SCALE)
_NORMAL_PEAK = constant(NORMAL_PEAK)
_MINUS_HALF_LOG2_E = constant(-0.5 * math.log2(math.e))


@triton.jit
def where_less(a: Tensor, b: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    one = ones_like(a - b)  # two plain numbers would give float32
    return tl.where(a < b, then * one, otherwise * one)


@triton.jit
def where_at_most(a: Tensor, b: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    one = ones_like(a - b)
    return tl.where(a <= b, then * one, otherwise * one)


@triton.jit
def ones_like(x: Tensor) -> Tensor:
    return tl.full(x.shape, 1.0, x.dtype)


@triton.jit
def nan_like(x: Tensor) -> Tensor:
    """A named NaN would not do: Triton checks that a function's globals still equal what they were."""
    return tl.full(x.shape, float("nan"), x.dtype)


@triton.jit
def absolute(x: Tensor) -> Tensor:
    return tl.abs(x)


@triton.jit
def floor(x: Tensor) -> Tensor:
    return tl.floor(x)


@triton.jit
def sqrt(x: Tensor) -> Tensor:
    return tl.sqrt(x)


@triton.jit
def exp(x: Tensor) -> Tensor:
    return tl.exp(x)


exp_nonpositive = exp


@triton.jit
def _polynomial(x: Tensor, COEFFICIENTS: tl.constexpr) -> Tensor:
    """The highest power's comes first."""
    value = tl.full(x.shape, COEFFICIENTS[0], x.dtype)
    for index in tl.static_range(1, len(COEFFICIENTS)):
        value = value * x + COEFFICIENTS[index]
    return value


@triton.jit
def expm1(x: Tensor) -> Tensor:
    """Near 0 the series keeps the digits that the subtraction would lose."""
    COEFFICIENTS: tl.constexpr = _EXPM1_32 if x.dtype == tl.float32 else _EXPM1_64
    return tl.where(tl.abs(x) < 0.5, x * _polynomial(x, COEFFICIENTS), tl.exp(x) - 1.0)


@triton.jit
def log(x: Tensor) -> Tensor:
    return tl.log(x)


@triton.jit
def log1p_of_fraction(x: Tensor) -> Tensor:
    """The second term gives back what rounding took from 1 + x."""
    rounded = 1.0 + x
    return tl.log(rounded) + (x - (rounded - 1.0)) / rounded


@triton.jit
def tanh(x: Tensor) -> Tensor:
    tail_less_one = expm1(tl.abs(x) * -2.0)
    negative = tail_less_one / (2.0 + tail_less_one)
    return tl.where(x < 0, negative, -negative)


@triton.jit
def sin_and_cos(x: Tensor) -> tuple[Tensor, Tensor]:
    return tl.sin(x), tl.cos(x)


@triton.jit
def normal_cdf_and_density(x: Tensor) -> tuple[Tensor, Tensor]:
    """This takes half the instructions of `erf`."""
    COEFFICIENTS: tl.constexpr = _TAIL_32 if x.dtype == tl.float32 else _TAIL_64
    density = tl.exp2(x * x * _MINUS_HALF_LOG2_E) * _NORMAL_PEAK
    t = _TAIL_SCALE / (tl.abs(x) + _TAIL_SCALE)
    tail = density * t * _polynomial(t - 0.5, COEFFICIENTS)
    return tl.where(x < 0, tail, 1.0 - tail), density


@triton.jit
def erf(x: Tensor) -> Tensor:
    return tl.erf(x)
