"""The worker's side of the local executor."""

import sys
import time
from collections.abc import Callable, Iterator

from uat.sweep import pools
from uat.sweep.executors import TICK
from uat.sweep.outcomes import Brief, Destination, News
from uat.sweep.plan import Plan
from uat.training.kernel.notice import announcing_compilation


def announced(
    plan: Plan, destination: Destination, stopping: Callable[[], bool], say: Callable[[str], object] | None = None
) -> Iterator[News]:
    """`run_pack`, with a word at once if the kernel has to be compiled first."""
    from uat.sweep.work import run_pack  # SciPy and Numba are slow to load, and a driver needs neither

    with announcing_compilation(say or (lambda message: print(f"\r{message:<110}", file=sys.stderr))):
        yield from run_pack(plan, destination, stopping)


def run(plan: Plan, destination: Destination) -> News:
    """Sends progress a few times a second. Finished trials go in the return value, which cannot arrive late."""
    channel, stop = pools.line
    finished, work, sent = list[Brief](), 0.0, time.monotonic()
    for news in announced(plan, destination, stop.is_set, lambda message: channel.put(News(message=message))):
        finished += news.finished
        work += news.work
        failed = tuple(brief for brief in news.finished if brief.status == "failed")
        if news.message or time.monotonic() - sent > TICK:
            channel.put(News(work, failed, news.message))
            work, sent = 0.0, time.monotonic()
    return News(work, tuple(finished))
