"""Reading the cells of each kind of file."""

import csv
import functools
import gzip
import io
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uat.data.tables.cells import Cells, normal
from uat.data.tables.layout import Layout, find_table, is_rule
from uat.data.tables.lines import Lines, is_number
from uat.data.tables.spelling import matches
from uat.data.text import decode
from uat.errors import UatError, choose

TEXT = (".csv", ".tsv", ".txt", ".dat")
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
FORMATS = (
    "uat reads delimited text (.csv, .tsv, .txt, .dat), Excel (.xlsx, .xls), OpenDocument (.ods), Parquet (.parquet) "
    "and NumPy (.npz), and each of them gzipped (.gz)."
)
MAX_UNZIPPED_BYTES = 4 * 10**9

_DELIMITERS = ("\t", ";", "|", ",", " ")  # a tie goes to the earlier: commas may be decimal marks
_DELIMITER_LINES = 1000
"""The delimiter is told from so many lines at the top, and as many in the middle."""
_MOST_LISTED = 8


def read_cells(path: Path, wanted: Sequence[str], sheet: str | None = None, keep_gaps: bool = False) -> Cells:
    """`wanted` are names that the header should have. They tell it from a title, and one table from another.

    `keep_gaps` is as for `find_table`.
    """
    if not path.is_file():
        raise UatError(f"{path} is {'a folder, not a file' if path.is_dir() else 'not there'}.")
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if sheet and ending not in SPREADSHEETS:
        raise UatError(f"A sheet is named, but {path} is not a spreadsheet.")
    try:
        if ending in PARQUET:
            cells = _parquet(path)
        elif ending == ".npz":
            cells = _arrays(path, wanted)
        elif ending in SPREADSHEETS:
            cells = _spreadsheet(path, wanted, sheet, keep_gaps)
        else:
            cells = _text(path, wanted, ending, keep_gaps)
    except (pa.ArrowException, csv.Error, gzip.BadGzipFile, zlib.error, EOFError, zipfile.BadZipFile) as error:
        raise UatError(f"{path} cannot be read as a table: {error}") from None
    if not cells.columns:
        raise UatError(f"{path} has no rows.")
    return cells


def _content(path: Path) -> bytes:
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    content = io.BytesIO()
    with gzip.open(path) as file:
        while content.write(file.read(2**24)):
            if content.tell() > MAX_UNZIPPED_BYTES:
                raise UatError(f"{path} unzips to over {MAX_UNZIPPED_BYTES / 1e9:g} GB, the limit. Save it as Parquet.")
    return content.getvalue()


def _typed_cells(path: Path, rows: int, columns: Sequence[tuple[str, Any]], unreadable: dict[str, str]) -> Cells:
    """For formats whose columns have types."""
    cells, names, arrays = Cells(path, np.arange(1, rows + 1), unreadable=unreadable), [], []
    for name, column in columns:
        try:
            if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
                arrays.append(column.cast(pa.float64(), safe=False))
            else:
                arrays.append(pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null("")))
            names.append(name)
        except pa.ArrowNotImplementedError, pa.ArrowInvalid:
            unreadable[name] = "lists" if "list" in str(column.type) else "neither numbers nor text"
    cells.add_columns(names, arrays)
    return cells


def _parquet(path: Path) -> Cells:
    import pyarrow.parquet

    source = pa.BufferOutputStream()  # a buffer of Arrow's own, which its threads may free at any time
    source.write(_content(path))
    table = pyarrow.parquet.ParquetFile(pa.BufferReader(source.getvalue())).read()
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return _typed_cells(path, len(table), list(zip(names, table.columns, strict=True)), {})


