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


def resolve_device(name: str) -> str:
    """`cpu` or `cuda:N`."""
    if name == "cpu":
        return name
    if name == "auto":
        return "cuda:0" if _count_gpus() else "cpu"
    if not (match := re.fullmatch(r"cuda(?::([0-9]{1,4}))?", name)):
        raise UatError(f"Unknown device {name!r}. {nearest(name, ['auto', 'cpu', 'cuda', 'cuda:N'])}")
    index, count = int(match[1] or 0), _count_gpus()
    if index >= count:
        found = f"only {count} CUDA GPU{'s' * (count > 1)}" if count else "no CUDA GPU"
        raise UatError(f"device={name}, but torch finds {found}. Use device=cpu or device=auto.")
    return f"cuda:{index}"
