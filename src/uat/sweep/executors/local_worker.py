"""The worker's side of the local executor."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from uat.engines.numba.notice import announcing_compilation
from uat.sweep import pools
from uat.sweep.executors.base import TICK
from uat.sweep.folder import SweepFolder
from uat.sweep.plan import Plan
from uat.sweep.progress import Finished, Progress, Unscored, Worker


def run_and_announce_compiling(
    plan: Plan, sweep_folder: SweepFolder, worker: Worker, say: Callable[[str], object] | None = None
) -> Iterator[Progress]:
    """`run_pack`, with a word at once if the kernel has to be compiled first."""
    from uat.sweep.packs import run_pack  # SciPy and Numba are slow to load, and a driver needs neither

    say = say or (lambda message: print(f"\r{message:<110}", file=sys.stderr))
    with contextlib.nullcontext() if plan.placement.on_gpu else announcing_compilation(say):
        yield from run_pack(plan, sweep_folder, worker)


def run(plan: Plan, sweep_folder: SweepFolder, device: str) -> Progress:
    """Sends progress a few times a second. Trials that have ended go in the return value, which cannot arrive late."""
    channel, stop, cores = pools.driver_link
    worker = Worker(stop.is_set, device, hands_over=True, cores=cores.get)
    finished, unscored = list[Finished](), dict[str, Unscored]()
    work, sent = 0.0, time.monotonic()

    def say(message: str) -> None:
        channel.put(Progress(message=message))

    for progress in run_and_announce_compiling(plan, sweep_folder, worker, say):
        finished += progress.finished
        unscored |= progress.unscored
        work += progress.work
        failed = tuple(each for each in progress.finished if each.status == "failed")
        if progress.message or time.monotonic() - sent > TICK:
            channel.put(Progress(work, failed, progress.message))
            work, sent = 0.0, time.monotonic()
    return Progress(work, tuple(finished), unscored=unscored)
