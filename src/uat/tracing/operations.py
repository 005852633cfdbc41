"""The formulas that a traced activation is made of, by the name of torch's operator.

Each returns its value, and then its derivative by each argument. Those of piecewise constant ones are left out.
"""

import functools
import hashlib
import linecache
import math
from typing import Any

from uat import ops
from uat.formulas import Formula, log_add_exp, sigmoid
from uat.models.activations import gelu, silu, sin, tanh
from uat.models.traced import FormulaSource
from uat.ops import Array

_ERF_PEAK = 2 / math.sqrt(math.pi)
_HUGE = 1e18
"""Its square is still a float32."""


def _add(a: Array, b: Array) -> tuple[Array, Array, Array]:
    return a + b, ops.ones_like(a), ops.ones_like(a)


def _sub(a: Array, b: Array) -> tuple[Array, Array, Array]:
    return a - b, ops.ones_like(a), ops.ones_like(a) * -1.0


def _mul(a: Array, b: Array) -> tuple[Array, Array, Array]:
    return a * b, b, a


def _div(a: Array, b: Array) -> tuple[Array, Array, Array]:
    quotient, reciprocal = a / b, 1.0 / b
    return quotient, reciprocal, quotient * reciprocal * -1.0


def _pow(base: Array, exponent: Array) -> tuple[Array, Array, Array]:
    log = ops.log(ops.absolute(base))
    value = _signed_power(base, log, exponent)
    by_base = ops.where_at_most(ops.absolute(exponent), 0.0, 0.0, exponent * _signed_power(base, log, exponent - 1.0))
    return value, by_base, ops.where_less(base, 0.0, ops.nan_like(base), ops.where_at_most(base, 0.0, 0.0, value * log))


def _signed_power(base: Array, log_of_size: Array, exponent: Array) -> Array:
    size = ops.exp(ops.where_at_most(ops.absolute(exponent), 0.0, 0.0, exponent * log_of_size))
    is_odd = exponent - ops.floor(exponent * 0.5) * 2.0
    of_negative = ops.where_less(ops.floor(exponent), exponent, ops.nan_like(base), size * (1.0 - is_odd * 2.0))
    return ops.where_less(base, 0.0, of_negative, size)


def _abs(x: Array) -> tuple[Array, Array]:
    return ops.absolute(x), ops.where_less(0.0, x, 1.0, ops.where_less(x, 0.0, -1.0, 0.0))


def _sqrt(x: Array) -> tuple[Array, Array]:
    root = ops.sqrt(x)
    return root, 0.5 / root


def _exp(x: Array) -> tuple[Array, Array]:
    value = ops.exp(x)
    return value, value


def _expm1(x: Array) -> tuple[Array, Array]:
    return ops.expm1(x), ops.exp(x)


def _log(x: Array) -> tuple[Array, Array]:
    return ops.log(x), 1.0 / x


def _log1p(x: Array) -> tuple[Array, Array]:
    """The correction gives back what rounding took from 1 + x."""
    rounded = 1.0 + x
    correction = (x - (rounded - 1.0)) / rounded
    return ops.log(rounded) + ops.where_less(ops.absolute(correction), 1.0, correction, 0.0), 1.0 / rounded


def _logaddexp(a: Array, b: Array) -> tuple[Array, Array, Array]:
    by_a, _ = sigmoid(a - b)
    by_b, _ = sigmoid(b - a)
    return log_add_exp(a, b), by_a, by_b


def _cos(x: Array) -> tuple[Array, Array]:
    sine, cosine = ops.sin_and_cos(x)
    return cosine, sine * -1.0


def _atan(x: Array) -> tuple[Array, Array]:
    """The first guess is within 0.005, and each improvement cubes the error."""
    tangent = ops.where_less(_HUGE, x, _HUGE, ops.where_less(x, -_HUGE, -_HUGE, x))
    of_half = tangent / (1.0 + ops.sqrt(1.0 + tangent * tangent))
    guess = of_half * 2.0 / (1.0 + of_half * of_half * 0.28)
    return _nearer_angle(_nearer_angle(guess, tangent), tangent), 1.0 / (1.0 + x * x)


def _nearer_angle(angle: Array, tangent: Array) -> Array:
    sine, cosine = ops.sin_and_cos(angle)
    return angle + (tangent * cosine - sine) / (cosine + tangent * sine)


def _erf(x: Array) -> tuple[Array, Array]:
    return ops.erf(x), ops.exp_nonpositive(x * x * -1.0) * _ERF_PEAK


def _where(condition: Array, a: Array, b: Array) -> tuple[Array, Array, Array, Array]:
    return ops.where_less(0.0, condition, a, b), condition * 0.0, condition, 1.0 - condition


def _lt(a: Array, b: Array) -> Array:
    return ops.where_less(a, b, ops.ones_like(a), 0.0)


def _le(a: Array, b: Array) -> Array:
    return ops.where_at_most(a, b, ops.ones_like(a), 0.0)


def _floor(x: Array) -> Array:
    return ops.floor(x)


def _detach(x: Array) -> Array:
    return x


DIFFERENTIABLE: dict[str, Formula] = {
    formula.__name__.removeprefix("_"): formula
    for formula in (
        *(_add, _sub, _mul, _div, _pow, _abs, _sqrt, _exp, _expm1, _log, _log1p, _logaddexp),
        *(sin, _cos, _atan, _erf, tanh, sigmoid, gelu, silu, _where),
    )
}
WITHOUT_SLOPE: dict[str, Formula] = {"lt": _lt, "le": _le, "floor": _floor, "detach": _detach}
"""A truth value is 1.0 or 0.0."""
OPERATIONS = DIFFERENTIABLE | WITHOUT_SLOPE


@functools.lru_cache(maxsize=1024)
def formula_of(source: FormulaSource) -> Formula:
    """The function. Its name has a hash of the source, and the kernels' caches know it by that."""
    name = f"traced_{hashlib.sha256(repr(source).encode()).hexdigest()[:24]}"
    text, filename = source.text.replace("def activation(", f"def {name}("), f"<{name}>"
    linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename  # Triton reads the text
    namespace: dict[str, Any] = {"ops": ops, "__name__": __name__}
    namespace |= {f"op_{operator}": formula for operator, formula in OPERATIONS.items()}
    namespace |= {f"c{index}": value for index, value in enumerate(source.constants)}
    exec(compile(text, filename, "exec"), namespace)
    return namespace[name]
