"""Finding the table among the lines of a file.

The rule: the header is the line that has the columns asked for. The table runs from the first row below it to the last
row before the next table or the end of the file. Between those two, every line but comments and empty ones must be a
row; all others are passed over. A *row* is a line with numbers where the table's columns have numbers.
"""

import collections
import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uat.data.tables.cells import normal
from uat.data.tables.lines import Lines, is_number
from uat.data.tables.spelling import NO_NUMBER

_SAMPLE = 100
"""So many rows tell which columns hold numbers."""
_TOP = 300
"""The header is looked for in so many lines, and further down wherever words give way to numbers."""
_HEADER_LINES = 5
"""Names, units and rules."""
is_rule = re.compile(r"[-=_+:*~ ]{3,}").fullmatch


@dataclass(frozen=True)
class Layout:
    names: list[str]
    """Empty for a column without a name."""
    header: int | None
    rows: np.ndarray
    """The lines of the body. Those that have only empty cells keep their places in it."""
    named: bool
    """Whether the header has the columns that were asked for."""
    problem: str = ""


@dataclass(frozen=True)
class _Shape:
    """What a table's rows look like."""

    sample: list[list[str]]
    numeric: list[bool]
    keeps_gaps: bool

    @classmethod
    def of(cls, sample: list[list[str]], keeps_gaps: bool) -> _Shape:
        columns = ([cell for cell in column if _is_value(cell)] for column in zip(*sample, strict=False))
        return cls(sample, [2 * sum(map(is_number, column)) >= len(column) for column in columns], keeps_gaps)

    @property
    def width(self) -> int:
        return len(self.numeric)

    @cached_property
    def least_reach(self) -> int:
        return min(map(_reach, self.sample))

    @cached_property
    def has_numbers(self) -> bool:
        return any(is_number(cell) for row in self.sample for cell, kind in zip(row, self.numeric, strict=True) if kind)

    def count(self, cells: Sequence[str]) -> tuple[int, int, int]:
        """Its numbers among numbers, its words among numbers, and its cells in columns of text."""
        numbers = words = texts = 0
        for column, cell in enumerate(cells):
            if not _is_value(cell):
                continue
            if column < self.width and not self.numeric[column]:
                texts += 1
            elif is_number(cell):
                numbers += 1
            else:
                words += 1
        return numbers, words, texts

    def is_row(self, cells: Sequence[str]) -> bool:
        """In doubt a line is a row, since a bad row is an error and anything else is passed over."""
        numbers, words, texts = self.count(cells)
        if not (numbers or words or texts):
            return not any(map(is_rule, cells))
        if self.has_numbers and not any(cell for cell, numeric in zip(cells, self.numeric, strict=False) if numeric):
            return self.keeps_gaps and len(cells) == self.width  # a note, or a row whose numbers are all missing
        if self.is_full(cells):
            return numbers > 0 or texts >= words
        return numbers > words or (not self.has_numbers and len(cells) == self.width)

    def is_full(self, cells: Sequence[str]) -> bool:
        """Whether it reaches as far as the table's rows do. Spreadsheets pad every line with empty cells."""
        return len(cells) == self.width and _reach(cells) >= self.least_reach


def _is_value(cell: str) -> bool:
    return cell.lower() not in NO_NUMBER and not is_rule(cell)


def _reach(cells: Sequence[str]) -> int:
    return max((column + 1 for column, cell in enumerate(cells) if cell), default=0)


def find_table(lines: Lines, wanted: Sequence[str], keep_gaps: bool = False) -> Layout | None:
    """None if there are only empty lines and comments. If no line has the `wanted` names, this is the longest table.

    With `keep_gaps` a first or last row without any number keeps its place, as predictions need.
    """
    finder = _Finder(lines, keep_gaps)
    if not len(finder.content):
        return None
    named = finder.by_names({normal(name) for name in wanted}) if wanted else None
    return named or finder.longest()


