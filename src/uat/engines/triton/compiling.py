"""Formulas as Triton's compiler takes them."""

import functools
from typing import Any

import triton
import triton.language as tl

from uat.engines.triton import ops
from uat.formulas import Formula, specialise


@functools.cache
def for_tensors(formula: Formula) -> Any:
    return specialise(formula, ops, triton.jit, constant=ops.constant, tl=tl, Array=tl.tensor)
