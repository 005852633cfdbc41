"""Running packs as a Slurm job array, through submitit, in a folder that all nodes share."""

import os
import pickle
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from typing import Any

import submitit

from uat.data.shared import pickled_whole
from uat.errors import UatError
from uat.records.store import RECORD, read_record
from uat.settings import Options
from uat.sweep.executors import Executor, Lost
from uat.sweep.memory import WORKER_BYTES
from uat.sweep.outcomes import Brief, Destination, News
from uat.sweep.plan import Plan
from uat.sweep.pools import ENVIRONMENT
from uat.training.devices import gpu_index

_JOBS = 16
_POLL_SECONDS, _QUEUE_SECONDS = 0.5, 15.0
_NOTICE_SECONDS = 20
"""How long before its time runs out a job is told to save its state."""


class Bundle(submitit.helpers.Checkpointable):
    """One job of the array. Run again, it passes over finished trials and goes on from the others' checkpoints."""

    def __call__(self, parcel: bytes) -> None:
        from uat.sweep.work import run_pack

        plans, destination = pickle.loads(parcel)
        caught: list[int] = []
        notice = submitit.JobEnvironment()._usr_sig()
        requeue = signal.signal(notice, lambda number, _: caught.append(number))
        signal.signal(signal.SIGTERM, lambda number, _: caught.append(number))
        for plan in plans:
            for _ in () if caught else run_pack(plan, destination, lambda: bool(caught)):
                pass
        signal.signal(notice, requeue)
        if notice in caught:
            os.kill(os.getpid(), notice)  # now that the state is saved, submitit may requeue


class SlurmExecutor(Executor):
    where = "Slurm"

    def __init__(self, options: Options) -> None:
        gpu_index(options.device)
        self._slurm = options.slurm
        if self._slurm.cluster == "slurm" and not shutil.which("sbatch"):
            raise UatError("executor=slurm needs Slurm's sbatch, which is not on the PATH. Run uat on a login node.")
        self.device = "cuda:0" if options.device.startswith("cuda") else "cpu"
        self.workers, self.memory = options.workers or _JOBS, max(self._slurm.memory_gb * 1e9 - WORKER_BYTES, 1e8)
        self._jobs: list[tuple[Any, list[Plan]]] = []
        self._waiting: dict[str, float] = {}
        self._stopping, self._asked = False, time.monotonic()

    def start(self, plans: Sequence[Plan], destination: Destination) -> None:
        self._folder, slurm = destination.folder, self._slurm
        bundles: list[list[Plan]] = [[] for _ in range(min(self.workers, len(plans)))]
        loads = [0.0] * len(bundles)
        for plan in plans:
            lightest = loads.index(min(loads))
            bundles[lightest].append(plan)
            loads[lightest] += sum(plan.costs)
            for trial, work in zip(plan.trials, plan.costs, strict=True):
                if not destination.finished(trial.name):
                    (self._folder / trial.name / RECORD).unlink(missing_ok=True)  # of an attempt that failed
                self._waiting[trial.name] = work
        engine = submitit.AutoExecutor(
            self._folder / ".slurm", slurm.cluster, slurm_max_num_timeout=1000, local_max_num_timeout=1000
        )
        setup = [f"export {name}={value}" for name, value in ENVIRONMENT.items()]
        engine.update_parameters(
            name="uat",
            timeout_min=slurm.minutes,
            mem_gb=slurm.memory_gb,
            cpus_per_task=1,
            gpus_per_node=int(self.device != "cpu"),
            slurm_partition=slurm.partition,
            slurm_account=slurm.account,
            slurm_signal_delay_s=_NOTICE_SECONDS,
            slurm_array_parallelism=self.workers,
            slurm_additional_parameters={
                name.lstrip("-"): value or True for name, _, value in (each.partition("=") for each in slurm.arguments)
            },
            slurm_setup=setup,
        )
        try:
            jobs = engine.map_array(Bundle(), [pickled_whole((bundle, destination)) for bundle in bundles])
        except submitit.core.utils.FailedJobError as error:
            raise UatError(f"Slurm refused the jobs: {str(error).strip()}") from None
        self._jobs += zip(jobs, bundles, strict=True)

    def stop(self) -> None:
        self._stopping = True

    def close(self) -> None:
        for job, _ in self._jobs:
            job.cancel(check=False)  # SIGTERM, on which a job saves its state
        self._jobs = []

    def _ended(self) -> list[tuple[Any, list[Plan]]]:
        """submitit asks `sacct`, which many small clusters lack, and would wait forever for a job that was killed."""
        if self._slurm.cluster == "local":
            return [pair for pair in self._jobs if pair[0].done()]
        queued = None
        if time.monotonic() - self._asked > _QUEUE_SECONDS:
            answer = subprocess.run(
                ["squeue", "--me", "--noheader", "--array", "--format=%i"], capture_output=True, text=True
            )
            queued, self._asked = None if answer.returncode else answer.stdout.split(), time.monotonic()
        return [
            (job, bundle)
            for job, bundle in self._jobs
            if job.paths.result_pickle.exists() or (queued is not None and job.job_id not in queued)
        ]

    def events(self) -> Iterator[News | Lost]:
        while self._jobs and not self._stopping:
            started, ended = time.monotonic(), self._ended()
            arrived = [
                read_record(self._folder / name) for name in self._waiting if (self._folder / name / RECORD).exists()
            ]
            failures = "\n".join(f"{each.trial} failed. {each.reason}" for each in arrived if each.status == "failed")
            yield News(sum(self._waiting.pop(each.trial) for each in arrived), tuple(map(Brief.of, arrived)), failures)
            for job, bundle in ended:
                self._jobs.remove((job, bundle))
                for plan in bundle:
                    if (left := plan.without({trial.name for trial in plan.trials} - self._waiting.keys())).trials:
                        yield Lost(left, f"Slurm job {job.job_id} ended before its trials did; see {job.paths.stderr}.")
            time.sleep(min(max(_POLL_SECONDS, 5 * (time.monotonic() - started)), 3.0))


def open_executor(options: Options) -> SlurmExecutor:
    return SlurmExecutor(options)