def _arrays(path: Path, wanted: Sequence[str]) -> Cells:
    """A vector is a column, and a matrix X is the columns X0, X1, ... All are as long as the last one wanted."""
    vectors: dict[str, np.ndarray] = {}
    unreadable: dict[str, str] = {}
    with np.lib.npyio.NpzFile(io.BytesIO(_content(path)), allow_pickle=False) as archive:
        for name in archive.files:
            try:
                array = np.asarray(archive[name])
            except ValueError:
                unreadable[name] = "pickled objects, which are not loaded"
                continue
            if array.ndim not in (1, 2) or array.dtype.kind not in "biufUS" or not array.size:
                unreadable[name] = f"{array.dtype} of shape {array.shape}"
            elif array.size == len(array):
                vectors[name] = array.ravel()
            else:
                vectors |= {f"{name}{index}": column for index, column in enumerate(array.T)}
    lengths = {normal(name): len(vector) for name, vector in vectors.items()}
    asked = [lengths[normal(name)] for name in wanted if normal(name) in lengths]
    rows = asked[-1] if asked else max(lengths.values(), default=0)
    unreadable |= {name: f"{len(each):,} rows, not {rows:,}" for name, each in vectors.items() if len(each) != rows}
    columns = [
        (name, pa.array(vector.astype(np.float64 if vector.dtype.kind in "iuf" else str)))
        for name, vector in vectors.items()
        if len(vector) == rows
    ]
    return _typed_cells(path, rows, columns, unreadable)


def _spreadsheet(path: Path, wanted: Sequence[str], sheet: str | None, keep_gaps: bool) -> Cells:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(_content(path)))
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
    except CalamineError as error:
        raise UatError(f"{path} cannot be read as a spreadsheet: {error}") from None
    sheets = {name: found for name, found in sheets.items() if found.end}
    if not sheets:
        raise UatError(f"{path} is empty.")

    def find_in(name: str) -> tuple[Lines, Layout | None]:
        rows = choose("sheet", name, sheets).to_python(skip_empty_area=False)
        lines = Lines(pa.array(["\t".join(map(_as_text, row)) for row in rows], pa.large_string()), "\t")
        return lines, find_table(lines, wanted, keep_gaps)

    tables = {name: find_in(name) for name in ([sheet] if sheet else sheets)}
    if len(tables) > 1:
        tables = {name: found for name, found in tables.items() if found[1] and found[1].named and not found[1].problem}
    if len(tables) != 1:
        raise UatError(f"{path} has several sheets: {', '.join(sheets)}. Name the one to read (target.sheet).")
    ((name, (lines, layout)),) = tables.items()
    cells = _from_lines(path, lines, layout, delimiter="")
    other_sheets = [f"the sheet {other!r}" for other in sheets if other != name and not sheet]
    cells.passed_over = ", ".join(filter(None, [cells.passed_over, *other_sheets]))
    return cells


def _as_text(cell: object) -> str:
    if not isinstance(cell, float):
        text = " ".join(str(cell).split())
        return '"' + text.replace('"', '""') + '"' if '"' in text else text
    text = str(cell).removesuffix(".0")
    return f"{text}0" if text[-4:-3] == "." else text  # 1.125 could be taken for 1125; 1.1250 cannot


def _text_lines(path: Path) -> Any:
    text = decode(_content(path)).rstrip("\x1a")  # DOS ends a file with that character
    if "\0" in text:
        raise UatError(f"{path} is not text in UTF-8, Windows-1252 or UTF-16 with a byte-order mark. {FORMATS}")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    ends_in_a_break = text[-1:] in ("\n", "")
    whole = pa.array([text], pa.large_string())
    del text
    lines = pc.split_pattern(whole, "\n").values
    return lines[:-1] if ends_in_a_break else lines


def _text(path: Path, wanted: Sequence[str], ending: str, keep_gaps: bool) -> Cells:
    all_lines = _text_lines(path)
    lines = Lines(all_lines, _delimiter(all_lines, wanted))
    layout = find_table(lines, wanted, keep_gaps)
    if layout and ending not in (*TEXT, ""):
        names = [name or f"column{number}" for number, name in enumerate(layout.names, 1)]
        if layout.problem or not set(map(normal, wanted)) <= set(map(normal, names)):
            found = layout.problem or f"has only the columns {', '.join(map(repr, names[:60]))}."
            raise UatError(f"The {ending} format is not read. As delimited text, {path} {found} {FORMATS}")
    return _from_lines(path, lines, layout, lines.delimiter)


