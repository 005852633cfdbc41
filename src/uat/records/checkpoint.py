"""A trial's state between two steps. It lies in the trial's folder until the trial ends."""

import struct
from pathlib import Path
from typing import Any

import google_crc32c
import msgspec
import numpy as np

from uat.process import write_atomically
from uat.records.record import Probe
from uat.records.store import DamagedError

CHECKPOINT = "checkpoint.msgpack"
_HEAD = struct.Struct("<I")  # the checksum of the rest


class Checkpoint(msgspec.Struct):
    step: int
    state: dict[str, np.ndarray]
    """Named arrays: the weights, the optimiser's state, and what early stopping remembers."""
    event_bytes: int
    """How much of the event file belongs to the steps so far."""
    engine: str = ""
    device: str = ""
    probes: list[Probe] = []
    """Those that have ended. While more are due, the state is that of the next one, or is empty."""


def _to_builtin(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return value.dtype.str, value.shape, value.tobytes()


def _to_array(_: type, parts: Any) -> np.ndarray:
    dtype, shape, content = parts
    return np.frombuffer(content, dtype).reshape(shape).copy()  # which refuses arrays of objects


def encode(state: msgspec.Struct) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=_to_builtin)


def decode[T](content: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(content, type=kind, dec_hook=_to_array)


def write_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    content = encode(checkpoint)
    write_atomically(folder / CHECKPOINT, _HEAD.pack(google_crc32c.value(content)) + content)


def read_checkpoint(folder: Path) -> Checkpoint | None:
    try:
        content = (folder / CHECKPOINT).read_bytes()
    except FileNotFoundError:
        return None
    try:
        if _HEAD.unpack_from(content)[0] == google_crc32c.value(content[_HEAD.size :]):
            return decode(content[_HEAD.size :], Checkpoint)
    except struct.error, msgspec.DecodeError:
        pass
    raise DamagedError(f"{folder / CHECKPOINT} is damaged, or from another release.")
