"""How much memory there is, and how much a trial needs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

from uat.trial import Trial

WORKER_BYTES = 400e6
"""Python with the libraries, torch among them."""
_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def _container_limits() -> Iterator[int]:
    """Those of this process's control groups and their parents, in either version of the interface."""
    with contextlib.suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            root, name = (_CGROUPS / "memory", "memory.limit_in_bytes") if controllers else (_CGROUPS, "memory.max")
            if controllers in ("", "memory"):
                own = PurePosixPath(path.lstrip("/"))
                for group in (own, *own.parents):
                    with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                        yield int((root / group / name).read_text())


def usable_memory() -> float:
    """Bytes that this process and its workers may still take."""
    own = psutil.Process().memory_info().rss
    return float(min([psutil.virtual_memory().available, *(limit - own for limit in _container_limits())]))


def data_bytes(trial: Trial) -> float:
    """For a sample, which all of a pack's trials with that seed share."""
    rows, columns = sum(trial.source.sizes(trial.settings.data)), trial.design.inputs + trial.design.outputs
    of_a_table = 0 if trial.settings.train.batch_size else 1  # its rows are mapped from one file
    copies = 3 if trial.source.box else of_a_table
    return 8.0 * rows * (copies * columns + 4)
