"""A table's inputs for every row: column by column, or as one array that no rule for columns touches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uat.data.dataset import Column, chunks, rows_at_a_time
from uat.data.tables.cells import normal
from uat.data.tables.columns import Read, encode
from uat.data.tables.values import Values


@dataclass(frozen=True)
class InputColumns:
    reads: Sequence[Read]
    shape = ()

    @property
    def columns(self) -> list[Column]:
        return [column for column, _ in self.reads]

    def gaps(self) -> dict[str, np.ndarray]:
        """By name, whether each row lacks a value."""
        return {column.name: np.isnan(numbers) for column, numbers in self.reads}

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return encode(self.reads, rows)


@dataclass(frozen=True)
class InputArray:
    name: str
    columns: list[Column]
    array: np.ndarray
    missing: Sequence[float]
    reads = ()

    @classmethod
    def named(cls, values: Values, names: Sequence[str]) -> InputArray | None:
        """If these are all the columns of one array of numbers, in its order."""
        for name, array in values.cells.arrays.items():
            own = values.cells.columns_of(name)
            is_all_of_it = list(map(normal, own)) == list(map(normal, names))
            if is_all_of_it and array.dtype.kind in "biuf" and values.as_text.isdisjoint(own):
                return cls(name, list(map(Column, own)), array, values.missing)
        return None

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row."""
        return self.array.shape[1:]

    def gaps(self) -> dict[str, np.ndarray]:
        flat = self.array.reshape(len(self.array), -1)
        parts = chunks(flat, rows_at_a_time(flat.shape[1]))
        return {self.name: np.concatenate([self._is_missing(part).any(axis=1) for part in parts])}

    def _is_missing(self, part: np.ndarray) -> np.ndarray:
        is_missing = ~np.isfinite(part)
        for code in self.missing:
            is_missing |= part == code  # in the array's own precision
        return is_missing

    def encode(self, rows: np.ndarray) -> np.ndarray:
        """In the smallest dtype of a `Dataset` that holds its values. That usually takes no copy."""
        dtype = next((kind for kind in (np.uint8, np.float32) if np.can_cast(self.array.dtype, kind)), np.float64)
        chosen = self.array if len(rows) == len(self.array) else self.array[rows]
        return np.ascontiguousarray(chosen, dtype).reshape(len(rows), -1)


type Inputs = InputColumns | InputArray
