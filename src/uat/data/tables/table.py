"""A table as numbers."""

from dataclasses import dataclass, field

import numpy as np

from uat.data.dataset import Column, Conventions


@dataclass(frozen=True)
class Table:
    inputs: tuple[Column, ...]
    outputs: tuple[Column, ...]
    x: np.ndarray
    y: np.ndarray
    own_rows: int
    """How many rows come from the first file; the rest are from the test file."""
    groups: np.ndarray | None = None
    """(own_rows,): equal for rows that belong together, by `data.group` or else by the `ids`."""
    group_hashes: list[np.ndarray] = field(default_factory=list)
    """(own_rows,) for each way in which they do: of the values that say so, or 0 for none."""
    ids: tuple[str, ...] = ()
    """The ID columns whose values repeat."""
    notes: list[str] = field(default_factory=list)
    conventions: Conventions = field(default_factory=Conventions)
