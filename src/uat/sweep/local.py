"""Running packs on this machine, in a process for each core."""

import concurrent.futures
import queue
import time
from collections.abc import Iterator, Sequence
from typing import Any

import loky
import threadpoolctl

from uat.records.record import Record
from uat.sweep.outcomes import Destination
from uat.sweep.plan import Plan
from uat.sweep.work import Notify, Update, run_pack
from uat.training.kernel.notice import announcing_compilation

_WORTH_A_POOL = 1.0
"""Estimated seconds. Starting the workers takes about half of this."""
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_TICK = 0.1

_channel: Any = None


def usable_cores() -> int:
    """Counts affinity and container limits."""
    return int(loky.cpu_count())


def run_locally(plans: Sequence[Plan], destination: Destination, workers: int, notify: Notify) -> Iterator[Record]:
    if min(workers, len(plans)) == 1 or sum(sum(plan.costs) for plan in plans) < _WORTH_A_POOL:
        import scipy.linalg  # noqa: F401 (the limit below reaches only libraries that are loaded)

        for plan in plans:
            # With one BLAS thread, as in a worker, a trial rounds the same wherever it runs.
            with threadpoolctl.threadpool_limits(1, user_api="blas"):
                records = _run(plan, destination, notify)
            yield from records
        return
    channel = loky.backend.get_context().Queue()
    pool = loky.ProcessPoolExecutor(
        min(workers, len(plans)), initializer=_connect, initargs=(channel,), env=_ONE_THREAD
    )
    running = set()
    try:
        running = {pool.submit(_run_in_worker, plan, destination) for plan in plans}
        while running:
            finished, running = concurrent.futures.wait(running, _TICK, concurrent.futures.FIRST_COMPLETED)
            for update in _drain(channel):
                notify(update)
            for future in finished:
                yield from future.result()
    finally:
        pool.shutdown(kill_workers=True)


def _run(plan: Plan, destination: Destination, notify: Notify) -> list[Record]:
    with announcing_compilation(lambda message: notify(Update(message=message))):
        return run_pack(plan, destination, notify)


def _drain(channel: Any) -> Iterator[Update]:
    while True:
        try:
            yield channel.get_nowait()
        except queue.Empty:
            return


def _connect(channel: Any) -> None:
    global _channel
    _channel = channel


def _run_in_worker(plan: Plan, destination: Destination) -> list[Record]:
    held, sent = Update(), time.monotonic()

    def notify(update: Update) -> None:
        """Merge updates, so that only a few cross between processes each second."""
        nonlocal held, sent
        held = Update(held.work + update.work, held.finished + update.finished, update.message)
        if update.message or time.monotonic() - sent > _TICK:
            _channel.put(held)
            held, sent = Update(), time.monotonic()

    records = _run(plan, destination, notify)
    _channel.put(held)
    return records
