"""`uat.run` leaves the caller's process as it found it."""

import os
import subprocess
import sys

import pytest
import torch
from helpers import SMALL
from omegaconf import OmegaConf

THREADS = """
import scipy.linalg, threadpoolctl, uat
from concurrent.futures import ThreadPoolExecutor

def threads():
    return [each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]

before, quiet = threads(), ["train.steps=300", "progress=false", "report=false", "workers=1", "device=cpu"]
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda number: uat.run(quiet, str(number)), range(12)))
assert threads() == before
"""


def test_blas_threads_survive_runs_in_several_threads(tmp_path):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", THREADS], cwd=tmp_path, env=environment, check=True)


def test_resolvers_are_neither_replaced_nor_added(run):
    OmegaConf.clear_resolver("python_version")
    OmegaConf.register_resolver("now", lambda pattern: "mine", replace=True)
    try:
        run(f"{SMALL} model=linear")
        assert OmegaConf.create({"a": "${now:%Y}"}).a == "mine" and not OmegaConf.has_resolver("python_version")
    finally:
        OmegaConf.clear_resolver("now")


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
def test_it_trains_where_the_caller_has_turned_autograd_off(run, mode):
    sweep = f"{SMALL} model.residual=true model.width=4 optim=adam,lm train.steps=5"
    with mode():
        errors = run(sweep).test_rmse.tolist()
        assert not torch.is_grad_enabled()
    assert errors == run(sweep).test_rmse.tolist()


# On a busy machine, the thread that feeds a worker loses its core twice: before it ends, and in cleaning up.
BUSY_MACHINE = """
import importlib, threading, time
from loky.backend.queues import Queue
from uat.sweep.pools import WorkerPool

def then_wait(function, seconds):
    def slow(*arguments):
        function(*arguments)
        time.sleep(seconds if threading.current_thread().daemon else 0)
    return slow

semaphores = importlib.import_module("loky.backend.synchronize")
semaphores.sem_unlink = then_wait(semaphores.sem_unlink, 0.4)
Queue._feed = staticmethod(then_wait(Queue._feed, 0.2))
pool = WorkerPool()
pool.submit(0, int).result()
pool.dismiss()
time.sleep(0.3)
"""


def test_dismissed_workers_print_no_leak_at_exit():
    result = subprocess.run([sys.executable, "-c", BUSY_MACHINE], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
