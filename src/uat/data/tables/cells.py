"""A table's cells, whatever file they come from."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def normal(name: str) -> str:
    """Names match whatever their case and spacing, and with or without the # that starts a commented header."""
    return " ".join((name.lstrip("#") or name).split()).casefold()


@dataclass
class Cells:
    path: Path
    line_numbers: np.ndarray
    """Of each row. A file without lines counts its rows from 1."""
    delimiter: str = ""
    """Empty unless it is a text file."""
    has_header: bool = True
    passed_over: str = ""
    """What else the file holds, for the user."""
    passed_over_rows: bool = False
    """Whether that includes a line below the header that is as wide as a row."""
    units: dict[str, list[str]] = field(default_factory=dict)
    """For each named column, its cells in the lines between the header and the first row, apart from rules."""
    columns: dict[str, Any] = field(default_factory=dict)
    """Arrow arrays by name, of trimmed text or of numbers."""
    unnamed: set[str] = field(default_factory=set)
    """The columns that had no name, and are called `column1`, `column2`, ... by their place."""
    repeated: set[str] = field(default_factory=set)
    """Names that several columns have. That is an error once one is needed."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Columns that hold neither numbers nor text, and what they hold."""

    def add_columns(self, names: Sequence[str], columns: Sequence[Any]) -> None:
        """A column with neither a name nor a value is padding."""
        names = [" ".join(name.split()) for name in names]
        self.repeated |= {name for name, count in collections.Counter(names).items() if name and count > 1}
        for number, (name, column) in enumerate(zip(names, columns, strict=True), 1):
            if name:
                self.columns[name] = column
            elif not pa.types.is_string(column.type) or pc.any(pc.not_equal(column, "")).as_py():
                name = f"column{number}"
                self.columns[name] = column
                self.unnamed.add(name)
                self.repeated |= {name} & set(names)

    def place(self, name: str, row: int) -> str:
        return f"{self.path}, {'line' if self.delimiter else 'row'} {self.line_numbers[row]}, column {name!r}"
