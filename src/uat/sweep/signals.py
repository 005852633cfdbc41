"""Ctrl-C and SIGTERM."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

_SIGNALS = signal.SIGINT, signal.SIGTERM
GRACE = 4.0
"""Seconds that running packs get to save their state."""


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int = signal.SIGINT) -> None:
        super().__init__()
        self.number = number


@contextlib.contextmanager
def catching_signals(on_first: Callable[[], None]) -> Iterator[list[int]]:
    """Yields a list that gains the first signal. A second one, or the end of the grace, raises `Interrupted`."""
    caught: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield caught
        return
    timer = threading.Timer(GRACE, signal.raise_signal, [signal.SIGINT])
    timer.daemon = True

    def handle(number: int, _: Any) -> None:
        if caught:
            raise Interrupted(caught[0])
        caught.append(number)
        on_first()
        timer.start()

    before = [signal.signal(number, handle) for number in _SIGNALS]
    try:
        yield caught
    finally:
        timer.cancel()
        for number, handler in zip(_SIGNALS, before, strict=True):
            signal.signal(number, handler)


@contextlib.contextmanager
def signals_held() -> Iterator[None]:
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    try:
        yield
    finally:
        release_signals()


def release_signals() -> None:
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
