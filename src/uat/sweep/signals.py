"""The signals that end a command: Ctrl-C, SIGTERM, and SIGHUP from a terminal that was closed."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
GRACE = 4.0
"""Seconds that running packs get to save their state."""


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int = signal.SIGINT) -> None:
        super().__init__()
        self.number = number


@contextlib.contextmanager
def _handled_by(handler: Callable[[int, Any], None]) -> Iterator[None]:
    """SIGHUP is left alone if it is ignored, as under `nohup`."""
    heeded = [each for each in SIGNALS if each.name != "SIGHUP" or signal.getsignal(each) != signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def raising_on_signals() -> contextlib.AbstractContextManager[None]:
    """Make each of the signals raise `Interrupted`, so that temporary files and workers are cleaned up."""

    def handle(number: int, _: Any) -> None:
        raise Interrupted(number)

    return _handled_by(handle)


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

    try:
        with _handled_by(handle):
            yield caught
    finally:
        timer.cancel()


@contextlib.contextmanager
def signals_held() -> Iterator[None]:
    """A process that is started meanwhile inherits the hold, until it calls `release_signals`."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def release_signals() -> None:
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
