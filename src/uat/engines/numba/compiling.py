"""How the kernel's functions are compiled and cached."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock
import numba

from uat import formulas, losses
from uat.models import activations
from uat.models.kan import splines
from uat.optim import rules

_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_SOURCES += [Path(str(module.__file__)) for module in (formulas, activations, splines, losses, rules)]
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
    dispatcher = numba.njit(cache=True, nogil=True, **_FLAGS)(function)
    # Numba would also key it by a pickle of its closure, which differs from one process to the next.
    dispatcher._cache._index_key = lambda signature, codegen: (signature, codegen.magic_tuple())
    _lock_cache(dispatcher._cache._cache_file, Path(dispatcher.stats.cache_path) / "uat.lock")
    return dispatcher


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
