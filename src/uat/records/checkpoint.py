"""A trial's state between two steps. It lies in the trial's folder until the trial ends."""

import struct
from pathlib import Path
from typing import Any, TypeVar

import google_crc32c
import msgspec
import numpy as np

from uat.records.store import DamagedError, write_atomically

CHECKPOINT = "checkpoint.msgpack"
_HEAD = struct.Struct("<I")  # the checksum of the rest

T = TypeVar("T")


class Learning(msgspec.Struct):
    """What the training loop holds for one network."""

    arrays: np.ndarray
    """(4, trained): the weights, two moments, and the best weights."""
    marks: list[float]
    fixed: dict[str, np.ndarray]
    best_fixed: dict[str, np.ndarray]
    solver: bytes


class Checkpoint(msgspec.Struct):
    step: int
    learning: Learning
    history: np.ndarray
    """(logging points, 3): the step, and the training and validation loss."""
    fade: float
    seconds: float
    event_bytes: int
    """How much of the event file belongs to the steps so far."""


def _to_builtin(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return value.dtype.str, value.shape, value.tobytes()


def _to_array(_: type, parts: Any) -> np.ndarray:
    dtype, shape, content = parts
    return np.frombuffer(content, dtype).reshape(shape).copy()  # which refuses arrays of objects


def encode(state: msgspec.Struct) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=_to_builtin)


def decode(content: bytes, kind: type[T]) -> T:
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
    except (struct.error, msgspec.DecodeError):
        pass
    raise DamagedError(f"{folder / CHECKPOINT} is damaged, or from another release.")
