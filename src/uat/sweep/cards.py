"""What is known of each GPU. It is measured once and kept, so that the same command gets the same plan."""

import contextlib
import hashlib
import importlib.metadata
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

import msgspec
import platformdirs

from uat.process import write_atomically
from uat.sweep.machine import Card
from uat.sweep.pools import ENVIRONMENT

_MEASURING = ("-P", "-m", "uat.sweep.measure_speeds")
_MOST_SECONDS = 600
_BUSY_PER_CENT = 20
"""A desktop alone takes less of a GPU's time."""


class _Load(NamedTuple):
    """A GPU as it is now."""

    driver: str
    free_memory: float | None
    is_busy: bool


class CardStore:
    def __init__(self) -> None:
        self._loads = _loads()
        drivers = {uuid: load.driver for uuid, load in self._loads.items()}
        self._fingerprint = hashlib.sha256(repr([drivers, *_installation()]).encode()).hexdigest()[:16]

    def path(self, index: int) -> Path:
        return platformdirs.user_cache_path("uat") / f"gpu-{index}-{self._fingerprint}.json"

    def all(self) -> list[Card]:
        first = self.card(0)
        return [first, *map(self.card, range(1, first.count))]

    def card(self, index: int) -> Card:
        path = self.path(index)
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(path.read_bytes(), type=Card)
        print(f"Timing cuda:{index} and the cores, to plan this sweep and later ones.", file=sys.stderr)
        card = _measure(index, len(self._loads))
        if card.uuid in self._loads and self._loads[card.uuid].is_busy:
            print(f"{card.name} is busy with other work, so the next sweep will time it again.", file=sys.stderr)
        elif card.lasts:
            with contextlib.suppress(OSError):  # a home folder may be read-only
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, msgspec.json.encode(card))
        return card

    def free_memory(self, card: Card) -> float:
        """All of it, if the driver does not say."""
        free = self._loads[card.uuid].free_memory if card.uuid in self._loads else None
        return card.memory if free is None else free


def _measure(index: int, count: int) -> Card:
    """`count` is the driver's number of GPUs, for when the process dies before torch can tell."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "card.json")
        command = [sys.executable, *_MEASURING, str(index), str(result)]
        try:
            ended = subprocess.run(command, env=os.environ | ENVIRONMENT, capture_output=True, timeout=_MOST_SECONDS)
            last_words = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            problem = f"the process that timed it ended with status {ended.returncode} ({last_words})"
        except subprocess.TimeoutExpired:
            problem = f"timing it took more than {_MOST_SECONDS} s"
        if result.exists():
            return msgspec.json.decode(result.read_bytes(), type=Card)
    return Card(index, count, problem=problem)


def _loads() -> dict[str, _Load]:
    """By UUID. For a figure that a GPU cannot give, nvidia-smi prints words in brackets."""
    fields = "uuid,driver_version,memory.free,utilization.gpu"
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    try:
        table = subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout
    except OSError, subprocess.SubprocessError:
        return {}
    loads = {}
    for line in table.strip().splitlines():
        uuid, driver, free_mebibytes, per_cent = line.split(", ")
        free_memory = int(free_mebibytes) * 2**20 if free_mebibytes.isdigit() else None
        loads[uuid] = _Load(driver, free_memory, per_cent.isdigit() and int(per_cent) > _BUSY_PER_CENT)
    return loads


def _installation() -> list[object]:
    """What else a measurement depends on. Triton builds its launcher with a C compiler and Python's headers."""
    facts: list[object] = [platform.node(), sys.prefix]
    facts += [os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CC")]
    facts += [bool(shutil.which("gcc") or shutil.which("clang"))]
    facts += [Path(sysconfig.get_path("include"), "Python.h").exists()]
    for package in ("uat-lab", "torch", "triton"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            facts.append(importlib.metadata.version(package))
    return facts
