"""Which of the lines below a header are its rows.

Every line that could be a row is one. A line of words among them is a note, unless it could be the header of another
table: then only the user can tell.
"""

import functools

import numpy as np

from uat.data.tables.cells import Wanted, normal
from uat.data.tables.lines import Lines
from uat.data.tables.row_pattern import RowPattern, filled_width, is_rule, is_value


class Body:
    """A line goes by its index in `lines`."""

    def __init__(
        self, lines: Lines, in_range: np.ndarray, header: int | None, pattern: RowPattern, wanted: Wanted
    ) -> None:
        """`in_range` says of each line whether the user's keys allow it to be a row."""
        self._lines, self._header, self._pattern = lines, header, pattern
        self._is_settled, self._needs_every_row = bool(wanted.rows), wanted.every_row
        self._is_below = in_range & (np.arange(len(lines)) > (-1 if header is None else header))
        self._has_the_width = lines.width == pattern.width
        self._wanted = wanted

    @functools.cached_property
    def _is_comment(self) -> np.ndarray:
        """Among numbers a # needs no space after it, as in #8.3. Among text, "# 8" is a label."""
        lines = self._lines
        if self._pattern.numeric[0]:
            return lines.comment | lines.matches(r"^\s*#[-+.]?\d")
        return lines.comment & ~(self._has_the_width & lines.matches(rf"^# \d+[{lines.delimiter}]"))

    @functools.cached_property
    def _content(self) -> np.ndarray:
        return np.flatnonzero(self._is_below & ~self._lines.blank & ~self._is_comment)

    @functools.cached_property
    def first(self) -> int:
        """Past the end if there is no row. A line of dashes above the rows stands for no units."""
        lines = self._lines
        for line in map(int, self._content):
            if self._is_row(line) and (self._is_settled or set(lines.cells(line)) - {"", "-"}):
                return line
        return len(lines)

    def rows_and_doubt(self) -> tuple[np.ndarray, str]:
        """Lines with only empty cells keep their places among the rows."""
        lines = self._lines
        if self.first == len(lines):
            return np.arange(0), ""
        filled = np.flatnonzero(self._is_below & ~lines.blank)
        filled = filled[filled >= self.first]
        notes = [line for line in filled[~self._is_plainly_a_row()[filled]].tolist() if self._is_note(line)]
        candidates = np.setdiff1d(filled, notes, assume_unique=True)
        end = next(filter(self._heads_other_columns, notes), len(lines))
        last = self._last(candidates[candidates < end])

        is_row = self._is_below & lines.blank & self._has_the_width
        is_row[candidates] = True
        if self._needs_every_row:  # passing over "ND,ND" would put later predictions beside the wrong rows
            is_row[notes] = list(map(self._may_be_a_spoilt_row, notes))
        rows = np.flatnonzero(is_row[: last + 1])
        for line in notes:
            if line < (last if self._is_settled else self._content[-1]) and self._names_the_columns_anew(line):
                return rows, self._doubt(line, None)
        if self._is_settled:
            return rows, ""
        for line in notes:
            if line < last and not is_row[line] and self._could_be_a_header(line):
                return rows, self._doubt(line, last)
        stranded = candidates[(candidates > end) & self._has_the_width[candidates]]
        for line in stranded[::-1].tolist():
            if self._pattern.is_as_wide(lines.cells(line)) and self._is_row(line):
                return rows, self._doubt(end, line)
        return rows, ""

    def _is_plainly_a_row(self) -> np.ndarray:
        """For each line. Only the others are looked at one by one."""
        lines = self._lines
        is_plain = (lines.has_number if self._pattern.has_numbers else self._has_the_width) & ~self._is_comment
        if self._header is not None:
            is_plain[lines.copies_of(self._header)] = False
        return is_plain

    def _is_row(self, line: int) -> bool:
        cells = self._lines.cells(line)
        if self._needs_every_row and self._has_the_width[line] and self._may_be_a_spoilt_row(line):
            _, words, _ = self._pattern.count(cells)
            return self._is_settled or not words or self._pattern.could_be_a_row(cells)
        return self._pattern.could_be_a_row(cells)

    def _is_note(self, line: int) -> bool:
        return bool(self._is_comment[line]) or self._repeats_the_header(line) or not self._is_row(line)

    def _last(self, candidates: np.ndarray) -> int:
        last = next(filter(self._is_row, map(int, candidates[::-1])), self.first)
        while last + 1 < len(self._lines) and self._is_below[last + 1] and self._lines.text(last + 1) == '""':
            last += 1  # pandas writes a lone NaN so
        return last

    def _repeats_the_header(self, line: int) -> bool:
        return self._header is not None and self._names_in(line) == self._names_in(self._header)

    def _names_in(self, line: int) -> list[str]:
        return list(map(normal, self._lines.cells(line)))

    def _may_be_a_spoilt_row(self, line: int) -> bool:
        is_set_apart = self._is_comment[line] or any(map(is_rule, self._lines.cells(line)))
        is_a_known_note = self._is_settled and not self._has_the_width[line]
        return not (is_set_apart or is_a_known_note or self._repeats_the_header(line))

    def _names_the_columns_anew(self, line: int) -> bool:
        """Whether it has the wanted names, but is no copy of the header. The rows below it have other columns."""
        is_named = self._wanted.is_among(self._lines.cells(line))
        return is_named and not self._is_comment[line] and not self._repeats_the_header(line)

    def _heads_other_columns(self, line: int) -> bool:
        """Whether it is the header of a table with another number of columns. Then this one ends."""
        lines = self._lines
        following = next(iter(self._content[np.searchsorted(self._content, line, "right") :]), None)
        if self._is_settled or following is None or not lines.has_number[following]:
            return False
        row = lines.cells(following)
        names = RowPattern([row]).as_names(lines.cells(line))
        return filled_width(names or ()) == filled_width(row) and not self._pattern.is_as_wide(row)

    def _could_be_a_header(self, line: int) -> bool:
        """Whether it has enough words to name the columns. A comment can only if the table's own header is one."""
        lines, header = self._lines, self._header
        if not lines.text(line).lstrip().startswith("#"):
            return sum(map(is_value, lines.cells(line))) >= max(2, self._pattern.filled_columns - 1)
        if header is None or not lines.comment[header]:
            return False
        return lines.width[line] == lines.width[header] and not self._repeats_the_header(line)

    def _doubt(self, line: int, last: int | None) -> str:
        """`last` is None if the rows below that line cannot be this table's."""
        number = self._lines.number
        if last is None:
            what, other_way = "names its columns anew", f"target.header={number[line]} for those below"
        else:
            what = "repeats the header" if self._repeats_the_header(line) else "may be a note, or the header of another"
            other_way = f"target.rows=[{number[self.first]},{number[last]}] for all"
        return (
            f"may hold two tables: line {number[line]} ({self._lines.text(line)[:60]!r}) {what}. Set target.rows="
            f"[{number[self.first]},{number[line] - 1}] for the rows above it, or {other_way}."
        )
