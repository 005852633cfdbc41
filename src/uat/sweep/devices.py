"""Finding this machine's GPUs."""

import contextlib
import ctypes
import hashlib
import importlib.metadata
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import platformdirs

from uat.errors import UatError, nearest
from uat.records.store import write_atomically
from uat.sweep.machine import Gpus
from uat.sweep.pools import ENVIRONMENT

_MEASURING = ("-P", "-m", "uat.sweep.measure_speeds")
_MOST_SECONDS = 600


def gpu_index(name: str) -> int | None:
    """The N of `cuda:N`. Refuses a name that is no device."""
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,4}))?", name)):
        raise UatError(f"Unknown device {name!r}. {nearest(name, ['auto', 'cpu', 'cuda', 'cuda:N'])}")
    return int(match[1]) if match[1] else None


def has_driver() -> bool:
    """Whether NVIDIA's driver is installed, and not hidden. Asking torch would cost every CPU sweep a second."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return False
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def named_gpus(device: str) -> Gpus:
    """Those of `device=cuda` or `cuda:N`."""
    index, gpus = gpu_index(device), measured_gpus() if has_driver() else Gpus()
    count = len(gpus.names)
    if (index or 0) >= count:
        found = f"only {count} CUDA GPU{'s' if count > 1 else ''}" if count else "no CUDA GPU"
        raise UatError(f"device={device}, but torch finds {found}. Use device=cpu or device=auto.")
    return gpus if index is None else msgspec.structs.replace(gpus, names=(gpus.names[index],))


def measured_gpus() -> Gpus:
    """They are measured once for each set of GPUs and libraries, so the same command gets the same plan."""
    path = speeds_file()
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=Gpus)
    print(f"Timing this machine's GPU and cores. This happens once; the result is kept in {path}.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "speeds.json")
        command, environment = [sys.executable, *_MEASURING, str(result)], os.environ | ENVIRONMENT
        try:
            subprocess.run(command, env=environment, capture_output=True, text=True, check=True, timeout=_MOST_SECONDS)
        except subprocess.SubprocessError as error:
            last_line = str(getattr(error, "stderr", "") or error).strip().splitlines()[-1]
            print(f"The GPU is not used, since timing it failed: {last_line}", file=sys.stderr)
            return Gpus()
        gpus = msgspec.json.decode(result.read_bytes(), type=Gpus)
    with contextlib.suppress(OSError):  # a home folder may be read-only
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, msgspec.json.encode(gpus))
    return gpus


def speeds_file() -> Path:
    facts = [platform.node(), sys.prefix, os.environ.get("CUDA_VISIBLE_DEVICES")]
    for package in ("uat-lab", "torch", "triton"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            facts.append(importlib.metadata.version(package))
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=name,uuid,driver_version", "--format=csv"]
        facts.append(subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout)
    fingerprint = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    return platformdirs.user_cache_path("uat") / f"speeds-{fingerprint}.json"
