"""Keeping Numba's machine code on disk."""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

from uat.process import write_atomically

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class _Cache(caching.NullCache):  # type: ignore[misc]
    """A file for each signature and processor, which starts with its checksum.

    Numba's own cache stops at a damaged file. It also has an index, in which two processes that save at once can leave
    the float32 entry leading to the float64 code.
    """

    def __init__(self, function: Callable[..., Any], allocates: bool) -> None:
        self._store = caching.CompileResultCacheImpl(function)
        self._allocates = allocates

    def _path(self, signature: Any, codegen: Any) -> Path:
        locator = self._store.locator
        key = repr((signature, codegen.magic_tuple(), numba.__version__, locator.get_source_stamp()))
        name = f"{self._store.filename_base}.{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"
        return Path(locator.get_cache_path(), name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            content = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(code).digest():
            return None
        if self._allocates:
            context.refresh()  # starts Numba's allocator, but also imports all that it can compile, SciPy included
        return self._store.rebuild(context, pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._store.check_cachable(compiled):
            code = serialize.dumps(self._store.reduce(compiled))
            with contextlib.suppress(OSError):  # the disk may be full
                write_atomically(self._path(signature, compiled.codegen), hashlib.sha256(code).digest() + code)


def cache_for(function: Callable[..., Any], allocates: bool = False) -> Any:
    """For the `_cache` of its Numba dispatcher. Where no folder can be written, every process compiles."""
    try:
        return _Cache(function, allocates)
    except RuntimeError:
        return caching.NullCache()


def is_kept() -> bool:
    """Whether uat's machine code has a folder."""
    return isinstance(cache_for(is_kept), _Cache)
