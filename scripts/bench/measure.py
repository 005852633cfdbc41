"""Timing whole commands."""

import contextlib
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

SCRIPTS = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float
    """The peak of the resident memory of all its processes together."""
    output: str


def measure(
    *arguments: object, cwd: Path = SCRIPTS, status: int = 0, limit: float | None = None, **environment: str
) -> Measured:
    """Run Python with these arguments. If it is stopped at `limit` seconds, its time is infinite."""
    peak, over = 0, threading.Event()

    def watch(process: psutil.Process) -> None:
        nonlocal peak
        while not over.wait(0.1):
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))

    command, started = [sys.executable, *map(str, arguments)], time.perf_counter()
    with psutil.Popen(
        command,
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        threading.Thread(target=watch, args=(process,)).start()
        try:
            output, errors = process.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            for each in (*process.children(recursive=True), process):
                with contextlib.suppress(psutil.Error):
                    each.kill()
            return Measured(math.inf, peak / 1e9, "")
        finally:
            over.set()
    if process.returncode != status:
        raise RuntimeError(f"{' '.join(command)} exited with {process.returncode}:\n{errors}")
    return Measured(time.perf_counter() - started, peak / 1e9, output)


def sweep(overrides: Iterable[str], folder: Path, limit: float | None = None, **environment: str) -> Measured:
    return measure("-m", "uat", "train", "-m", *overrides, f"hydra.sweep.dir={folder}", limit=limit, **environment)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="uat-bench-") as folder:
        yield Path(folder)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time as each is measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
