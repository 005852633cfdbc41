"""Running packs on this machine: a process for each core and each GPU."""

import collections
import concurrent.futures
import dataclasses
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, override

import loky

from uat.engines.choice import ENGINES
from uat.settings import Options
from uat.sweep.devices import gpu_index, has_driver, measured_gpus, named_gpus
from uat.sweep.executors import local_worker
from uat.sweep.executors.base import TICK, Executor, Lost
from uat.sweep.folder import SweepFolder
from uat.sweep.machine import REFERENCE_GPU, Gpus, Machine
from uat.sweep.memory import WORKER_BYTES, usable_memory
from uat.sweep.plan import Plan
from uat.sweep.pools import WorkerPool, take_early, usable_cores
from uat.sweep.progress import Progress, Worker

_WORTH_A_POOL = 1.0
"""Estimated seconds. Starting the workers takes about half of this."""
_WORTH_HANDING_OVER = 100
"""Networks in a pack for a GPU."""
_FITTING_HERE = threading.RLock()
"""Threads take turns, since fitting sets BLAS's threads and torch's seed for the whole process."""


class LocalExecutor(Executor):
    """The first workers have a GPU each and take the packs for GPUs. The others take the rest."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self._workers = machine, machine.workers
        self._gpus: tuple[str, ...] = ()
        """Those in use."""
        self._for_cores: collections.deque[Plan] = collections.deque()
        self._for_gpus: collections.deque[Plan] = collections.deque()
        self._stopping, self._early = False, take_early()
        self._pool: WorkerPool | None = None

    @override
    def measure(self) -> None:
        if self.machine.gpus is REFERENCE_GPU:
            self.machine = dataclasses.replace(self.machine, gpus=measured_gpus())

    def start(self, plans: Sequence[Plan], sweep_folder: SweepFolder) -> None:
        self._sweep_folder = sweep_folder
        for plan in plans:
            (self._for_gpus if plan.placement.on_gpu else self._for_cores).append(plan)
        self._gpus = self._gpus or self.machine.gpus.names[: len(self._for_gpus)]
        if self._for_cores:  # packs too large to run side by side take turns
            largest = max(plan.memory for plan in self._for_cores)
            self._workers = max(1, min(self._workers, int(self.machine.memory * self.machine.workers // largest)))

        # No other process can import what a notebook defines.
        paths = (path for plan in plans for trial in plan.trials for path in trial.code_paths)
        local_code = any(path.startswith("__main__") for path in paths)
        side_by_side = min(self._workers, len(self._for_cores)) + len(self._gpus)
        can_share = side_by_side > 1 or any(len(plan.trials) > _WORTH_HANDING_OVER for plan in self._for_gpus)
        is_long = sum(sum(plan.costs) for plan in plans) >= _WORTH_A_POOL
        # An early worker has loaded the kernel by now, and this process has not.
        is_loaded = self._early and all(plan.placement.engine is ENGINES["kernel"] for plan in plans)
        if not (self._pool or local_code) and (is_loaded or (can_share and (self._early or is_long))):
            self._pool = self._early or WorkerPool()
        elif self._early and not self._pool:
            self._early.dismiss()

    def events(self) -> Iterator[Progress | Lost]:
        return self._in_workers(self._pool) if self._pool else self._in_this_process()

    def stop(self) -> None:
        """A signal may call this at any moment, so it leaves the queues alone."""
        self._stopping = True
        if self._pool:
            self._pool.stop.set()

    def close(self) -> None:
        if pool := self._pool or self._early:
            pool.dismiss()

    def _in_this_process(self) -> Iterator[Progress]:
        gpu = self._gpus[0] if self._gpus else "cpu"
        here = Worker(lambda: self._stopping, gpu, cores=lambda: self.machine.workers)
        while (waiting := self._for_gpus or self._for_cores) and not self._stopping:
            plan = waiting.popleft()
            with _FITTING_HERE:
                yield from local_worker.run_and_announce_compiling(plan, self._sweep_folder, here)

    def _in_workers(self, pool: WorkerPool) -> Iterator[Progress | Lost]:
        running: dict[Any, tuple[int, Plan]] = {}
        self._hand_out(pool, running)
        while running:
            ended = concurrent.futures.wait(running, TICK, concurrent.futures.FIRST_COMPLETED)[0]
            results: list[Progress | Lost] = [Progress()]
            for future in ended:
                slot, plan = running.pop(future)
                try:
                    results.append(progress := future.result())
                    self._for_cores.extendleft(plan.scoring(progress.unscored))
                except loky.BrokenProcessPool as error:
                    pool.dismiss(slot)
                    results.append(Lost(plan, f"Its process died: {str(error).strip().splitlines()[-1]}"))
            self._hand_out(pool, running)
            yield from (*_drain(pool.channel), *results)
            self._hand_out(pool, running)  # what the caller has queued again

    def _hand_out(self, pool: WorkerPool, running: dict[Any, tuple[int, Plan]]) -> None:
        busy = {slot for slot, _ in running.values()}
        for slot, device in enumerate([*self._gpus, *["cpu"] * self._workers]):
            waiting = self._for_cores if device == "cpu" else self._for_gpus
            if slot in busy:
                continue
            # Networks that are trained already are scored even after a stop. They are at the front.
            if not waiting or (self._stopping and not waiting[0].unscored):
                if self._gpus and not self._stopping:
                    pool.start(slot)  # so that it is loaded when there are networks to score
                continue
            plan = waiting.popleft()
            call = local_worker.run, plan, self._sweep_folder, device
            try:
                running[pool.submit(slot, *call)] = slot, plan
            except loky.BrokenProcessPool:  # it died while it was idle
                pool.dismiss(slot)
                running[pool.submit(slot, *call)] = slot, plan
        for place, (slot, _) in enumerate(running.values()):  # idle workers' cores go to those at work
            pool.allow_cores(slot, len(range(place, self.machine.workers, len(running))) or 1)


def _drain(channel: Any) -> Iterator[Progress]:
    deadline = time.monotonic() + TICK
    while time.monotonic() < deadline:
        try:
            yield channel.get_nowait()
        except queue.Empty:
            return


def open_executor(options: Options) -> LocalExecutor:
    gpu_index(options.device)
    gpus_only, gpus = options.device.startswith("cuda"), Gpus()
    if gpus_only:
        gpus = named_gpus(options.device)
    elif options.device == "auto" and has_driver():
        gpus = REFERENCE_GPU  # only a sweep that would gain from the fastest GPU is worth measuring this one
    memory = usable_memory()
    workers = max(1, min(options.workers or usable_cores(), int(memory // (1.25 * WORKER_BYTES))))
    return LocalExecutor(Machine(workers, max(memory / workers - WORKER_BYTES, WORKER_BYTES / 4), gpus, gpus_only))
