"""The cores that a pack may use at the moment. No result depends on how many they are."""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context

_BLOCK = 384
"""At this side, a matrix's blocks on one core take within a twentieth of one call for the whole."""
_MOST_IN_BLAS = 32
"""OpenBLAS has buffers for only so many callers at once."""

_cores = ContextVar("cores", default=1)


def cores() -> int:
    return _cores.get()


@contextlib.contextmanager
def using_cores(count: int) -> Iterator[None]:
    token = _cores.set(count)
    try:
        yield
    finally:
        _cores.reset(token)


@functools.cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads. They are started as they are needed."""
    return ThreadPoolExecutor(os.cpu_count(), "uat-helper")


def run_in_threads[T](work: Callable[[tuple[int, int]], T], parts: int) -> T:
    """Call `work((part, parts))` for each part, and return the first one's result.

    Each runs in the caller's context, which holds NumPy's `errstate`.
    """
    others = [_helpers(os.getpid()).submit(copy_context().run, work, (part, parts)) for part in range(1, parts)]
    try:
        return work((0, parts))
    finally:
        for other in others:
            other.result()


def blocks(size: int, most: int | None = None) -> list[slice]:
    """Of about equal length, which by default suits products of matrices."""
    count = math.ceil(size / (most or _BLOCK))
    return [slice(size * index // count, size * (index + 1) // count) for index in range(count)]


def for_each[T](work: Callable[[T], object], items: Sequence[T]) -> None:
    """Share blocks of linear algebra among the cores. No item may need another's result.

    BLAS's own threads may round differently by their number. A block is one call on one thread, whoever makes it.
    """

    def work_on_share(share: tuple[int, int]) -> None:
        part, parts = share
        for item in items[part::parts]:
            work(item)

    run_in_threads(work_on_share, max(min(cores(), len(items), _MOST_IN_BLAS), 1))
