"""The worker's side of the local executor."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from uat.sweep.executors import TICK
from uat.sweep.outcomes import Brief, Destination, News
from uat.sweep.plan import Plan
from uat.sweep.signals import release_signals
from uat.training.kernel.notice import announcing_compilation

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)

_channel: Any = None
_stop: Any = None


def announced(
    plan: Plan, destination: Destination, stopping: Callable[[], bool], say: Callable[[str], object] | None = None
) -> Iterator[News]:
    """`run_pack`, with a word at once if the kernel has to be compiled first."""
    from uat.sweep.work import run_pack  # SciPy and Numba are slow to load, and a driver needs neither

    with announcing_compilation(say or (lambda message: print(f"\r{message:<110}", file=sys.stderr))):
        yield from run_pack(plan, destination, stopping)


def connect(channel: Any, stop: Any) -> None:
    global _channel, _stop
    _channel, _stop = channel, stop
    # A terminal or a scheduler signals the whole process group. The driver decides, and tells us through `stop`.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    release_signals()
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()


def _end_with(parent: int) -> None:
    """A driver that was killed leaves no worker behind to write into its folder."""
    while os.getppid() == parent:
        time.sleep(2 * TICK)
    os._exit(1)


def run(plan: Plan, destination: Destination) -> News:
    """Sends progress a few times a second. Finished trials go in the return value, which cannot arrive late."""
    finished, work, sent = list[Brief](), 0.0, time.monotonic()
    for news in announced(plan, destination, _stop.is_set, lambda message: _channel.put(News(message=message))):
        finished += news.finished
        work += news.work
        failed = tuple(brief for brief in news.finished if brief.status == "failed")
        if news.message or time.monotonic() - sent > TICK:
            _channel.put(News(work, failed, news.message))
            work, sent = 0.0, time.monotonic()
    return News(work, tuple(finished))
