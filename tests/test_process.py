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

# Each process adds 30 entries to the cache of one function, and then reads them back.
CACHE_WRITER = """
import sys
from cached import function

cache, name = function._cache._cache_file, sys.argv[1]
print(flush=True), sys.stdin.read()
for number in range(30):
    cache.save((name, number), (name, number))
assert all(cache.load((name, number)) == (name, number) for number in range(30))
"""


def test_blas_threads_survive_runs_in_several_threads(tmp_path):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", THREADS], cwd=tmp_path, env=environment, check=True)


def test_resolvers_are_neither_replaced_nor_added(run):
    OmegaConf.clear_resolver("python_version")
    OmegaConf.register_new_resolver("now", lambda pattern: "mine", replace=True)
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


def test_processes_that_write_numbas_cache_at_once_keep_their_entries_apart(tmp_path):
    (tmp_path / "cached.py").write_text(
        "from uat.engines.numba.compiling import entry\n@entry\ndef function(x):\n    return x\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": tmp_path}
    writers = [subprocess.Popen([sys.executable, "-c", CACHE_WRITER, name], **pipes) for name in "abc"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0, 0]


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
