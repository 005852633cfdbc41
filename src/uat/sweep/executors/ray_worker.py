"""What travels to and from a Ray worker, and the worker's side of it."""

import atexit
import contextlib
import dataclasses
import os
import pickle
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from uat import usercode
from uat.data.shared import pickled_whole
from uat.data.simulator import Simulator
from uat.data.value_cache import CACHE
from uat.process import LAUNCH_FOLDER, write_atomically
from uat.records.checkpoint import CHECKPOINT
from uat.records.events import EVENTS
from uat.records.store import RECORD
from uat.sweep.folder import SweepFolder
from uat.sweep.plan import Plan
from uat.sweep.progress import Finished, Progress, Worker

type Files = dict[str, bytes]
"""By relative path."""

_SEND_SECONDS = 1.0

_unpacked: dict[str, tuple[Any, Path]] = {}
"""The source and working folder that this worker has made of the last target and files that it was sent."""


def source_and_files(plan: Plan) -> tuple[bytes, Files]:
    """A pack's target, and the files from the current folder that it needs: code, and a simulator's values."""
    source = plan.trials[0].source
    files: Files = {}
    for code in {path for trial in plan.trials for path in trial.code_paths}:
        files |= usercode.own_files(code)
    if isinstance(simulator := getattr(source, "function", None), Simulator):
        files |= usercode.own_files(simulator.path)
        files[f"{CACHE}/{simulator.cache.name}"] = simulator.cache.path.read_bytes()
    return pickled_whole(source), files


def deliver(folder: Path, files: Files) -> None:
    """Write files that have arrived, a trial's record after its others."""
    for name in sorted(files, key=lambda name: name.endswith(RECORD)):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.name == EVENTS and path.exists():
            with path.open("r+b") as file:  # in place, since a running TensorBoard holds it open
                file.truncate(file.write(files[name]))
        else:
            write_atomically(path, files[name])
        if path.name == RECORD:
            path.with_name(CHECKPOINT).unlink(missing_ok=True)


def _changed(folder: Path, sent: dict[Path, int]) -> Files:
    files = {}
    for path in folder.rglob("*"):
        if path.is_file() and sent.get(path) != (stamp := hash((path.stat().st_mtime_ns, path.stat().st_size))):
            files[path.relative_to(folder).as_posix()], sent[path] = path.read_bytes(), stamp
    return files


def run_on_worker(
    key: str, shared: tuple[bytes, Files], plan: Plan, sweep_folder: SweepFolder, saved: Files, flag: str
) -> Iterator[tuple[Progress, Files]]:
    """Run a pack in a folder of this worker's. A trial is reported as finished only together with its files."""
    import ray

    from uat.sweep.packs import run_pack

    if key not in _unpacked:
        home = Path(tempfile.mkdtemp(prefix="uat-"))
        atexit.register(shutil.rmtree, home, ignore_errors=True)
        deliver(home, shared[1])
        _unpacked.clear()
        _unpacked[key] = pickle.loads(shared[0]), home
    source, home = _unpacked[key]
    os.chdir(home)
    os.environ[LAUNCH_FOLDER] = str(home)
    plan = dataclasses.replace(plan, trials=[dataclasses.replace(trial, source=source) for trial in plan.trials])
    stopping, work, finished, sent, last = threading.Event(), 0.0, list[Finished](), dict[Path, int](), time.monotonic()
    with tempfile.TemporaryDirectory(prefix="uat-") as name:
        deliver(folder := Path(name), saved)
        for progress in run_pack(plan, dataclasses.replace(sweep_folder, path=folder), Worker(stopping.is_set)):
            work, finished = work + progress.work, [*finished, *progress.finished]
            if progress.message or time.monotonic() - last > _SEND_SECONDS:
                yield Progress(work, tuple(finished), progress.message), _changed(folder, sent)
                work, finished, last = 0.0, [], time.monotonic()
                with contextlib.suppress(ValueError):
                    ray.get_actor(flag)
                    stopping.set()
        yield Progress(work, tuple(finished)), _changed(folder, sent)