class _Finder:
    def __init__(self, lines: Lines, keeps_gaps: bool) -> None:
        self.lines, self._keeps_gaps = lines, keeps_gaps
        self.content = np.flatnonzero(~lines.blank & ~lines.comment)

    def by_names(self, wanted: set[str]) -> Layout | None:
        lines = self.lines
        places = np.union1d(np.flatnonzero(~lines.blank[:_TOP]), self._above_numbers()).tolist()
        candidates = [line for line in places if wanted <= set(map(normal, lines.cells(line)))]
        shapes = {line: shape for line in candidates if (shape := self._shape_below(line))}
        fitting = {line: shape for line, shape in shapes.items() if self._names(line, shape, asked_for=True)}
        headers = [line for line, shape in fitting.items() if shape.has_numbers] or list(fitting)
        if not headers:
            return self._misfit(candidates, shapes)

        header = headers[0]
        table = self._table(header, fitting[header], named=True)
        for line in headers[1:]:
            above_the_rows = not len(table.rows) or line < table.rows[0]
            if lines.comment[line] and not (above_the_rows and lines.comment[header]):
                continue
            if above_the_rows:  # of two lines above the same rows, the nearer
                header = line
                table = self._table(header, fitting[header], named=True)
            elif not fitting[header].is_row(lines.cells(line)) or lines.cells(line) == lines.cells(header):
                problem = (
                    f"has two tables with these columns, under lines {lines.number[header]} and {lines.number[line]}. "
                    "Remove one table, or the second header to join them, or name a column that only one has."
                )
                return Layout(table.names, header, table.rows, True, problem)
        return table

    def longest(self) -> Layout:
        """The table that has the longest run of lines with numbers and of one width."""
        lines, content = self.lines, self.content
        widths = np.where(lines.has_number[content], lines.width[content], 0)
        runs = np.split(content, np.flatnonzero(np.diff(widths)) + 1)
        run = max(runs, key=lambda run: (lines.has_number[run[0]], len(run)))
        if not lines.has_number[run[0]]:
            shape = self._shape(content)
            header = int(content[np.argmax(lines.width[content] == shape.width)])
            return self._table(header, shape, named=False)
        shape, first = self._shape(run[:_SAMPLE]), int(run[0])
        if shape.count(lines.cells(first))[1]:  # names, some of which are numbers
            return self._table(first, shape, named=False)

        above: list[int] = []  # the lines since the last row, the nearest first
        for line in np.flatnonzero(~lines.blank[:first])[::-1].tolist():
            if lines.width[line] == shape.width and lines.has_number[line] and not lines.comment[line]:
                numbers, words, _ = shape.count(lines.cells(line))
                if numbers >= words and self._likely_header(above, shape) is None:
                    first, above = line, []
                    continue
            above.append(line)
            if len(above) > _TOP:
                break
        header_line = self._likely_header(above, shape)
        if header_line is None:
            return Layout([""] * shape.width, None, self._rows(first - 1, shape), named=False)
        return self._table(header_line, shape, named=False)

    def _likely_header(self, above: Sequence[int], shape: _Shape) -> int | None:
        """Of the lines right above the rows that could be its header, the one with the most names."""
        header, most = None, 0
        filled_columns = sum(map(any, zip(*shape.sample, strict=True)))
        for line in above[:_HEADER_LINES]:
            if header is not None and (self.lines.comment[line] or self.lines.has_number[line] or line < header - 1):
                break
            names = self._names(line, shape, asked_for=False)
            count = sum(map(_is_value, names or ()))
            if count >= max(most, filled_columns / 2):  # of names and units, the upper line
                header, most = line, count
            elif not (names or self.lines.comment[line] or is_rule(self.lines.text(line))):
                break
        return header

    def _misfit(self, candidates: list[int], shapes: dict[int, _Shape]) -> Layout | None:
        """Why the first line that has the names, if there is one, is no header."""
        for line in candidates[:1]:
            cells, problem = self.lines.cells(line), "has a header but no rows."
            if line in shapes:
                problem = (
                    f"has {len(cells)} names in line {self.lines.number[line]}, but {shapes[line].width} cells in the "
                    "rows below. Give each column one name, and quote any name or number that holds the delimiter."
                )
            return Layout(cells, line, np.arange(0), True, problem)
        return None

    def _table(self, header: int, shape: _Shape, named: bool) -> Layout:
        names = self._names(header, shape, asked_for=named) or self.lines.cells(header)
        return Layout(self._qualified(names, header), header, self._rows(header, shape), named)

    def _below(self, line: int) -> np.ndarray:
        return self.content[np.searchsorted(self.content, line, "right") :]

    def _above_numbers(self) -> np.ndarray:
        """The lines without numbers that are followed closely by one with."""
        filled = np.flatnonzero(~self.lines.blank)
        numbers = (self.lines.has_number & ~self.lines.comment)[filled]
        soon = np.zeros(len(filled), bool)
        for distance in range(1, _HEADER_LINES + 1):
            soon[:-distance] |= numbers[distance:]
        return filled[soon & ~numbers]

    def _shape(self, sample: np.ndarray, likely_width: int = 0) -> _Shape:
        """That of the lines with the commonest width."""
        sample, width = sample[:_SAMPLE], self.lines.width
        counts = collections.Counter(width[sample[::-1]].tolist())
        commonest = max(counts, key=lambda each: (counts[each], each == likely_width))
        return _Shape.of([self.lines.cells(line) for line in sample if width[line] == commonest], self._keeps_gaps)

    def _shape_below(self, line: int) -> _Shape | None:
        """That of the lines below, up to where their numbers first give way to words."""
        below = self._below(line)[:_SAMPLE]
        numbers = self.lines.has_number[below]
        ends = np.flatnonzero(numbers[:-1] & ~numbers[1:])
        return self._shape(below[: ends[0] + 1] if len(ends) else below, self.lines.width[line]) if len(below) else None

    def _names(self, line: int, shape: _Shape, asked_for: bool) -> list[str] | None:
        """A line's cells as a name for each column, if they can be that."""
        cells = self.lines.cells(line)
        cells[0] = cells[0].removeprefix("# ")  # as NumPy writes a header
        extra = len(cells) - shape.width
        if extra > 0 and (cells[extra - 1] in ("#", "%") or cells[extra - 1].endswith(":")):  # as in "Data: y x"
            return cells[extra:]
        if extra >= 0:
            return None if any(cells[shape.width :]) else cells[: shape.width]
        if extra == -1 and not any(row[-1] for row in shape.sample):  # each row ends with a delimiter
            return [*cells, ""]
        # R leaves out the name of its row names. An extra cell may also be half of "1,5" or "50 %", though.
        labels = {row[0] for row in shape.sample if not re.search(r"\d[.,]\d", row[0])}
        quoted = self.lines.text(line).startswith('"')
        decimal_commas = self.lines.delimiter == "," and not any("." in cell for row in shape.sample for cell in row)
        as_from_r = len(labels) == len(shape.sample) and (quoted or (len(cells) > 1 and not decimal_commas))
        if extra == -1 and asked_for and as_from_r:
            return ["", *cells]
        return None

    def _qualified(self, names: list[str], header: int) -> list[str]:
        """A name that repeats gets the heading that spans it in the line above, as in "last year rain"."""
        counts = collections.Counter(names)
        headings = self.lines.cells(header - 1) if header else []
        if len(headings) != len(names):
            return names
        qualified, heading = [], ""
        for name, above in zip(names, headings, strict=True):
            heading = above or heading
            qualified.append(f"{heading} {name}".strip() if name and counts[name] > 1 else name)
        return qualified

    def _rows(self, header: int, shape: _Shape) -> np.ndarray:
        lines, below = self.lines, self._below(header)
        only_dashes = {"", "-"}  # they stand for no unit, too
        first = next((line for line in self._rows_among(below, shape) if set(lines.cells(line)) - only_dashes), None)
        if first is None:
            return below[:0]
        names = {normal(cell) for cell in lines.cells(header) if cell} if header >= 0 else set()
        later = (line for line in self._above_numbers().tolist() if line > first and shape.has_numbers)
        end = next((line for line in later if self._begins_a_table(line, shape, names)), len(lines))
        last = next(self._rows_among(below[below < end][::-1], shape))
        while self._keeps_gaps and last + 1 < end and lines.text(last + 1) == '""':  # as pandas writes a lone NaN
            last += 1

        span = np.arange(header + 1, last + 1)
        fits = lines.width[span] == shape.width
        label_with_a_hash = fits & lines.has_number[span] & (not shape.numeric[0])
        kept = np.where(lines.blank[span], fits, (span >= first) & (label_with_a_hash | ~lines.comment[span]))
        for place in np.flatnonzero(kept & ~lines.has_number[span]).tolist():
            if lines.text(span[place]).startswith("#"):
                kept[place] = shape.is_row(lines.cells(span[place]))
        return span[kept]

    def _rows_among(self, candidates: np.ndarray, shape: _Shape) -> Iterator[int]:
        return (int(line) for line in candidates if shape.is_row(self.lines.cells(line)))

    def _begins_a_table(self, line: int, shape: _Shape, header: set[str]) -> bool:
        """Whether it is the header of another table. Any other line of words among the rows is an error.

        Another number of columns shows that. Else it must be set off, and be more than a note between like rows.
        """
        lines = self.lines
        if not lines.comment[line] and shape.is_row(lines.cells(line)):
            return False
        other = self._shape_below(line)
        names = other and self._names(line, other, asked_for=False)
        if not (other and names):
            return False
        words = [name for name, column in zip(names, zip(*other.sample, strict=True), strict=True) if any(column)]
        if len(set(filter(_is_value, words))) < max(len(words) - 1, min(len(words), 2)):
            return False
        if other.width != shape.width:
            return True
        earlier = self._rows_among(self.content[: np.searchsorted(self.content, line)][::-1], shape)
        rows = list(itertools.islice(earlier, 2))
        spacing = rows[0] - rows[1] if len(rows) > 1 else 1  # some files have an empty line after every row
        between = [each for each in range(rows[0] + 1, line) if not lines.comment[each]]
        gap = [each for each in between if not shape.is_full(lines.cells(each))]
        if lines.comment[line] or len(gap) < min(spacing, 2):
            return False
        rows += itertools.islice(earlier, _SAMPLE - len(rows))
        has_title = not lines.blank[gap].all()
        shares_a_name = not header.isdisjoint(map(normal, names))
        goes_on = other.numeric == shape.numeric and _continues([lines.cells(row) for row in rows], other.sample[0])
        return has_title or shares_a_name or not goes_on


def _continues(rows: list[list[str]], following: list[str]) -> bool:
    """Whether each number of the following row is near the range of its column."""
    for column, cell in zip(zip(*rows, strict=False), following, strict=False):
        with contextlib.suppress(ValueError):
            value, *above = (float(each.replace(",", ".")) for each in (cell, *filter(is_number, column)))
            if not 2 * min(above) - max(above) <= value <= 2 * max(above) - min(above):
                return False
    return True
