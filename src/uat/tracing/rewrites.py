"""Torch's other operators, in terms of those in `operations`. Arguments and their defaults are torch's.

At a kink, the side that `where` takes is the one whose slope autograd gives. `NotImplemented` leaves a call as it is.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, where
from torch.nn import functional

_MOST_TERMS = 64
_MOST_FACTORS = 16


class UntraceableError(Exception):
    """Its message completes the sentence "It runs in torch, because ..."."""


def _pow(base: Tensor | float, exponent: Tensor | float) -> Any:
    if isinstance(base, Tensor) and not isinstance(exponent, Tensor):
        if exponent == 0:
            return torch.ones_like(base)
        if exponent == 0.5:
            return base.sqrt()
        if exponent in range(1, _MOST_FACTORS):
            return functools.reduce(torch.mul, [base] * int(exponent))
        if exponent == -0.5 or -exponent in range(1, _MOST_FACTORS):
            return torch.div(1.0, base**-exponent)
    return NotImplemented


def _div(a: Tensor, b: Tensor, rounding_mode: str | None = None) -> Any:
    return getattr(a / b, rounding_mode)() if rounding_mode else NotImplemented


def _slope_at_a_bound(bound: Tensor | float) -> float:
    with torch.inference_mode(False), torch.enable_grad():
        z = torch.zeros((), requires_grad=True)
        return float(torch.autograd.grad(z.clamp(min=bound), z)[0])


# Torch's releases differ in these.
_CLAMP_SLOPE_AT_A_NUMBER = _slope_at_a_bound(0.0)
_CLAMP_SLOPE_AT_A_TENSOR = _slope_at_a_bound(torch.zeros(()))


def _bounded(z: Tensor, bound: Any, is_past: Tensor, is_within: Tensor) -> Tensor:
    slope = _CLAMP_SLOPE_AT_A_TENSOR if isinstance(bound, Tensor) else _CLAMP_SLOPE_AT_A_NUMBER
    return where(is_past, bound, where(is_within, z, z * slope + bound * (1 - slope)))


def _clamp(z: Tensor, low: Any = None, high: Any = None) -> Tensor:
    z = z if low is None else _bounded(z, low, z < low, z > low)
    return z if high is None else _bounded(z, high, z > high, z < high)


def _logit(z: Tensor, eps: float | None = None) -> Tensor:
    p = z if eps is None else where(z < eps, eps, where(z > 1 - eps, 1 - eps, z))
    return p.log() - (-p).log1p()


def _round(z: Tensor) -> Tensor:
    """Halves go to the even neighbour."""
    nearest = (z + 0.5).floor()
    return where(nearest - z < 0.5, nearest, (nearest / 2).floor() * 2)


def _elu(z: Tensor, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Tensor:
    return where(z <= 0, (where(z > 0, 0.0, z) * input_scale).expm1() * (alpha * scale), z * scale)


def _gelu(z: Tensor, approximate: str = "none") -> Any:
    if approximate == "none":
        return NotImplemented
    return 0.5 * z * (1 + (math.sqrt(2 / math.pi) * (z + 0.044715 * z**3)).tanh())


def _softplus(z: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    return where(z * beta > threshold, z, torch.logaddexp(z * beta, torch.zeros_like(z)) * (1 / beta))


def _asinh(z: Tensor) -> Tensor:
    size = where(z < 0, -z, z)
    value = (size + size * (size / (1 + (1 + size * size).sqrt()))).log1p()
    return where(z < 0, -value, value)


def _sinc(z: Tensor) -> Tensor:
    angle = where(z == 0, 1.0, z) * math.pi
    return where(z == 0, 1.0, angle.sin() / angle)


def _reduction(combine: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    """Over a short axis, such as that of a mixture's terms."""

    def reduce(x: Tensor, dim: Sequence[int] | int | None = None, keepdim: bool = False, dtype: None = None) -> Tensor:
        axes = [dim] if isinstance(dim, int) else dim or range(x.ndim)
        for axis in sorted((axis % x.ndim for axis in axes), reverse=True):
            if x.shape[axis] > _MOST_TERMS:
                raise UntraceableError(f"it combines more than {_MOST_TERMS} values along an axis")
            x = functools.reduce(combine, x.unbind(axis))
            x = x.unsqueeze(axis) if keepdim else x
        return x

    return reduce


def _mean(x: Tensor, *arguments: Any, dtype: None = None) -> Tensor:
    total = _reduction(torch.add)(x, *arguments)
    return total * (total.numel() / x.numel())


def _softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    powers = (x - x.amax(dim, keepdim=True).detach()).exp()
    return powers / powers.sum(dim, keepdim=True)


def _as_number(truth: Tensor) -> Tensor:
    return where(truth.bool(), 1.0, 0.0)


def _and(a: Tensor, b: Tensor) -> Tensor:
    return _as_number(a) * _as_number(b) > 0


def _or(a: Tensor, b: Tensor) -> Tensor:
    return _as_number(a) + _as_number(b) > 0


def _not(a: Tensor) -> Tensor:
    return _as_number(a) < 1


def _like(z: Tensor, value: Tensor | float) -> Tensor:
    return value if isinstance(value, Tensor) else torch.tensor(value, dtype=torch.result_type(z, value))


