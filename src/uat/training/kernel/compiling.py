"""How the kernel's functions are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from uat.training import rules

_SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), Path(rules.__file__)]
_VERSION = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:8]

Pointer = Any
Vec = Any

# The kernel allocates nothing, so it needs no reference counts.
_FLAGS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
internal = numba.njit(no_cpython_wrapper=True, **_FLAGS)
inlined = numba.njit(no_cpython_wrapper=True, forceinline=True, **_FLAGS)


def entry(function: Callable[..., Any], suffix: str = "") -> Any:
    """Compile a function that Python calls, and keep the machine code on disk.

    Numba notices an edit to the function's own file but not to the files that it calls into, so the name
    under which it is cached carries a hash of them all.
    """
    function.__qualname__ = f"{function.__name__}{suffix}_{_VERSION}"
    return numba.njit(cache=True, nogil=True, **_FLAGS)(function)
