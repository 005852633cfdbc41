"""Running packs on this machine: a process for each core or GPU, all drawing from one queue."""

import collections
import concurrent.futures
import dataclasses
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import loky

from uat.settings import Options
from uat.sweep.devices import free_memory, resolve_devices
from uat.sweep.executors import worker
from uat.sweep.executors.base import TICK, Executor, Lost
from uat.sweep.folder import SweepFolder
from uat.sweep.memory import WORKER_BYTES, usable_memory
from uat.sweep.plan import Plan
from uat.sweep.pools import WorkerPool, take_early, usable_cores
from uat.sweep.progress import Progress

_WORTH_A_POOL = 1.0
"""Estimated seconds. Starting the workers takes about half of this."""
_FITTING_HERE = threading.RLock()
"""Threads take turns, since fitting sets BLAS's threads and torch's seed for the whole process."""


class LocalExecutor(Executor):
    def __init__(self, devices: Sequence[str], memory: float) -> None:
        """`devices` has an entry for each worker."""
        self._devices, self.workers, self.memory = devices, len(devices), memory
        self.device, self.where = devices[0], ", ".join(dict.fromkeys(devices))
        self._queue: collections.deque[Plan] = collections.deque()
        self._stopping, self._early = False, take_early()
        self._pool: WorkerPool | None = None

    def start(self, plans: Sequence[Plan], sweep_folder: SweepFolder) -> None:
        self._queue += plans
        self._sweep_folder = sweep_folder
        work = sum(sum(plan.costs) for plan in plans)
        if self.device == "cpu":
            # Packs too large to run side by side take turns.
            side_by_side = int(self.memory * len(self._devices) // max(plan.memory for plan in plans))
            self.workers = max(1, min(self.workers, side_by_side))
        # No other process can import what a notebook defines.
        paths = (path for plan in plans for trial in plan.trials for path in trial.code_paths)
        local_code = any(path.startswith("__main__") for path in paths)
        if (
            not (self._pool or local_code)
            and min(self.workers, len(plans)) > 1
            and (self._early or work >= _WORTH_A_POOL)
        ):
            self._pool = self._early or WorkerPool()
        elif self._early and not self._pool:
            self._early.dismiss()

    def events(self) -> Iterator[Progress | Lost]:
        return self._in_workers(self._pool) if self._pool else self._in_this_process()

    def stop(self) -> None:
        self._stopping = True
        self._queue.clear()
        if self._pool:
            self._pool.stop.set()

    def close(self) -> None:
        if pool := self._pool or self._early:
            pool.dismiss()

    def _in_this_process(self) -> Iterator[Progress]:
        while self._queue:
            plan = self._queue.popleft()
            with _FITTING_HERE:
                yield from worker.announced(plan, self._sweep_folder, lambda: self._stopping)

    def _in_workers(self, pool: WorkerPool) -> Iterator[Progress | Lost]:
        running: dict[Any, tuple[int, Plan]] = {}
        self._hand_out(pool, running)
        while running:
            ended = concurrent.futures.wait(running, TICK, concurrent.futures.FIRST_COMPLETED)[0]
            results: list[Progress | Lost] = [Progress()]
            for future in ended:
                slot, plan = running.pop(future)
                try:
                    results.append(future.result())
                except loky.BrokenProcessPool as error:
                    pool.dismiss(slot)
                    results.append(Lost(plan, f"Its process died: {str(error).strip().splitlines()[-1]}"))
            self._hand_out(pool, running)
            yield from (*_drain(pool.channel), *results)
            self._hand_out(pool, running)  # what the caller has queued again

    def _hand_out(self, pool: WorkerPool, running: dict[Any, tuple[int, Plan]]) -> None:
        for slot in sorted(set(range(self.workers)) - {slot for slot, _ in running.values()}):
            if not self._queue:
                return
            plan, sweep_folder = (
                self._queue.popleft(),
                dataclasses.replace(self._sweep_folder, device=self._devices[slot]),
            )
            try:
                running[pool.submit(slot, worker.run, plan, sweep_folder)] = slot, plan
            except loky.BrokenProcessPool:  # it died while it was idle
                pool.dismiss(slot)
                running[pool.submit(slot, worker.run, plan, sweep_folder)] = slot, plan


def _drain(channel: Any) -> Iterator[Progress]:
    deadline = time.monotonic() + TICK
    while time.monotonic() < deadline:
        try:
            yield channel.get_nowait()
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
