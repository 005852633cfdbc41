"""Running packs as a Slurm job array, through submitit, in a folder that all nodes share."""

import contextlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import submitit

from uat.data.shared import pickled_whole
from uat.errors import UatError
from uat.process import environment_variables
from uat.records.store import RECORD, read_record
from uat.settings import Options
from uat.sweep.devices import gpu_index
from uat.sweep.executors.base import Executor, Lost
from uat.sweep.folder import SweepFolder
from uat.sweep.machine import REFERENCE_GPU, Gpus, Machine
from uat.sweep.memory import WORKER_BYTES
from uat.sweep.plan import Plan
from uat.sweep.pools import ENVIRONMENT
from uat.sweep.progress import Finished, Progress, Worker

_JOBS = 16
_POLL_SECONDS, _QUEUE_SECONDS = 0.5, 15.0
_NOTICE_SECONDS = 20
"""How long before its time runs out a job is told to save its state."""


class Bundle(submitit.helpers.Checkpointable):
    """One job of the array. Run again, it passes over finished trials and goes on from the others' checkpoints."""

    def __call__(self, pickled: bytes) -> None:
        caught: list[int] = []
        job = submitit.JobEnvironment()
        notice = job._usr_sig()
        _preemption_mark(job.paths).unlink(missing_ok=True)

        def terminated(number: int, _: Any) -> None:
            _preemption_mark(job.paths).touch()  # first, as SIGKILL may follow before the state is saved
            caught.append(number)

        requeue = signal.signal(notice, lambda number, _: caught.append(number))
        signal.signal(signal.SIGTERM, terminated)

        from uat.sweep.packs import run_pack

        plans, sweep_folder = pickle.loads(pickled)
        for plan in plans:
            for _ in () if caught else run_pack(plan, sweep_folder, Worker(lambda: bool(caught))):
                pass
        signal.signal(notice, requeue)
        if notice in caught:
            os.kill(os.getpid(), notice)  # now that the state is saved, submitit may requeue
        elif caught:
            sys.exit(128 + signal.SIGTERM)  # with no result, which would say that the job is over: Slurm may requeue it


def _preemption_mark(paths: Any) -> Path:
    """The file that says that a job got SIGTERM, which is how Slurm pre-empts by default."""
    return paths.result_pickle.with_suffix(".preempted")


def _sbatch_options(arguments: Sequence[str]) -> dict[str, str | bool]:
    """By their long names. `clusters` is among them wherever the user has named one."""
    options: dict[str, str | bool] = {}
    if cluster := os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS"):
        options["clusters"] = cluster
    for argument in arguments:
        name, _, value = argument.lstrip("-").partition("=")
        options["clusters" if name in ("M", "cluster") else name] = value or True
    cluster = str(options.get("clusters", ""))
    if "," in cluster or cluster == "all":
        raise UatError(f"Name one Slurm cluster, not {cluster}: a job's number means something only within its own.")
    return options


@contextlib.contextmanager
def _clean_environment() -> Iterator[None]:
    """Without the variables of a job that this process may be in, or those that narrow what `squeue` lists."""
    configuration = {name: value for name, value in os.environ.items() if name.startswith("SLURM_CONF")}
    filters = [name for name in os.environ if name.startswith(("SQUEUE_", "SCANCEL_"))]
    with submitit.helpers.clean_env(extra_names=filters), environment_variables(configuration):
        yield


