#!/usr/bin/env python3
"""Kill a sweep with SIGKILL at random moments, resume it each time, and compare it with an uninterrupted one."""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from uat.records.store import read_records

SWEEPS = {
    "adam": (
        "model.width=24,48 data.n_train=1024 train.batch_size=null,100 optim.lr=auto,0.01 train.steps=2000 "
        "train.log_every=700 train.patience=1000"
    ),
    "precise": (
        "optim=precise model.activation=relu,tanh model.params=150 model.depth=1,2 train.steps=250 data.n_train=400"
    ),
}


def start(overrides: str, folder: Path) -> subprocess.Popen[bytes]:
    arguments = f"train -m {overrides} seed=0,1 device=cpu checkpoint_seconds=0.1 report=false progress=false".split()
    command = [sys.executable, "-m", "uat", *arguments, f"hydra.sweep.dir={folder}"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)


def contents(folder: Path) -> dict[str, Any]:
    """All that must not depend on interruptions."""
    records, damaged = read_records(folder)
    assert not damaged, damaged
    found = {}
    for record in records:
        events = EventAccumulator(str(folder / record.trial), {"scalars": 0}, purge_orphaned_data=False).Reload()
        curves = {tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
        weights = (folder / record.trial / "weights.safetensors").read_bytes()
        files = sorted(path.name for path in (folder / record.trial).rglob("*"))
        found[record.trial] = record.results | {"seconds": 0}, record.curve, curves, weights, files
    return found


def survive(overrides: str, folder: Path, rng: random.Random, most: int) -> int:
    """Kill and resume the sweep until it ends, or `most` times. Returns how many kills there were."""
    kills, kept = 0, set[str]()
    while True:
        stamps = {path: path.stat().st_mtime_ns for path in folder.glob("*/checkpoint.msgpack")}
        process = start(overrides, folder)
        # Mostly wait for training to be under way; sometimes strike during the start.
        while kills < most and process.poll() is None and rng.random() < 0.995:
            with contextlib.suppress(FileNotFoundError):
                if any(stamps.get(path) != path.stat().st_mtime_ns for path in folder.glob("*/checkpoint.msgpack")):
                    break
            time.sleep(0.02)
        try:
            assert process.wait(rng.uniform(0, 0.5) if kills < most else None) == 0
            return kills
        except subprocess.TimeoutExpired:
            (os.killpg if rng.random() < 0.5 else os.kill)(process.pid, signal.SIGKILL)  # with its workers, or alone
            process.wait()
            kills += 1
        records, damaged = read_records(folder)
        assert not damaged and kept <= (kept := {record.trial for record in records})


def check(overrides: str, kills: int, seed: int = 0) -> None:
    rng, done = random.Random(seed), 0
    with tempfile.TemporaryDirectory() as name:
        assert start(overrides, Path(name, "whole")).wait() == 0
        wanted = contents(Path(name, "whole"))
        for round_number in range(kills):
            folder = Path(name, str(round_number))
            done += survive(overrides, folder, rng, kills - done)
            assert wanted and contents(folder) == wanted, f"{overrides} differs after being killed"
            if done >= kills:
                return
    raise AssertionError("The sweep always ended before it could be killed.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", type=int, nargs="?", default=200)
    each = parser.parse_args().kills // len(SWEEPS)
    for optimiser, sweep in SWEEPS.items():
        check(sweep, each)
        print(f"{optimiser}: {each} kills, and results identical to an uninterrupted sweep's.", flush=True)
