"""Running packs on this machine: a process for each core or GPU, all drawing from one queue."""

import collections
import concurrent.futures
import dataclasses
import queue
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import loky

from uat.settings import Options
from uat.sweep.executors import TICK, Executor, Lost, worker
from uat.sweep.memory import WORKER_BYTES, usable_memory
from uat.sweep.outcomes import Destination, News
from uat.sweep.plan import Plan
from uat.sweep.signals import signals_held
from uat.training.devices import free_memory, resolve_devices

_WORTH_A_POOL = 1.0
"""Estimated seconds. Starting the workers takes about half of this."""
_FILES_PER_WORKER = 16


def usable_cores() -> int:
    """Counts affinity, container limits and the limit on open files."""
    cores = int(loky.cpu_count())
    if sys.platform == "win32":
        return cores
    import resource

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(cores, max(files // _FILES_PER_WORKER - 2, 1)) if files > 0 else cores


class LocalExecutor(Executor):
    """Each worker has a pool of its own, so that when one dies we know its pack, and the others go on."""

    def __init__(self, devices: Sequence[str], memory: float) -> None:
        """`devices` has an entry for each worker."""
        self._devices, self.workers, self.memory = devices, len(devices), memory
        self.device, self.where = devices[0], ", ".join(dict.fromkeys(devices))
        self._queue: collections.deque[Plan] = collections.deque()
        self._pools: dict[int, Any] = {}
        self._stopping, self._apart = False, False
        self._channel: Any = None

    def start(self, plans: Sequence[Plan], destination: Destination) -> None:
        self._queue += plans
        self._destination = destination
        work = sum(sum(plan.costs) for plan in plans)
        if self.device == "cpu":
            # Packs too large to run side by side take turns.
            side_by_side = int(self.memory * len(self._devices) // max(plan.memory for plan in plans))
            self.workers = max(1, min(self.workers, side_by_side))
        # No other process can import what a notebook defines.
        local_code = any((trial.code or "").startswith("__main__") for plan in plans for trial in plan.trials)
        self._apart |= min(self.workers, len(plans)) > 1 and work >= _WORTH_A_POOL and not local_code

    def events(self) -> Iterator[News | Lost]:
        return self._in_workers() if self._apart else self._in_this_process()

    def stop(self) -> None:
        self._stopping = True
        self._queue.clear()
        if self._channel:
            self._stop.set()

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)

    def _in_this_process(self) -> Iterator[News]:
        while self._queue:
            yield from worker.announced(self._queue.popleft(), self._destination, lambda: self._stopping)

    def _in_workers(self) -> Iterator[News | Lost]:
        context = loky.backend.get_context()
        self._channel, self._stop = context.Queue(), context.Event()
        running: dict[Any, tuple[int, Plan]] = {}
        self._hand_out(running)
        while running:
            ended = concurrent.futures.wait(running, TICK, concurrent.futures.FIRST_COMPLETED)[0]
            results: list[News | Lost] = [News()]
            for future in ended:
                slot, plan = running.pop(future)
                try:
                    results.append(future.result())
                except loky.BrokenProcessPool as error:
                    self._pools.pop(slot).shutdown(kill_workers=True)
                    results.append(Lost(plan, f"Its process died: {str(error).strip().splitlines()[-1]}"))
            self._hand_out(running)
            yield from (*self._drain(), *results)
            self._hand_out(running)  # what the caller has queued again

    def _hand_out(self, running: dict[Any, tuple[int, Plan]]) -> None:
        for slot in sorted(set(range(self.workers)) - {slot for slot, _ in running.values()}):
            if not self._queue:
                return
            plan, destination = (
                self._queue.popleft(),
                dataclasses.replace(self._destination, device=self._devices[slot]),
            )
            with signals_held():  # a new worker inherits that, and lifts it once it can handle them
                if slot not in self._pools:
                    options = {"initializer": worker.connect, "initargs": (self._channel, self._stop)}
                    self._pools[slot] = loky.ProcessPoolExecutor(1, env=worker.ONE_THREAD, **options)
                running[self._pools[slot].submit(worker.run, plan, destination)] = slot, plan

    def _drain(self) -> Iterator[News]:
        deadline = time.monotonic() + TICK
        while time.monotonic() < deadline:
            try:
                yield self._channel.get_nowait()
            except queue.Empty:
                return


def open_executor(options: Options) -> LocalExecutor:
    gpus = resolve_devices(options.device)
    if gpus != ["cpu"]:
        devices = [gpus[index % len(gpus)] for index in range(options.workers or len(gpus))]
        return LocalExecutor(devices, min(map(free_memory, gpus)) * len(gpus) / max(len(devices), len(gpus)))
    memory = usable_memory()
    workers = max(1, min(options.workers or usable_cores(), int(memory // (1.25 * WORKER_BYTES))))
    return LocalExecutor(["cpu"] * workers, max(memory / workers - WORKER_BYTES, WORKER_BYTES / 4))
