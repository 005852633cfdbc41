"""Compiling the formulas of activations, losses and update rules for SIMD vectors."""

from collections.abc import Sequence
from typing import Any

from uat.engines.numba import ops
from uat.engines.numba.compiling import inlined
from uat.formulas import Formula, specialise


def for_vectors(formula: Formula) -> Any:
    return specialise(formula, ops, inlined)


def one_of(formulas: Sequence[Formula]) -> Any:
    """A function of (index, arguments) that applies the formula with that index, so that one kernel serves them all."""
    first = for_vectors(formulas[0])
    if len(formulas) == 1:
        return inlined(lambda index, arguments: first(*arguments))
    rest = one_of(formulas[1:])
    return inlined(lambda index, arguments: first(*arguments) if index == 0 else rest(index - 1, arguments))