REWRITES: dict[str, Callable[..., Any]] = {
    # arithmetic
    "add": lambda a, b, alpha=1: NotImplemented if alpha == 1 else a + b * alpha,
    "sub": lambda a, b, alpha=1: NotImplemented if alpha == 1 else a - b * alpha,
    "rsub": lambda a, b, alpha=1: torch.sub(_like(a, b), a, alpha=alpha),
    "neg": lambda z: z * -1.0,
    "div": _div,
    "reciprocal": lambda z: torch.div(1.0, z),
    "pow": _pow,
    "rsqrt": lambda z: z**-0.5,
    "addcmul": lambda z, a, b, value=1: z + a * b * value,
    "addcdiv": lambda z, a, b, value=1: z + a / b * value,
    "lerp": lambda start, end, weight: start + (end - start) * weight,
    "hypot": lambda a, b: (a * a + b * b).sqrt(),
    # other functions
    "exp2": lambda z: (z * math.log(2)).exp(),
    "log2": lambda z: z.log() * (1 / math.log(2)),
    "log10": lambda z: z.log() * (1 / math.log(10)),
    "tan": lambda z: z.sin() / z.cos(),
    "sinh": lambda z: (z.expm1() - (-z).expm1()) * 0.5,
    "cosh": lambda z: (z.exp() + (-z).exp()) * 0.5,
    "asin": lambda z: 2 * (z / (1 + ((1 - z) * (1 + z)).sqrt())).atan(),
    "acos": lambda z: 2 * ((1 - z) / (1 + z)).sqrt().atan(),
    "asinh": _asinh,
    "acosh": lambda z: (z - 1 + ((z - 1) * (z + 1)).sqrt()).log1p(),
    "logit": _logit,
    "atanh": lambda z: (z.log1p() - (-z).log1p()) * 0.5,
    "erfc": lambda z: 1 - z.erf(),
    "sinc": _sinc,
    # steps and kinks
    "ceil": lambda z: -(-z).floor(),
    "trunc": lambda z: where(z < 0, z.ceil(), z.floor()),
    "round": _round,
    "frac": lambda z: z - z.trunc(),
    "remainder": lambda a, b: a - (a / b).floor() * b,
    **dict.fromkeys(("sign", "sgn"), lambda z: (_as_number(z > 0) - _as_number(z < 0)).to(z.dtype)),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda z, high: _clamp(z, high=high),
    "maximum": lambda a, b: where(a < b, b, where(b < a, a, a * 0.5 + b * 0.5)),
    "minimum": lambda a, b: where(a < b, a, where(b < a, b, a * 0.5 + b * 0.5)),
    "masked_fill": lambda z, mask, value: where(mask, value, z),
    # truth values
    "gt": lambda a, b: torch.lt(_like(a, b), a),
    "ge": lambda a, b: torch.le(_like(a, b), a),
    "eq": lambda a, b: (a <= b) & (a >= b),
    "ne": lambda a, b: ~(a == b),
    "isnan": lambda z: z != z,
    **dict.fromkeys(("logical_and", "bitwise_and"), _and),
    **dict.fromkeys(("logical_or", "bitwise_or"), _or),
    **dict.fromkeys(("logical_not", "bitwise_not"), _not),
    # torch.nn's activations
    "relu": lambda z: where(z <= 0, 0.0, z),
    "threshold": lambda z, threshold, value: where(z <= threshold, value, z),
    "leaky_relu": lambda z, negative_slope=0.01: where(z > 0, z, z * negative_slope),
    "_prelu_kernel": lambda z, weight: where(z > 0, z, z * weight),
    "elu": _elu,
    "celu": lambda z, alpha=1.0: _elu(z, alpha, input_scale=1 / alpha),
    "gelu": _gelu,
    "softplus": _softplus,
    "mish": lambda z: z * functional.softplus(z).tanh(),
    "log_sigmoid_forward": lambda z: (-torch.logaddexp(-z, torch.zeros_like(z)), torch.empty(0)),
    "hardtanh": lambda z, low=-1.0, high=1.0: where(z <= low, low, where(z >= high, high, z)),
    "hardsigmoid": lambda z: (functional.hardtanh(z, -3.0, 3.0) + 3) * (1 / 6),
    "hardswish": lambda z: z * functional.hardsigmoid(z),
    "hardshrink": lambda z, lambd=0.5: where(z.abs() <= lambd, 0.0, z),
    "softshrink": lambda z, lambd=0.5: where(z.abs() <= lambd, 0.0, z - z.sign() * lambd),
    # short sums
    "sum": _reduction(torch.add),
    "prod": _reduction(torch.mul),
    "amax": _reduction(torch.maximum),
    "amin": _reduction(torch.minimum),
    "mean": _mean,
    "_softmax": _softmax,
    **dict.fromkeys(("dot", "mv"), lambda a, b: (a * b).sum(-1)),
    **dict.fromkeys(("mm", "bmm"), lambda a, b: (a.unsqueeze(-1) * b.unsqueeze(-3)).sum(-2)),
    **dict.fromkeys(("addmm", "addmv"), lambda bias, a, b, beta=1, alpha=1: bias * beta + (a @ b) * alpha),
}
