"""Starting worker processes. This is quick to import, so that they can load while the driver does."""

import gc
import importlib
import os
import signal
import sys
import threading
import time
from typing import Any

import loky

from uat.sweep.signals import SIGNALS, release_signals, signals_held

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
ENVIRONMENT = {
    **ONE_THREAD,
    # glibc would otherwise hand each step's temporary arrays back to the system, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
    # loky restarts a worker that has grown by 300 MB, which loading torch or a table does.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",
}
_FILES_PER_WORKER = 16
_MOST_EARLY = 4
_FEEDER_SECONDS = 1.0
"""A thread that was writing a long message to a killed worker never ends."""

driver_link: Any = None
"""In a worker: the queue for progress to the driver, the event that says to stop, and its `CoreCount`."""
_early: list[WorkerPool] = []


def usable_cores() -> int:
    """Counts affinity, container limits and the limit on open files."""
    cores = int(loky.cpu_count())
    if sys.platform == "win32":
        return cores
    import resource

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(cores, max(files // _FILES_PER_WORKER - 2, 1)) if files > 0 else cores


class CoreCount:
    """How many cores a worker may use. The driver sets it, and the worker's copy gets it."""

    def __init__(self) -> None:
        self._receiver, self._sender = loky.backend.get_context().Pipe(duplex=False)
        self._count = 1

    def set(self, count: int) -> None:
        if count != self._count:
            self._sender.send(count)
            self._count = count

    def get(self) -> int:
        while self._receiver.poll():
            self._count = self._receiver.recv()
        return self._count


class WorkerPool:
    """Each worker has a pool of its own, so that when one dies we know its pack, and the others go on."""

    def __init__(self) -> None:
        context = loky.backend.get_context()
        with signals_held():  # these start the process that removes their semaphores, which SIGHUP would end
            self.channel, self.stop = context.Queue(), context.Event()
        self._pools: dict[int, Any] = {}
        self._cores: dict[int, CoreCount] = {}

    def submit(self, slot: int, *call: Any) -> Any:
        with signals_held():
            if slot not in self._pools:
                self._cores[slot] = CoreCount()
                arguments = self.channel, self.stop, self._cores[slot], os.getpid()
                self._pools[slot] = loky.ProcessPoolExecutor(1, initializer=_join, initargs=arguments, env=ENVIRONMENT)
            return self._pools[slot].submit(*call)

    def start(self, slot: int) -> None:
        if slot not in self._pools:
            self.submit(slot, int)

    def allow_cores(self, slot: int, count: int) -> None:
        self._cores[slot].set(count)

    def dismiss(self, *slots: int) -> None:
        """End these workers, or all."""
        for slot in slots or list(self._pools):
            _shut_down(self._pools.pop(slot))
            del self._cores[slot]


def _shut_down(pool: Any) -> None:
    """loky does not wait for the daemon thread that feeds a worker.

    Left with the last reference to its queue, that thread would remove the semaphores, and if the process exited
    meanwhile they would be reported as leaked.
    """
    calls = pool._call_queue
    pool.shutdown(kill_workers=True)
    if calls._thread:
        calls._thread.join(_FEEDER_SECONDS)


def start_early() -> None:
    """Start some workers now, for the next sweep of this process."""
    if (cores := usable_cores()) > 1:
        _early.append(pool := WorkerPool())
        for slot in range(min(cores, _MOST_EARLY)):
            pool.start(slot)


def take_early() -> WorkerPool | None:
    return _early.pop() if _early else None


def dismiss_early() -> None:
    if pool := take_early():
        pool.dismiss()


def _join(channel: Any, stop: Any, cores: CoreCount, driver: int) -> None:
    global driver_link
    driver_link = channel, stop, cores
    # A terminal or a scheduler signals the whole process group. The driver decides, and tells us through `stop`.
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    release_signals()
    threading.Thread(target=_end_with, args=(driver,), daemon=True).start()
    gc.set_threshold(50_000)  # loading the libraries makes many objects and no garbage
    importlib.import_module("uat.sweep.packs")
    importlib.import_module("uat.engines.numba.mlp_trainer")


def _end_with(driver: int) -> None:
    """A driver that was killed leaves no worker behind to write into its folder."""
    while os.getppid() == driver or sys.platform == "win32":  # where a launcher may stand between the two
        time.sleep(0.2)
    os._exit(1)
