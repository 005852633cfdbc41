"""Arrays that worker processes map from one file, in place of each getting a copy."""

import copyreg
import functools
import io
import os
import pickle
import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np

_WORTH_A_FILE = 2**20


class SharedArray:
    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    @functools.cached_property
    def _path(self) -> str:
        handle, path = tempfile.mkstemp(prefix="uat-", suffix=".npy")
        weakref.finalize(self, Path(path).unlink, missing_ok=True)
        with os.fdopen(handle, "wb") as file:
            np.save(file, self.array)
        return path

    def __reduce__(self) -> tuple[Any, ...]:
        return (SharedArray, (self.array,)) if self.array.nbytes < _WORTH_A_FILE else (_mapped, (self._path,))


def pickled_whole(value: object) -> bytes:
    """For another machine, which cannot map this one's files."""
    content = io.BytesIO()
    pickler = pickle.Pickler(content, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {**copyreg.dispatch_table, SharedArray: lambda shared: (SharedArray, (shared.array,))}
    pickler.dump(value)
    return content.getvalue()


@functools.lru_cache(maxsize=8)
def _mapped(path: str) -> SharedArray:
    return SharedArray(np.asarray(np.load(path, mmap_mode="r")))
