"""The worker's side of the local executor."""

import sys
import time
from collections.abc import Callable, Iterator

from uat.engines.numba.notice import announcing_compilation
from uat.sweep import pools
from uat.sweep.executors.base import TICK
from uat.sweep.folder import SweepFolder
from uat.sweep.plan import Plan
from uat.sweep.progress import Finished, Progress


def announced(
    plan: Plan, sweep_folder: SweepFolder, stopping: Callable[[], bool], say: Callable[[str], object] | None = None
) -> Iterator[Progress]:
    """`run_pack`, with a word at once if the kernel has to be compiled first."""
    from uat.sweep.work import run_pack  # SciPy and Numba are slow to load, and a driver needs neither

    with announcing_compilation(say or (lambda message: print(f"\r{message:<110}", file=sys.stderr))):
        yield from run_pack(plan, sweep_folder, stopping)


def run(plan: Plan, sweep_folder: SweepFolder) -> Progress:
    """Sends progress a few times a second. Finished trials go in the return value, which cannot arrive late."""
    channel, stop = pools.driver_link
    finished, work, sent = list[Finished](), 0.0, time.monotonic()
    for progress in announced(plan, sweep_folder, stop.is_set, lambda message: channel.put(Progress(message=message))):
        finished += progress.finished
        work += progress.work
        failed = tuple(each for each in progress.finished if each.status == "failed")
        if progress.message or time.monotonic() - sent > TICK:
            channel.put(Progress(work, failed, progress.message))
            work, sent = 0.0, time.monotonic()
    return Progress(work, tuple(finished))
