"""Elementwise formulas that activations and losses share, and the way that any formula gets into a kernel."""

import dis
import types
from collections.abc import Callable
from typing import Any

from uat import ops
from uat.ops import Array

type Formula = Callable[..., Any]
"""A function of arrays that uses only arithmetic, `ops`, other formulas and named numbers."""


def sigmoid(z: Array) -> tuple[Array, Array]:
    """1 / (1 + exp(-z)) and its slope, without overflow."""
    tail = ops.exp_nonpositive(ops.absolute(z) * -1.0)
    upper = 1.0 / (1.0 + tail)
    lower = tail * upper
    return ops.where_less(z, 0.0, lower, upper), lower * upper


def log_add_exp(a: Array, b: Array) -> Array:
    """log(exp(a) + exp(b)), without overflow."""
    return ops.where_less(a, b, b, a) + ops.log1p_of_fraction(ops.exp_nonpositive(ops.absolute(a - b) * -1.0))


def specialise(
    formula: Formula,
    engine_ops: types.ModuleType,
    jit: Callable[[Formula], Any],
    constant: Callable[[float], Any] = float,
    **names: Any,
) -> Any:
    """Compile a formula, and those that it calls, with an engine's own `ops`.

    `constant` wraps a named number, and `names` are further globals that the engine's compiler looks for.
    """
    namespace = formula.__globals__ | names
    for name in {each.argval for each in dis.get_instructions(formula) if each.opname == "LOAD_GLOBAL"}:
        value = namespace.get(name)
        if value is ops:
            namespace[name] = engine_ops
        elif isinstance(value, types.FunctionType):
            namespace[name] = specialise(value, engine_ops, jit, constant, **names)
        elif isinstance(value, float):
            namespace[name] = constant(value)
    return jit(types.FunctionType(formula.__code__, namespace, formula.__name__))
