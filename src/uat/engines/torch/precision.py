"""`train.matmul`: the precision of matrix products, which torch keeps as a setting of the whole process."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch


@contextlib.contextmanager
def float32_products(device: torch.device, tf32: bool = False) -> Iterator[None]:
    """In full precision unless `tf32`, which keeps about three digits and would put a floor under every error."""
    backends: Any = torch.backends
    on_a_gpu = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn
    operations = on_a_gpu if device.type == "cuda" else (backends.mkldnn.matmul,)
    before = [operation.fp32_precision for operation in operations]
    for operation in operations:
        operation.fp32_precision = "tf32" if tf32 else "ieee"
    try:
        yield
    finally:
        for operation, precision in zip(operations, before, strict=True):
            operation.fp32_precision = precision


def autocast(device: torch.device, bfloat16: bool) -> torch.autocast:
    """For the forward pass. Without `bfloat16` this turns a caller's own autocast off."""
    return torch.autocast(device.type, torch.bfloat16, enabled=bfloat16, cache_enabled=False)
