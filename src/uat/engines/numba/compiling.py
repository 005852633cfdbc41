"""How the kernel's functions are compiled and cached."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock
import numba
from numba.core.ccallback import CFunc

from uat import formulas, losses, ops
from uat.engines import pack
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
    dispatcher = numba.njit(cache=True, nogil=True, **_FLAGS)(_named(function, suffix))
    _adapt(dispatcher._cache)
    return dispatcher


def callback(function: Callable[..., Any], suffix: str, *arguments: Any) -> CFunc:
    """The same for a function of these types that the kernel calls by its `address`."""
    options = _FLAGS | {"no_cfunc_wrapper": False}
    compiled = CFunc(_named(function, suffix), (arguments, numba.void), locals={}, options=options)
    compiled.enable_caching()
    _adapt(compiled._cache)
    compiled.compile()
    return compiled


def _named(function: Callable[..., Any], suffix: str) -> Callable[..., Any]:
    """Numba notices an edit to the function's own file but not to the files that it calls into.

    So the name under which it is cached carries a hash of them all.
    """
    function.__qualname__ = f"{function.__name__}{suffix}_{_VERSION}"
    return function


def _adapt(cache: Any) -> None:
    # Numba would also key it by a pickle of its closure, which differs from one process to the next.
    cache._index_key = lambda signature, codegen: (signature, codegen.magic_tuple())
    # Before loading it would import all that it can compile, SciPy included. Finished code needs none of that.
    cache.load_overload = cache._load_overload
    _lock_cache(cache._cache_file, Path(cache.cache_path) / "uat.lock")


def _lock_cache(cache: Any, lock: Path) -> None:
    """Make processes take turns at the files of a function's cache.

    Numba saves by reading an index, choosing a free file name and writing both. Two workers that do so at once
    choose the same name, and the float32 entry can then lead to the float64 code.
    """

    def locked(method: Callable[..., Any], *arguments: Any) -> Any:
        with filelock.FileLock(lock):
            return method(*arguments)

    cache.load = functools.partial(locked, cache.load)
    cache.save = functools.partial(locked, cache.save)
