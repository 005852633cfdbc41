"""Finding the header and the cells in a text, Excel or Parquet file."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from uat.errors import UatError, choose

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DELIMITERS = ("\t", ";", "|", ",", " ")  # a tie goes to the earlier: commas may be decimal marks
_HEAD_LINES = 300
_NUMBER = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Cells:
    path: Path
    columns: dict[str, Any]
    """Arrow arrays by name, of trimmed text or of numbers."""
    header_line: int
    """The number of the line above the first row. Parquet has no lines, so its rows count from 1."""
    unnamed: frozenset[str] = frozenset()
    """The columns that had no name, and are called `column1`, `column2`, ... by their place."""
    delimiter: str = ""

    def place(self, name: str, row: int) -> str:
        unit = "line" if self.delimiter else "row"
        return f"{self.path}, {unit} {self.header_line + row + 1}, column {name!r}"


def read_cells(path: Path, wanted: Sequence[str], sheet: str | None = None, empty_lines: bool = True) -> Cells:
    """`wanted` are names that the header should have; they help to tell it from a title.

    With `empty_lines` these are rows too, which keeps line numbers right. In a file of one column they always are.
    """
    if not path.is_file():
        raise UatError(f"{path} is {'a folder, not a file' if path.is_dir() else 'not there'}.")
    if sheet and path.suffix.lower() not in _SPREADSHEETS:
        raise UatError(f"A sheet is named, but {path} is not a spreadsheet.")
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return _parquet(path)
        return (
            _spreadsheet(path, wanted, sheet)
            if path.suffix.lower() in _SPREADSHEETS
            else _text(path, wanted, empty_lines)
        )
    except (pa.ArrowException, csv.Error) as error:
        raise UatError(f"{path} cannot be read as a table: {error}") from None


def _parquet(path: Path) -> Cells:
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(path)
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    columns = [
        column.cast(pa.float64(), safe=False)
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        else column.cast(pa.string())
        for column in table.columns
    ]
    return _named(path, names, columns, 0)


def _spreadsheet(path: Path, wanted: Sequence[str], sheet: str | None) -> Cells:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {
            name: found
            for name in book.sheet_names
            if (found := book.get_sheet_by_name(name, load_merged_cells=False)).end
        }
    except CalamineError as error:
        raise UatError(f"{path} cannot be read as a spreadsheet: {error}") from None
    if not sheets:
        raise UatError(f"{path} is empty.")
    if len(sheets) > 1 and not sheet:
        raise UatError(f"{path} has several sheets: {', '.join(sheets)}. Name the one to read (target.sheet).")
    values = choose("sheet", sheet or next(iter(sheets)), sheets).to_python(skip_empty_area=False)
    rows = [[str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row] for row in values]
    start, names = _header(path, rows[:_HEAD_LINES], wanted)
    columns = [pa.array([row[index] for row in rows[start:]], pa.string()) for index in range(len(names))]
    return _named(path, names, columns, start)


def _split(lines: Iterable[str], delimiter: str) -> Iterable[list[str]]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for line in lines)


def _usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it. A tie goes to the wider."""
    counts = collections.Counter(len(row) for row in rows if any(cell.strip() for cell in row))
    return max(counts.items(), key=lambda item: item[::-1], default=(0, 0))


