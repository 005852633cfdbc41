"""`data.log`: inputs and outputs that are sampled and fitted as their logarithms."""

from collections.abc import Sequence

import msgspec
import numpy as np

from uat.data.dataset import Column
from uat.errors import UatError, nearest


def marked(inputs: Sequence[Column], outputs: Sequence[Column], names: Sequence[str]) -> tuple[tuple[Column, ...], ...]:
    """The inputs and the outputs, with the named ones on a log scale."""
    numeric = [column.name for column in (*inputs, *outputs) if not column.levels]
    for name in names:
        if name not in numeric:
            raise UatError(f"data.log names {name!r}, which is no numeric input or output. {nearest(name, numeric)}")
    return tuple(
        tuple(msgspec.structs.replace(each, log=each.name in names) for each in side) for side in (inputs, outputs)
    )


def mask(columns: Sequence[Column]) -> np.ndarray:
    return np.array([column.log for column in columns for _ in column.value_names], bool)


def to_logs(values: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    """(rows, values) in the data's own units -> as a model is fitted to them."""
    if not (chosen := mask(columns)).any():
        return values
    logged = [column for column in columns if column.log]
    for row, place in np.argwhere(values[:, chosen] <= 0)[:1]:
        value = values[row, chosen][place]
        raise UatError(f"data.log needs {logged[place].name!r} to be above 0, but it reaches {value:g}.")
    values = values.astype(np.float64)
    values[:, chosen] = np.log(values[:, chosen])
    return values


def from_logs(values: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    chosen = mask(columns)
    return np.where(chosen, np.exp(values * chosen), values) if chosen.any() else values
