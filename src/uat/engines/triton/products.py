"""Matrix products, and the sums that make a gradient."""

from typing import TypeAlias

import triton
import triton.language as tl
from triton.language import tensor as Tensor

Pointer: TypeAlias = Tensor  # noqa: UP040 (Triton cannot compile a `type` statement's alias)

_TF32_BITS = tl.constexpr(-(2**13))
"""A mask for the sign, the exponent and the first 10 bits of the fraction."""
_HALF_A_TF32_PLACE = tl.constexpr(2**12)
_LONGEST_SUM = tl.constexpr(16)


@triton.jit
def _split(x: Tensor) -> tuple[Tensor, Tensor]:
    """The nearest TF32 number, and the rest."""
    bits = x.to(tl.int32, bitcast=True)
    nearest = ((bits + _HALF_A_TF32_PLACE) & _TF32_BITS).to(tl.float32, bitcast=True)
    return nearest, x - nearest


@triton.constexpr_function
def _has_tensor_cores(dtype: tl.dtype) -> bool:
    """Those that Triton uses for it. Its interpreter has no target, and runs the code for a GPU that has them."""
    target = tl.target_info.current_target()
    return target is None or (target.arch >= 80 if dtype == tl.float32 else target.arch in (80, 90, 100))


@triton.jit
def _even_and_odd_columns(matrix: Tensor) -> tuple[Tensor, Tensor]:
    return tl.split(tl.reshape(matrix, matrix.shape[0], matrix.shape[1] // 2, 2))


@triton.jit
def _by_multiply_adds(a: Tensor, b: Tensor) -> Tensor:
    """A thread holds whole rows of `a` and columns of `b`. Long ones would not fit in its registers."""
    if a.shape[1] > _LONGEST_SUM:
        a_even, a_odd = _even_and_odd_columns(a)
        b_even, b_odd = _even_and_odd_columns(tl.trans(b))
        result = _by_multiply_adds(a_even, tl.trans(b_even)) + _by_multiply_adds(a_odd, tl.trans(b_odd))
    else:
        result = tl.dot(a, b, input_precision="ieee", out_dtype=a.dtype)
    return result


@triton.jit
def product(a: Tensor, b: Tensor) -> Tensor:
    """One TF32 product would keep three digits; three of them are as accurate as float32.

    Triton's own `tf32x3` spends more instructions on infinite operands than on the products. Here those give NaN.
    """
    if not _has_tensor_cores(a.dtype):
        result = _by_multiply_adds(a, b)
    elif a.dtype == tl.float32:
        a_high, a_low = _split(a)
        b_high, b_low = _split(b)
        result = tl.dot(a_low, b_high, input_precision="tf32")
        result = tl.dot(a_high, b_low, result, input_precision="tf32")
        result = tl.dot(a_high, b_high, result, input_precision="tf32")
    else:
        result = tl.dot(a, b, input_precision="ieee", out_dtype=a.dtype)
    return result


@triton.jit
def tile(start: Pointer, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> Pointer:
    return start + tl.arange(0, HEIGHT)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]


@triton.jit
def add(gradient: Pointer, values: Tensor) -> None:
    """No other program adds here, and tiles take turns, so the order of the sum is fixed."""
    tl.atomic_add(gradient, values, sem="relaxed")


@triton.jit
def add_for_units(gradients: Pointer, places: Tensor, values: Tensor) -> None:
    """Of the units that have a parameter in common, the first adds for all, so that the order is fixed."""
    units = tl.arange(0, places.shape[0])
    shares = places[:, None] == places[None, :]
    is_first = tl.min(tl.where(shares, units[None, :], places.shape[0]), 1) == units
    tl.atomic_add(gradients + places, tl.sum(tl.where(shares, values[None, :], 0.0), 1), mask=is_first, sem="relaxed")
    tl.debug_barrier()  # the next argument may be the same parameter for other units
