"""A table's cells, whatever file they come from."""

import collections
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def normal(name: str) -> str:
    """Names match whatever their case and spacing, and with or without the # that starts a commented header."""
    return " ".join((name.lstrip("#") or name).split()).casefold()


def is_text(column: Any) -> bool:
    return not isinstance(column, np.ndarray) and pa.types.is_string(column.type)


@dataclass(frozen=True)
class Wanted:
    """What is known of a table before its file is opened."""

    names: Sequence[str] = ()
    """Columns that it has. They tell its header from a title, and one table from another."""
    sheet: str | None = None
    header: int | None = None
    """The number of the header's line, or 0 if there is none."""
    rows: tuple[int, int] | None = None
    """The numbers of its first and last line."""
    every_row: bool = False
    """Whether a row without numbers must keep its place, as predictions need."""

    def is_among(self, names: Iterable[str]) -> bool:
        """Whether these have all the wanted names, and there are any."""
        return bool(self.names) and set(map(normal, self.names)) <= set(map(normal, names))


@dataclass
class Cells:
    path: Path
    format: Literal["text", "spreadsheet", "parquet", "arrays"]
    row_names: Sequence[Any] | np.ndarray
    """As the user would look a row up: by its line, its number, or its label in an index."""
    columns: dict[str, Any] = field(default_factory=dict)
    """By name, Arrow arrays of text or numbers, or NumPy vectors of numbers."""
    unnamed: set[str] = field(default_factory=set)
    """The columns that had no name, and are called `column1`, `column2`, ... by their place."""
    repeated: set[str] = field(default_factory=set)
    """Names that several columns have. That is an error once one is needed."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Columns that hold neither numbers nor text, and what they hold."""

    # Of text and spreadsheets:
    delimiter: str = ""
    header: int | None = None
    """The number of its line."""
    passed_over: str = ""
    """What else the file holds, for the user."""
    units: dict[str, list[str]] = field(default_factory=dict)
    """For each named column, its cells in the lines between the header and the first row, apart from rules."""
    number_cells: dict[str, np.ndarray] = field(default_factory=dict)
    """For each column of a spreadsheet, the values of the cells that are typed as numbers. NaN elsewhere."""

    # Of Parquet and arrays:
    index: list[str] = field(default_factory=list)
    """The columns that are a DataFrame's index."""
    categorical: set[str] = field(default_factory=set)
    dates: set[str] = field(default_factory=set)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    """Those with several values in a row. Each value of `X` is also a column: `X0`, `X1`, ..."""

    @property
    def is_written(self) -> bool:
        """Whether its text is as a person wrote it, and so may stand for numbers or missing values."""
        return self.format in ("text", "spreadsheet")

    def add_columns(self, names: Sequence[str], columns: Sequence[Any]) -> list[str]:
        """Returns the names that they get. A column with neither a name nor a value is padding, and gets none."""
        names = [" ".join(name.split()) if self.is_written else name for name in names]
        counts = collections.Counter(names)
        self.repeated |= {name for name, count in counts.items() if name and count > 1}
        for place, column in enumerate(columns):
            if not names[place] and (not is_text(column) or pc.any(pc.not_equal(column, "")).as_py()):
                name = f"column{place + 1}"
                self.unnamed.add(name)
                self.repeated |= {name} & counts.keys()
                names[place] = name
            if names[place]:
                self.columns[names[place]] = column
        return names

    def columns_of(self, array: str) -> list[str]:
        return [f"{array}{place}" for place in range(self.arrays[array][0].size)]

    def place(self, name: str, row: int) -> str:
        word = "line" if self.format == "text" else "index" if self.index else "row"
        return f"{self.path}, {word} {self.row_names[row]}, column {name!r}"
