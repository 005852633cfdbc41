"""The formats whose values have types: Parquet, and NumPy's arrays. Nothing in them is a header, a note or a total."""

from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from uat.data.tables.cells import Cells, Wanted, normal

IN_MEMORY: dict[Path, dict[str, np.ndarray]] = {}
"""The arrays of files that this process has just saved. Reading them back would double their memory."""
_UNNAMED_INDEX = "__index_level_"


def parquet_cells(path: Path, file: IO[bytes]) -> Cells:
    import pyarrow.parquet

    source = pa.BufferOutputStream()  # a buffer of Arrow's own, which its threads may free at any time
    source.write(file.read())
    table = pyarrow.parquet.ParquetFile(pa.BufferReader(source.getvalue())).read()
    index = [name for name in (table.schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]
    row_names = table[index[0]] if index else range(1, len(table) + 1)
    cells = Cells(path, "parquet", row_names, index=index)
    names, columns = [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name.startswith(_UNNAMED_INDEX):
            continue
        try:
            columns.append(_as_numbers_or_text(column))
        except pa.ArrowNotImplementedError, pa.ArrowInvalid:
            cells.unreadable[name] = "lists" if "list" in str(column.type) else "neither numbers nor text"
            continue
        names.append(name)
        if pa.types.is_dictionary(column.type):
            cells.categorical.add(name)
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            cells.dates.add(name)
    cells.add_columns(names, columns)
    return cells


def _as_numbers_or_text(column: Any) -> Any:
    if pa.types.is_integer(column.type):
        return column  # as floats, long IDs would run together
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        return column.cast(pa.float64())
    if pa.types.is_duration(column.type):
        return column.to_numpy() / np.timedelta64(1, "s")
    return column.cast(pa.string()).fill_null("")


def _load(file: IO[bytes]) -> dict[str, np.ndarray | None]:
    """None for pickled objects."""
    loaded: dict[str, np.ndarray | None] = {}
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        for name in archive.files:
            try:
                loaded[name] = np.asarray(archive[name])
            except ValueError:
                loaded[name] = None
    return loaded


def array_cells(path: Path, file: IO[bytes], wanted: Wanted) -> Cells:
    """All arrays must be as long as the last one wanted."""
    arrays: dict[str, np.ndarray] = {}
    unreadable: dict[str, str] = {}
    for name, array in (IN_MEMORY.get(path) or _load(file)).items():
        if array is None:
            unreadable[name] = "pickled objects, which are not loaded"
        elif array.ndim and array.size and array.dtype.kind in "biufUS":
            arrays[name] = array
        else:
            unreadable[name] = f"{array.dtype} of shape {array.shape}"

    lengths = {normal(name): len(array) for name, array in arrays.items()}
    asked = [lengths.get(name) or lengths.get(name.rstrip("0123456789")) for name in map(normal, wanted.names)]
    rows = next(filter(None, reversed(asked)), max(lengths.values(), default=0))
    cells = Cells(path, "arrays", range(rows), unreadable=unreadable)
    names, columns = [], []
    for name, array in arrays.items():
        if len(array) != rows:
            unreadable[name] = f"{len(array):,} rows, not {rows:,}"
            continue
        if array.size > rows:
            cells.arrays[name] = array
        names += cells.columns_of(name) if array.size > rows else [name]
        for vector in array.reshape(rows, -1).T:
            is_words = array.dtype.kind in "US" or (array.dtype == bool and array.size == rows)
            columns.append(pa.array(vector).cast(pa.string()) if is_words else vector)
    cells.add_columns(names, columns)
    return cells