def _delimiter(text: Any, wanted: Sequence[str]) -> str:
    """The one that finds the wanted names, and then the most rows of numbers."""
    middle = max(len(text) // 2, _DELIMITER_LINES)
    sample = pa.concat_arrays([text[:_DELIMITER_LINES], text[middle : middle + _DELIMITER_LINES]])

    @functools.cache
    def merit(delimiter: str) -> tuple[float, ...]:
        lines = Lines(sample, delimiter)
        layout = find_table(lines, wanted)
        if not layout:
            return ()
        rows = layout.rows[lines.width[layout.rows] == len(layout.names)]
        cells = [cell for row in rows[:20] for cell in lines.cells(row) if cell]
        numbers = sum(map(is_number, cells)) / max(len(cells), 1)
        several = len(layout.names) > 1
        return layout.named and len(rows) > 0, layout.named, several and numbers > 0, several * len(rows), numbers

    # One that never occurs gives a single column, and it takes long to find that none of those lines is a row.
    occurring = [each for each in _DELIMITERS if matches(sample, r"[ \t]" if each == " " else f"[{each}]").any()]
    if occurring and merit(best := max(occurring, key=merit))[:3] == (bool(wanted), bool(wanted), True):
        return best
    return max(_DELIMITERS, key=merit)


def _from_lines(path: Path, lines: Lines, layout: Layout | None, delimiter: str) -> Cells:
    if not layout:
        raise UatError(f"{path} is empty.")
    if layout.problem or not len(layout.rows):
        raise UatError(f"{path} {layout.problem or 'has a header but no rows.'}")
    rows, width, unit = layout.rows, len(layout.names), "line" if delimiter else "row"
    for line in rows[lines.stray_quote[rows] | (lines.width[rows] != width)][:1]:
        place, text = f"{path}, {unit} {lines.number[line]}", lines.text(line)[:80]
        if lines.stray_quote[line] or "\n" in lines.text(line):
            raise UatError(f"{place}: a quote opens in {text!r}, and would swallow the rows below. Remove or close it.")
        raise UatError(
            f"{place}: the table has {width} columns, but this row has {lines.width[line]}: {text!r}. "
            "Give every row the same number of cells, and start any note among the rows with #."
        )
    others = ~lines.blank
    others[rows] = False
    if layout.header is not None:
        others[layout.header] = False
    below_header = np.arange(len(lines)) > (-1 if layout.header is None else layout.header)
    cells = Cells(
        path,
        lines.number[rows],
        delimiter,
        has_header=layout.header is not None,
        passed_over=_passed_over(lines, np.flatnonzero(others), unit),
        passed_over_rows=bool(np.any(others & below_header & (lines.width == width))),
    )
    above_rows = np.arange(len(lines)) < rows[~lines.blank[rows]][:1].sum()
    for line in np.flatnonzero(others & below_header & above_rows & ~lines.comment & (lines.width == width)).tolist():
        for name, cell in zip(layout.names, lines.cells(line), strict=True):
            if name and cell and not is_rule(cell):
                cells.units.setdefault(" ".join(name.split()), []).append(cell)
    cells.add_columns(layout.names, lines.columns(rows, width))
    return cells


def _passed_over(lines: Lines, others: np.ndarray, unit: str) -> str:
    """As in "lines 1 to 3 ('Bench test'), 2 empty lines"."""
    place_among_filled = np.cumsum(~lines.blank)[others]
    runs = np.split(others, np.flatnonzero(np.diff(place_among_filled) > 1) + 1) if len(others) else []
    parts = []
    for run in runs[:_MOST_LISTED]:
        first, last = lines.number[run[[0, -1]]]
        which = f"{unit} {first}" if first == last else f"{unit}s {first} to {last}"
        parts.append(f"{which} ({lines.text(run[0]).strip(f' {lines.delimiter}')[:40]!r})")
    if more := sum(map(len, runs[_MOST_LISTED:])):
        parts.append(f"{more:,} more {unit}s")
    if empty := int(lines.blank.sum()):
        parts.append(f"{empty:,} empty {unit}{'s' if empty > 1 else ''}")
    return ", ".join(parts)
