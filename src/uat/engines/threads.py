"""The cores that a pack may use at the moment. No result depends on how many they are."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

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
    return ThreadPoolExecutor(os.cpu_count(), "uat-kernel")


def run_in_threads(work: Callable[[tuple[int, int]], T], parts: int) -> T:
    """Call `work((part, parts))` for each part, and return the first one's result."""
    others = [_helpers(os.getpid()).submit(work, (part, parts)) for part in range(1, parts)]
    try:
        return work((0, parts))
    finally:
        for other in others:
            other.result()
