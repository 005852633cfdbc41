"""`uat.ops` on Triton's tensors."""

import triton
import triton.language as tl
from triton.language import tensor as Tensor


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
def expm1(x: Tensor) -> Tensor:
    """Near 0 the series keeps the digits that the subtraction would lose."""
    series = ones_like(x)
    for power in tl.static_range(11, 1, -1):
        series = series * x * (1.0 / power) + 1.0
    return tl.where(tl.abs(x) < 0.125, x * series, tl.exp(x) - 1.0)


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
    tail = tl.exp(tl.abs(x) * -2.0)
    size = (1.0 - tail) / (1.0 + tail)
    return tl.where(x < 0, -size, size)


@triton.jit
def sin_and_cos(x: Tensor) -> tuple[Tensor, Tensor]:
    return tl.sin(x), tl.cos(x)


@triton.jit
def normal_cdf_and_density(x: Tensor) -> tuple[Tensor, Tensor]:
    return 0.5 + 0.5 * tl.erf(x * 0.7071067811865476), tl.exp(x * x * -0.5) * 0.3989422804014327


@triton.jit
def erf(x: Tensor) -> Tensor:
    return tl.erf(x)
