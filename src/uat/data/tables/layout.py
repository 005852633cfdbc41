"""Finding the table among the lines of a file. Its header is the line that has the columns asked for."""

import collections
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uat.data.tables.body import Body
from uat.data.tables.cells import Wanted
from uat.data.tables.lines import Lines
from uat.data.tables.row_pattern import RowPattern, is_rule, is_value

_SAMPLE = 100
"""So many rows tell which columns hold numbers."""
_TOP = 300
"""The header is looked for in so many lines, and further down wherever words give way to numbers."""
_HEADER_LINES = 5
"""Names, units and rules."""
_NO_LINES = np.arange(0)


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
    """Why it cannot be read. It goes on from the file's name."""


def find_table(lines: Lines, wanted: Wanted) -> Layout | None:
    """None if there are only empty lines and comments. If no line has the wanted names, this is the longest table."""
    finder = _Finder(lines, wanted)
    if not len(finder.content):
        given = "has no rows in the lines of target.rows." if wanted.rows else "has no rows below its target.header."
        return Layout([], None, _NO_LINES, False, given) if wanted.rows or wanted.header else None
    if wanted.header is not None:
        return finder.under_given_header()
    return finder.by_names() or finder.longest()


class _Finder:
    """A line goes by its index in `lines`. Only `Wanted` and messages have the numbers that users see."""

    def __init__(self, lines: Lines, wanted: Wanted) -> None:
        self.lines, self._wanted = lines, wanted
        first, last = wanted.rows or ((wanted.header or 0) + 1, np.inf)
        self._in_range = (lines.number >= first) & (lines.number <= last)
        self.content = np.flatnonzero(~lines.blank & ~lines.comment & self._in_range)
        """The lines among which the rows are."""

    def under_given_header(self) -> Layout:
        pattern = self._pattern_below(-1)
        assert pattern
        if not self._wanted.header:
            return self._table(None, pattern)
        line = int(np.searchsorted(self.lines.number, self._wanted.header, "right")) - 1
        pattern = self._pattern_below(line) or pattern
        return self._table(line, pattern) if self._names(line, pattern) else self._misfit(line, pattern)

    def by_names(self) -> Layout | None:
        lines = self.lines
        places = np.union1d(np.flatnonzero(~lines.blank[:_TOP]), self._above_numbers())
        places = places[places <= self.content[0]] if self._wanted.rows else places
        candidates = [line for line in places.tolist() if self._has_wanted_names(line)]
        patterns = {line: self._pattern_below(line) for line in candidates}
        fitting = {line: pattern for line, pattern in patterns.items() if pattern and self._names(line, pattern)}
        headers = [line for line, pattern in fitting.items() if pattern.has_numbers] or list(fitting)
        if not headers:
            return self._misfit(candidates[0], patterns[candidates[0]]) if candidates else None

        header = headers[0]
        if self._is_amid_rows(header, fitting[header]):  # a value that equals the name, as 3 does in target.y=3
            return None
        for line in headers[1:]:  # of two lines above the same rows, the nearer
            is_above_the_rows = line < self._body(header, fitting[header]).first
            if is_above_the_rows and (lines.comment[header] or not lines.comment[line]):
                header = line
        return self._table(header, fitting[header])

    def longest(self) -> Layout:
        """The table that has the longest run of lines with numbers and of one width."""
        lines, content = self.lines, self.content
        widths = np.where(lines.has_number[content], lines.width[content], 0)
        runs = np.split(content, np.flatnonzero(np.diff(widths)) + 1)
        run = max(runs, key=lambda run: (lines.has_number[run[0]], len(run)))
        if not lines.has_number[run[0]]:
            pattern = self._pattern(content)
            top = int(content[np.argmax(lines.width[content] == pattern.width)])
            return self._table(None if all(pattern.usual_levels(lines.cells(top))) else top, pattern)
        pattern, first = self._pattern(run), int(run[0])
        if pattern.count(lines.cells(first))[1]:  # names, some of which are numbers
            return self._table(first, pattern)

        above: list[int] = []  # the lines since the last row, the nearest first
        for line in np.flatnonzero(~lines.blank[:first])[::-1].tolist():
            if lines.width[line] == pattern.width and lines.has_number[line] and not lines.comment[line]:
                numbers, words, _ = pattern.count(lines.cells(line))
                if numbers >= words and self._likely_header(above, pattern) is None:
                    above = []
                    continue
            above.append(line)
            if len(above) > _TOP:
                break
        return self._table(self._likely_header(above, pattern), pattern)

    def _likely_header(self, above: Sequence[int], pattern: RowPattern) -> int | None:
        """Of the lines right above the rows that could be its header, the one with the most names."""
        header, most = None, 0
        for line in above[:_HEADER_LINES]:
            if header is not None and (self.lines.comment[line] or self.lines.has_number[line] or line < header - 1):
                break
            names = self._names(line, pattern)
            count = sum(map(is_value, names or ()))
            if count >= max(most, pattern.filled_columns / 2):  # of names and units, the upper line
                header, most = line, count
            elif not (names or self.lines.comment[line] or is_rule(self.lines.text(line))):
                break
        return header

    def _has_wanted_names(self, line: int) -> bool:
        return self._wanted.is_among(self.lines.cells(line))

    def _is_amid_rows(self, line: int, pattern: RowPattern) -> bool:
        before = self.content[self.content < line][-1:].tolist()
        counts = [pattern.count(self.lines.cells(each)) for each in (*before, line)]
        return len(counts) == 2 and all(numbers and not words for numbers, words, _ in counts)

    def _misfit(self, line: int, pattern: RowPattern | None) -> Layout:
        """Why a line that should be the header is none."""
        cells, problem = self.lines.cells(line), "has a header but no rows."
        if pattern:
            problem = (
                f"has {len(cells)} names in line {self.lines.number[line]}, but {pattern.width} cells in the rows "
                "below. Give each column one name, and quote any name or number that holds the delimiter. Or set "
                "target.header to another line, or to false."
            )
        return Layout(cells, line, _NO_LINES, self._has_wanted_names(line), problem)

    def _table(self, header: int | None, pattern: RowPattern) -> Layout:
        if header is None:
            names, is_named = [""] * pattern.width, False
        else:
            names = self._qualified(self._names(header, pattern) or self.lines.cells(header), header)
            is_named = self._has_wanted_names(header)
        rows, problem = self._body(header, pattern).rows_and_doubt()
        return Layout(names, header, rows, is_named, problem)

    def _body(self, header: int | None, pattern: RowPattern) -> Body:
        return Body(self.lines, self._in_range, header, pattern, self._wanted)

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

    def _pattern(self, sample: np.ndarray, likely_width: int = 0) -> RowPattern:
        """That of the lines with the commonest width. Notes have no say in that, where others have numbers."""
        sample, width = sample[:_SAMPLE], self.lines.width
        with_numbers = sample[self.lines.has_number[sample]]
        counts = collections.Counter(width[(with_numbers if len(with_numbers) else sample)[::-1]].tolist())
        commonest = max(counts, key=lambda each: (counts[each], each == likely_width))
        return RowPattern([self.lines.cells(line) for line in sample if width[line] == commonest])

    def _pattern_below(self, line: int) -> RowPattern | None:
        """That of the lines below, up to where their numbers first give way to words."""
        below = self._below(line)[:_SAMPLE]
        numbers = self.lines.has_number[below]
        ends = np.flatnonzero(numbers[:-1] & ~numbers[1:])
        return (
            self._pattern(below[: ends[0] + 1] if len(ends) else below, self.lines.width[line]) if len(below) else None
        )

    def _names(self, line: int, pattern: RowPattern) -> list[str] | None:
        """A line's cells as a name for each column, if they can be that."""
        cells = self.lines.cells(line)
        if len(cells) != pattern.width - 1 or pattern.as_names(cells):
            return pattern.as_names(cells)
        # R leaves out the name of its row names. An extra cell may also be half of "1,5" or "50 %", though.
        labels = {row[0] for row in pattern.sample if not re.search(r"\d[.,]\d", row[0])}
        quoted = self.lines.text(line).startswith('"')
        decimal_commas = self.lines.delimiter == "," and not any("." in cell for row in pattern.sample for cell in row)
        as_from_r = len(labels) == len(pattern.sample) and (quoted or (len(cells) > 1 and not decimal_commas))
        return ["", *cells] if as_from_r and self._has_wanted_names(line) else None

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
