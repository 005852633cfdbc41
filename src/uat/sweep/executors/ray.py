"""Running packs on a Ray cluster. Nodes share no files: a pack takes what it needs along, and sends its files back."""

import collections
import contextlib
import dataclasses
import logging
import os
import site
import socket
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

from uat.errors import UatError
from uat.process import environment_variables
from uat.records.checkpoint import CHECKPOINT
from uat.records.events import EVENTS
from uat.settings import Options
from uat.sweep.devices import gpu_index
from uat.sweep.executors import ray_worker
from uat.sweep.executors.base import TICK, Executor, Lost
from uat.sweep.folder import SweepFolder
from uat.sweep.machine import REFERENCE_GPU, Gpus, Machine
from uat.sweep.memory import WORKER_BYTES
from uat.sweep.plan import Plan
from uat.sweep.progress import Progress


def private_environment(folder: Path) -> dict[str, str]:
    """Variables under which Ray stays on loopback and contacts nobody.

    Even with usage reporting off, Ray asks the clouds' metadata services where it is, unless it finds a cluster's
    configuration in the home folder. So it gets a home with an empty one.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    kept = {
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
    }
    return kept | {"HOME": str(folder), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


_FROM_A_NODE = (
    "Run uat on a node of the cluster, such as its head, with ray.address=auto. This machine can join as a node that "
    "does no work, with `ray start --address=HOST:6379 --num-cpus=0`."
)


def _check_address(address: str) -> None:
    """Refuse at once what Ray itself would go on trying for minutes."""
    if "://" in address:
        raise UatError(f"ray.address={address} is for Ray Client, which cannot stream results back. {_FROM_A_NODE}")
    host, _, port = address.rpartition(":")
    if address != "auto":
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=3).close()
        except (OSError, ValueError, OverflowError) as error:
            raise UatError(
                f"No Ray cluster answers at ray.address={address}, which should be host:port ({error})."
            ) from None
    if not any(process.info["name"] in ("raylet", "raylet.exe") for process in psutil.process_iter(["name"])):
        raise UatError(f"This machine is no node of the Ray cluster at ray.address={address}. {_FROM_A_NODE}")


@contextlib.contextmanager
def _on_loopback(ray: Any) -> Iterator[None]:
    """Ray reads this switch from the environment when it is imported, which the caller may have done already."""
    constants = ray._private.ray_constants
    before, constants.ENABLE_RAY_CLUSTER = constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        constants.ENABLE_RAY_CLUSTER = before


class _Flag:
    """An actor whose existence tells the tasks to stop."""


class RayExecutor(Executor):
    cluster = "Ray"

    def __init__(self, options: Options) -> None:
        gpu_index(options.device)
        self._cleanup = contextlib.ExitStack()
        self._connect(options)
        import ray

        resources = ray.cluster_resources()
        cores, gpus_only = int(resources.get("CPU", 0)), options.device.startswith("cuda")
        gpu_count = 0 if options.device == "cpu" else int(resources.get("GPU", 0))
        if not cores or (gpus_only and not gpu_count):
            self.close()
            raise UatError(f"The Ray cluster has no {'GPU' if cores else 'CPU'} to run on.")
        memory = max(resources.get("memory", 0) / cores - WORKER_BYTES, WORKER_BYTES)
        gpus = Gpus(REFERENCE_GPU.names * gpu_count, REFERENCE_GPU.memory)  # a task sees only its own, as cuda:0
        self.machine = Machine(options.workers or cores, memory, gpus, gpus_only)
        self._in_flight = options.workers or 2 * cores  # so that a worker's next pack is already there
        self._queue: collections.deque[Plan] = collections.deque()
        self._running: dict[Any, Plan] = {}
        self._shared: dict[Any, Any] = {}
        self._flag_name, self._stopping, self._flag = f"uat-stop-{uuid.uuid4().hex}", False, None

    def _connect(self, options: Options) -> None:
        address, quiet = options.ray.address, {"logging_level": logging.ERROR, "log_to_driver": False}
        environment = {"RAY_USAGE_STATS_ENABLED": "0"}
        if address:
            _check_address(address)
        else:
            environment = private_environment(Path(self._cleanup.enter_context(tempfile.TemporaryDirectory())))
        with environment_variables(environment):
            import ray

            if ray.is_initialized():  # the user's own connection
                if ray.util.client.ray.is_connected():
                    raise UatError(f"This process uses Ray Client, which cannot stream results back. {_FROM_A_NODE}")
                return
            try:
                if address:
                    ray.init(address, **quiet)
                else:
                    with _on_loopback(ray):
                        ray.init("local", num_cpus=options.workers, include_dashboard=False, **quiet)
            except ConnectionError as error:
                raise UatError(f"Cannot connect to Ray: {error}. {_FROM_A_NODE}") from None
        self._cleanup.callback(ray.shutdown)

    def start(self, plans: Sequence[Plan], sweep_folder: SweepFolder) -> None:
        import ray

        self._queue += plans
        self._sweep_folder = sweep_folder
        runtime_env = {"env_vars": sweep_folder.variables} if sweep_folder.variables else None
        needs = {"num_cpus": 1, "max_retries": 0, "runtime_env": runtime_env}
        self._on_a_core = ray.remote(ray_worker.run_on_worker).options(**needs)
        # A process stays on the GPU that it first used, so it must not take a second pack.
        self._on_a_gpu = ray.remote(num_gpus=1, max_calls=1)(ray_worker.run_on_worker).options(**needs)

    def stop(self) -> None:
        self._stopping = True
        self._queue.clear()

    def close(self) -> None:
        self._cleanup.close()

    def events(self) -> Iterator[Progress | Lost]:
        import ray

        while self._queue or self._running:
            while self._queue and len(self._running) < self._in_flight:
                self._submit(self._queue.popleft())
            if self._stopping and not self._flag:
                self._flag = ray.remote(_Flag).options(name=self._flag_name, num_cpus=0).remote()
            yield Progress()
            for stream in ray.wait(list(self._running), timeout=TICK, fetch_local=False)[0]:
                try:
                    progress, files = ray.get(next(stream))
                except StopIteration:
                    del self._running[stream]
                except ray.exceptions.RayError as error:
                    yield Lost(self._running.pop(stream), f"Ray reports: {str(error).strip().splitlines()[-1]}")
                else:
                    ray_worker.deliver(self._sweep_folder.path, files)
                    yield progress

    def _submit(self, plan: Plan) -> None:
        import ray

        first, folder = plan.trials[0], self._sweep_folder.path
        key = id(first.source), frozenset(path for trial in plan.trials for path in trial.code_paths)
        if key not in self._shared:
            self._shared[key] = uuid.uuid4().hex, ray.put(ray_worker.source_and_files(plan))
        left = plan.without({trial.name for trial in plan.trials if self._sweep_folder.finished(trial.name)})
        saved = (folder / trial.name / name for trial in left.trials for name in (CHECKPOINT, EVENTS))
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in saved if path.exists()}
        sent_apart: Any = None
        light = dataclasses.replace(
            left, trials=[dataclasses.replace(trial, source=sent_apart) for trial in left.trials]
        )
        task = self._on_a_gpu if plan.placement.on_gpu else self._on_a_core
        self._running[task.remote(*self._shared[key], light, self._sweep_folder, files, self._flag_name)] = plan
