"""Choosing the device."""

import ctypes
import re
import sys

from uat.errors import UatError, nearest


def _has_driver() -> bool:
    """Whether NVIDIA's driver is installed. Asking torch would cost every CPU sweep a second."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _count_gpus() -> int:
    if not _has_driver():
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def resolve_devices(name: str) -> list[str]:
    """`cpu`, or one `cuda:N` for each GPU to use. `auto` and `cuda` take all that there are."""
    if name == "cpu":
        return [name]
    index, count = gpu_index(name), _count_gpus()
    if name == "auto" and not count:
        return ["cpu"]
    if (index or 0) >= count:
        found = f"only {count} CUDA GPU{'s' if count > 1 else ''}" if count else "no CUDA GPU"
        raise UatError(f"device={name}, but torch finds {found}. Use device=cpu or device=auto.")
    return [f"cuda:{each}" for each in (range(count) if index is None else [index])]


def gpu_index(name: str) -> int | None:
    """The N of `cuda:N`. Refuses a name that is no device."""
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,4}))?", name)):
        raise UatError(f"Unknown device {name!r}. {nearest(name, ['auto', 'cpu', 'cuda', 'cuda:N'])}")
    return int(match[1]) if match[1] else None


def free_memory(gpu: str) -> float:
    import torch

    return float(torch.cuda.mem_get_info(gpu)[0])