def text_encoding(path: Path) -> str:
    guess = charset_normalizer.from_path(path, threshold=1.0, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if guess is None:
        raise UatError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return guess.encoding


def _text(path: Path, wanted: Sequence[str], empty_lines: bool) -> Cells:
    encoding = text_encoding(path)
    with path.open(encoding=encoding) as file:
        head = [line.lstrip("\ufeff") for line in itertools.islice(file, _HEAD_LINES)]
    if any("\0" in line for line in head):
        raise UatError(f"{path} is not a text table. Excel and Parquet files need their usual endings.")
    splits = {delimiter: list(_split(head, delimiter)) for delimiter in _DELIMITERS}

    def merit(delimiter: str) -> tuple[bool, int]:
        width, rows = _usual_width(splits[delimiter])
        return any(_has(row, wanted) and len(row) >= width - 1 for row in splits[delimiter]), rows * (width > 1)

    delimiter = max(_DELIMITERS, key=merit)
    start, names = _header(path, splits[delimiter], wanted)
    source: Any = path
    if delimiter == " ":  # Arrow cannot take a run of blanks as one delimiter
        text = io.StringIO()
        with path.open(encoding=encoding) as file:
            csv.writer(text).writerows(_split((line.lstrip("\ufeff") for line in file), " "))
        source, encoding = io.BytesIO(text.getvalue().encode()), "utf_8"
    columns = _body(
        path, source, encoding, delimiter.replace(" ", ","), start, len(names), empty_lines or len(names) == 1
    )
    return _named(path, names, columns, start, delimiter)


def _body(
    path: Path, source: Any, encoding: str, delimiter: str, start: int, width: int, empty_lines: bool
) -> list[Any]:
    ragged = []

    def on_ragged(row: Any) -> str:
        if row.text.strip(f'{delimiter} \t"\x1a') and not re.match(r"\s*#($|[\s#])", row.text):
            ragged.append(row)
        return "error" if ragged else "skip"

    keys = [str(index) for index in range(width)]
    try:
        return pyarrow.csv.read_csv(
            source,
            pyarrow.csv.ReadOptions(column_names=keys, skip_rows=start, encoding=encoding, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=not empty_lines,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        ).columns
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise UatError(
            f"{path} has {width} columns, but this row has {row.actual_columns}: {row.text[:80]!r}. "
            "Give every row the same number of cells, and remove notes from among or below the rows."
        ) from None


def normal(name: str) -> str:
    """Names match whatever their case and spacing."""
    return " ".join(name.split()).casefold()


def _has(row: Sequence[str], wanted: Sequence[str]) -> bool:
    return bool(wanted) and {normal(name) for name in wanted} <= {normal(cell.lstrip("#")) for cell in row}


def _header(path: Path, rows: Sequence[list[str]], wanted: Sequence[str]) -> tuple[int, list[str]]:
    """The index of the first row of data, and the columns' names. Titles above the header are passed over."""
    width = _usual_width(rows)[0]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not width:
        raise UatError(f"{path} is empty.")
    most = max(count for count, row in zip(filled, rows, strict=True) if len(row) == width)
    candidates = []
    for index, row in enumerate(rows):
        if row and row[0].startswith("# "):  # as NumPy writes a header
            row = [row[0][2:], *row[1:]]
        if len(row) == width + 1 and (row[0] == "#" or row[0].endswith(":")):
            row = row[1:]
        elif len(row) == width - 1 and _has(row, wanted):
            # R leaves out the name of its row names; other programs end each row of data with a delimiter.
            ends_blank = all(not each[-1].strip() for each in rows[index + 1 :] if len(each) == width)
            row = [*row, ""] if ends_blank else ["", *row]
        elif len(row) > width and not any(cell.strip() for cell in row[width:]):
            row = row[:width]
        if len(row) == width and filled[index]:
            candidates.append((index, row))
    for index, row in candidates:
        if _has(row, wanted):
            return index + 1, row
    for index, row in candidates:
        if all(_NUMBER.fullmatch(cell.strip()) for cell in row if cell.strip()):
            return index, [""] * width  # numbers alone are neither a title nor a header
        if filled[index] > most / 2:
            break
    if any(_NUMBER.fullmatch(cell.strip()) for cell in row) and _same_kinds(row, rows[index + 1 : index + 2]):
        return index, [""] * width
    return index + 1, row


def _same_kinds(row: Sequence[str], following: Sequence[Sequence[str]]) -> bool:
    """Whether a row has numbers wherever the next has, so that it is data and the file has no header."""
    pairs = (pair for other in following for pair in zip(row, other, strict=False))
    return all(_NUMBER.fullmatch(mine.strip()) for mine, theirs in pairs if _NUMBER.fullmatch(theirs.strip()))


def _named(path: Path, names: list[str], columns: list[Any], header_line: int, delimiter: str = "") -> Cells:
    named: dict[str, Any] = {}
    unnamed = set()
    for number, typed in enumerate(names, 1):
        column = columns.pop(0)  # so that the untrimmed text is freed as we go
        name = " ".join(typed.split()) or f"column{number}"
        if pa.types.is_string(column.type):
            column = pc.utf8_trim_whitespace(column.fill_null(""))
        if not typed.strip():
            if pa.types.is_string(column.type) and not pc.any(pc.not_equal(column, "")).as_py():
                continue
            unnamed.add(name)
        if name in named:
            raise UatError(f"{path} has two columns named {name!r}. Rename one.")
        named[name] = column
    if not named:
        raise UatError(f"{path} has no rows.")
    return Cells(path, named, header_line, frozenset(unnamed), delimiter)