class SlurmExecutor(Executor):
    cluster = "Slurm"

    def __init__(self, options: Options) -> None:
        gpu_index(options.device)
        self._slurm = options.slurm
        if self._slurm.cluster == "slurm" and not shutil.which("sbatch"):
            raise UatError("executor=slurm needs Slurm's sbatch, which is not on the PATH. Run uat on a login node.")
        self._sbatch_options = _sbatch_options(self._slurm.arguments)
        jobs, on_gpus = options.workers or _JOBS, options.device.startswith("cuda")
        gpus = Gpus(REFERENCE_GPU.names * jobs, REFERENCE_GPU.memory) if on_gpus else Gpus()
        self.machine = Machine(jobs, max(self._slurm.memory_gb * 1e9 - WORKER_BYTES, 1e8), gpus, on_gpus)
        self._jobs: list[tuple[Any, list[Plan]]] = []
        self._waiting: dict[str, float] = {}
        self._stopping, self._asked = False, time.monotonic()

    def start(self, plans: Sequence[Plan], sweep_folder: SweepFolder) -> None:
        self._sweep_folder, self._folder = sweep_folder, sweep_folder.path
        bundles: list[list[Plan]] = [[] for _ in range(min(self.machine.workers, len(plans)))]
        loads = [0.0] * len(bundles)
        for plan in plans:
            lightest = loads.index(min(loads))
            bundles[lightest].append(plan)
            loads[lightest] += sum(plan.costs)
            for trial, work in zip(plan.trials, plan.costs, strict=True):
                if not sweep_folder.finished(trial.name):
                    (self._folder / trial.name / RECORD).unlink(missing_ok=True)  # of an attempt that failed
                self._waiting[trial.name] = work
        self._submit(bundles)

    def _submit(self, bundles: list[list[Plan]]) -> None:
        slurm, sweep_folder = self._slurm, self._sweep_folder
        engine = submitit.AutoExecutor(
            self._folder / ".slurm", slurm.cluster, slurm_max_num_timeout=1000, local_max_num_timeout=1000
        )
        setup = [f"export {name}={value}" for name, value in ENVIRONMENT.items()]
        engine.update_parameters(
            name="uat",
            timeout_min=slurm.minutes,
            mem_gb=slurm.memory_gb,
            cpus_per_task=1,
            gpus_per_node=int(self.machine.gpus_only),
            slurm_partition=slurm.partition,
            slurm_account=slurm.account,
            slurm_signal_delay_s=_NOTICE_SECONDS,
            slurm_array_parallelism=self.machine.workers,
            slurm_additional_parameters=self._sbatch_options,
            slurm_setup=setup,
        )
        try:
            with _clean_environment():
                jobs = engine.map_array(Bundle(), [pickled_whole((bundle, sweep_folder)) for bundle in bundles])
        except submitit.core.utils.FailedJobError as error:
            raise UatError(f"Slurm refused the jobs: {str(error).strip()}") from None
        self._jobs += zip(jobs, bundles, strict=True)

    def stop(self) -> None:
        self._stopping = True

    def close(self) -> None:
        """Cancelling sends SIGTERM, on which a job saves its state."""
        jobs, self._jobs = [job for job, _ in self._jobs], []
        if self._slurm.cluster == "local":
            for job in jobs:
                job.cancel(check=False)
        elif jobs:
            self._ask("scancel", *(job.job_id for job in jobs))

    def _ask(self, command: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Run one of Slurm's commands on the jobs' cluster."""
        cluster = [f"--clusters={name}"] if (name := self._sbatch_options.get("clusters")) else []
        with _clean_environment():
            return subprocess.run([command, *cluster, *arguments], capture_output=True, text=True)

    def _ended(self) -> list[tuple[Any, list[Plan]]]:
        """submitit asks `sacct`, which many small clusters lack, and would wait forever for a job that was killed."""
        if self._slurm.cluster == "local":
            return [pair for pair in self._jobs if pair[0].done()]
        queued = None
        if time.monotonic() - self._asked > _QUEUE_SECONDS:
            # Without --all, jobs in hidden partitions are not listed.
            answer = self._ask("squeue", "--me", "--all", "--noheader", "--array", "--format=%i")
            queued, self._asked = None if answer.returncode else answer.stdout.split(), time.monotonic()
        return [
            (job, bundle)
            for job, bundle in self._jobs
            if job.paths.result_pickle.exists() or (queued is not None and job.job_id not in queued)
        ]

    def events(self) -> Iterator[Progress | Lost]:
        while self._jobs and not self._stopping:
            started, ended = time.monotonic(), self._ended()
            arrived = [
                read_record(self._folder / name) for name in self._waiting if (self._folder / name / RECORD).exists()
            ]
            failures = "\n".join(f"{each.trial} failed. {each.reason}" for each in arrived if each.status == "failed")
            yield Progress(
                sum(self._waiting.pop(each.trial) for each in arrived), tuple(map(Finished.of, arrived)), failures
            )
            for job, bundle in ended:
                self._jobs.remove((job, bundle))
                left = [plan.without({trial.name for trial in plan.trials} - self._waiting.keys()) for plan in bundle]
                left = [plan for plan in left if plan.trials]
                if left and _preemption_mark(job.paths).exists():
                    self._submit([left])
                    yield Progress(
                        message=f"Slurm job {job.job_id} was pre-empted. A new one goes on from its checkpoints."
                    )
                    continue
                for plan in left:
                    yield Lost(plan, f"Slurm job {job.job_id} ended before its trials did; see {job.paths.stderr}.")
            time.sleep(min(max(_POLL_SECONDS, 5 * (time.monotonic() - started)), 3.0))
