"""The formats that people write by hand: delimited text, and spreadsheets. Only these are searched for their table."""

import functools
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uat.data.tables.cells import Cells, Wanted, normal
from uat.data.tables.layout import Layout, find_table
from uat.data.tables.lines import Lines, is_number
from uat.data.tables.row_pattern import is_rule
from uat.data.tables.spelling import matches
from uat.errors import UatError, choose

_DELIMITERS = ("\t", ";", "|", ",", " ")  # a tie goes to the earlier: commas may be decimal marks
_DELIMITER_LINES = 1000
"""The delimiter is told from so many lines at the top, and as many in the middle."""
_MOST_LISTED = 8
_SUMMARIES = (
    *("total", "totals", "grand total", "sum", "mean", "average", "median", "std", "stdev", "std dev"),
    *("min", "minimum", "maximum"),  # Max may be a person
)
_SUMMARY_ROWS = 4
"""So many of the last rows may be summaries."""


def text_cells(path: Path, text: str, wanted: Wanted) -> Cells:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    all_lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").values
    all_lines = all_lines[:-1] if text[-1:] in ("\n", "") else all_lines
    del text
    lines = Lines(all_lines, _delimiter(all_lines, wanted))
    layout = _checked(path, lines, find_table(lines, wanted), "line")
    cells = Cells(path, "text", lines.number[layout.rows], delimiter=lines.delimiter)
    _fill(cells, lines, layout, wanted)
    return cells


def _delimiter(text: Any, wanted: Wanted) -> str:
    """The one that finds the wanted names, and then the most rows of numbers."""
    first, last = wanted.rows or (wanted.header or 1, len(text))
    starts = 0, (wanted.header or 1) - 1, first - 1, (first + last) // 2
    places = np.unique(np.add.outer(starts, np.arange(_DELIMITER_LINES)))
    places = places[places < min(last, len(text))]
    sample = text.take(places)

    @functools.cache
    def merit(delimiter: str) -> tuple[float, ...]:
        lines = Lines(sample, delimiter, places + 1)
        layout = find_table(lines, wanted)
        if not layout:
            return ()
        rows = layout.rows[lines.width[layout.rows] == len(layout.names)]
        cells = [cell for row in rows[:20] for cell in lines.cells(row) if cell]
        numbers = sum(map(is_number, cells)) / max(len(cells), 1)
        several = len(layout.names) > 1
        row_count = int(lines.has_number[rows].sum()) or len(rows)
        return layout.named and len(rows) > 0, layout.named, several and numbers > 0, several * row_count, numbers

    # One that never occurs gives a single column, and it takes long to find that none of those lines is a row.
    occurring = [each for each in _DELIMITERS if matches(sample, r"[ \t]" if each == " " else f"[{each}]").any()]
    has_names = bool(wanted.names)
    if occurring and merit(best := max(occurring, key=merit))[:3] == (has_names, has_names, True):
        return best
    return max(_DELIMITERS, key=merit)


def spreadsheet_cells(path: Path, file: IO[bytes], wanted: Wanted) -> Cells:
    """The table is found among the rows as they would be printed. Its numbers are then taken from the cells."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
    except CalamineError as error:
        raise UatError(f"{path} cannot be read as a spreadsheet: {error}") from None
    sheets = {name: found for name, found in sheets.items() if found.end}
    if not sheets:
        raise UatError(f"{path} is empty.")

    def find_in(name: str) -> tuple[list[Any], Lines, Layout | None]:
        grid = choose("sheet", name, sheets).to_python(skip_empty_area=False)
        lines = Lines(pa.array(["\t".join(map(_printed, row)) for row in grid], pa.large_string()), "\t")
        return grid, lines, find_table(lines, wanted)

    tables = {name: find_in(name) for name in ([wanted.sheet] if wanted.sheet else sheets)}
    if len(tables) > 1:
        tables = {name: found for name, found in tables.items() if found[2] and found[2].named and len(found[2].rows)}
    if len(tables) != 1:
        raise UatError(f"{path} has several sheets: {', '.join(sheets)}. Name the one to read (target.sheet).")
    ((name, (grid, lines, layout)),) = tables.items()
    layout = _checked(path, lines, layout, "row")
    cells = Cells(path, "spreadsheet", lines.number[layout.rows])
    names = _fill(cells, lines, layout, wanted)
    numbers = [[cell if type(cell) in (int, float) else np.nan for cell in grid[row]] for row in layout.rows]
    cells.number_cells = dict(zip(names, np.array(numbers, np.float64).T, strict=True))
    other_sheets = [f"the sheet {other!r}" for other in sheets if other != name and not wanted.sheet]
    cells.passed_over = ", ".join(filter(None, [cells.passed_over, *other_sheets]))
    return cells


def _printed(cell: object) -> str:
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    text = " ".join(str(cell).split())
    return '"' + text.replace('"', '""') + '"' if '"' in text else text


def _checked(path: Path, lines: Lines, layout: Layout | None, unit: str) -> Layout:
    if not layout:
        raise UatError(f"{path} is empty.")
    if layout.problem or not len(layout.rows):
        raise UatError(f"{path} {layout.problem or 'has a header but no rows.'}")
    rows, width = layout.rows, len(layout.names)
    misfits = rows[lines.stray_quote[rows] | (lines.width[rows] != width)]
    if not len(misfits):
        return layout
    line = misfits[0]
    place, text = f"{path}, {unit} {lines.number[line]}", lines.text(line)[:80]
    if lines.stray_quote[line] or "\n" in lines.text(line):
        raise UatError(f"{place}: a quote opens in {text!r}, and would swallow the rows below. Remove or close it.")
    raise UatError(
        f"{place}: the table has {width} columns, but this row has {lines.width[line]}: {text!r}. Give it {width} "
        "cells. If it is no row, start it with '# ', or give the table's first and last line as target.rows."
    )


def _fill(cells: Cells, lines: Lines, layout: Layout, wanted: Wanted) -> list[str]:
    """Returns the name of the column at each place."""
    rows, width, header = layout.rows, len(layout.names), -1 if layout.header is None else layout.header
    others = np.setdiff1d(np.flatnonzero(~lines.blank), np.append(rows, header), assume_unique=True)
    cells.header = None if header < 0 else int(lines.number[header])
    cells.passed_over = _passed_over(lines, others, "line" if cells.format == "text" else "row")
    names = cells.add_columns(layout.names, lines.columns(rows, width))

    filled = np.flatnonzero(~lines.blank[rows])
    if wanted.rows or not len(filled):
        return names
    for line in others[(others > header) & (others < rows[filled[0]])].tolist():
        if lines.width[line] == width and not lines.comment[line]:
            for name, cell in zip(names, lines.cells(line), strict=True):
                if name and cell and not is_rule(cell):
                    cells.units.setdefault(name, []).append(cell)
    _refuse_summaries(cells, filled)
    return names


def _refuse_summaries(cells: Cells, filled: np.ndarray) -> None:
    """A word such as "Total" in one of the last rows may mark it as no measurement."""
    for row in filled[-_SUMMARY_ROWS:].tolist():
        for name, column in cells.columns.items():
            word = column[row].as_py()
            is_summary = normal(word.partition("(")[0]).rstrip(":") in _SUMMARIES
            if is_summary and pc.sum(pc.equal(column, word)).as_py() == 1:
                first, this, last = (cells.row_names[place] for place in (0, row, -1))
                raise UatError(
                    f"{cells.place(name, row)}: this row is labelled {word!r}, and may sum the others up. Set "
                    f"target.rows=[{first},{this - 1}] to end the table above it, or target.rows=[{first},{last}] to "
                    "use it."
                )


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
