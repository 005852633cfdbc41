"""How the kernel's functions are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.ccallback import CFunc

from uat import formulas, losses, ops
from uat.engines import pack
from uat.machine_code import cache_for
from uat.models import activations, architecture
from uat.models.kan import splines
from uat.optim import rules
from uat.tracing import operations

_COMPILED_IN = ops, formulas, activations, architecture, operations, splines, losses, rules, pack
"""The modules whose formulas or constants end up in machine code, beside this package's own."""
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_SOURCES += [Path(str(module.__file__)) for module in _COMPILED_IN]
_VERSION = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:8]

Pointer = Any
Vec = Any

# The kernel allocates nothing, so it needs no reference counts.
_FLAGS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
internal = numba.njit(no_cpython_wrapper=True, **_FLAGS)
inlined = numba.njit(no_cpython_wrapper=True, forceinline=True, **_FLAGS)


def entry(function: Callable[..., Any], suffix: str = "") -> Any:
    """Compile a function that Python calls, and keep the machine code on disk."""
    dispatcher = numba.njit(nogil=True, **_FLAGS)(_named(function, suffix))
    dispatcher._cache = cache_for(function)
    return dispatcher


def callback(function: Callable[..., Any], suffix: str, *arguments: Any) -> CFunc:
    """The same for a function of these types that the kernel calls by its `address`."""
    options = _FLAGS | {"no_cfunc_wrapper": False}
    compiled = CFunc(_named(function, suffix), (arguments, numba.void), locals={}, options=options)
    compiled._cache = cache_for(function)
    compiled.compile()
    return compiled


def _named(function: Callable[..., Any], suffix: str) -> Callable[..., Any]:
    """Numba notices an edit to the function's own file but not to the files that it calls into.

    So the name under which it is cached carries a hash of them all.
    """
    function.__qualname__ = f"{function.__name__}{suffix}_{_VERSION}"
    return function
