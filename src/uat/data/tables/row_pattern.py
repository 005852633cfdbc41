"""What the rows of a written table look like, and so whether a line could be one."""

import collections
import re
from collections.abc import Sequence

from uat.data.tables.lines import is_number
from uat.data.tables.spelling import NO_NUMBER

is_rule = re.compile(r"[-=_+:*~ ]{3,}").fullmatch


def is_value(cell: str) -> bool:
    return cell.lower() not in NO_NUMBER and not is_rule(cell)


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is filled. Spreadsheets pad every line with empty ones."""
    return max((column + 1 for column, cell in enumerate(cells) if cell), default=0)


class RowPattern:
    def __init__(self, sample: list[list[str]]) -> None:
        """From some lines of one width, most of which are rows."""
        self.sample = sample
        columns = [list(filter(is_value, column)) for column in zip(*sample, strict=False)]
        self.width = len(columns)
        self.filled_columns = sum(map(any, zip(*sample, strict=False)))
        self.numeric = [2 * sum(map(is_number, column)) >= len(column) for column in columns]
        self.has_numbers = any(column and numeric for column, numeric in zip(columns, self.numeric, strict=True))
        self._levels = [collections.Counter(column) for column in columns]
        self._filled_widths = range(min(map(filled_width, sample)), max(map(filled_width, sample)) + 1)

    def count(self, cells: Sequence[str]) -> tuple[int, int, int]:
        """Its numbers among numbers, its words among numbers, and its cells in columns of text."""
        numbers = words = texts = 0
        for column, cell in enumerate(cells):
            if not is_value(cell):
                continue
            if column < self.width and not self.numeric[column]:
                texts += 1
            elif is_number(cell):
                numbers += 1
            else:
                words += 1
        return numbers, words, texts

    def as_names(self, cells: Sequence[str]) -> list[str] | None:
        """A line's cells as a name for each column, if they can be that."""
        names = [cells[0].removeprefix("# "), *cells[1:]]  # as NumPy writes a header
        extra = len(names) - self.width
        if extra > 0 and (names[extra - 1] in ("#", "%") or names[extra - 1].endswith(":")):  # as in "Data: y x"
            return names[extra:]
        if extra >= 0:
            return None if any(names[self.width :]) else names[: self.width]
        ends_with_a_delimiter = not any(row[-1] for row in self.sample)
        return [*names, ""] if extra == -1 and ends_with_a_delimiter else None

    def is_as_wide(self, cells: Sequence[str]) -> bool:
        """Whether it has as many columns as the rows."""
        return len(cells) == self.width and filled_width(cells) in self._filled_widths

    def could_be_a_row(self, cells: Sequence[str]) -> bool:
        """In doubt it could, since a bad row is an error and anything else is passed over."""
        numbers, words, texts = self.count(cells)
        if len(cells) != self.width:
            return numbers > words or self._has_another_delimiter(cells)
        if not (numbers or words or texts):
            return not any(map(is_rule, cells))
        if not self.has_numbers or any(self.usual_levels(cells)) or self._has_another_delimiter(cells):
            return True
        if words and all(cell[:1].isdigit() for cell, numeric in zip(cells, self.numeric, strict=True) if numeric):
            return True  # as in "3 mm,20 kg"
        is_full = filled_width(cells) >= self._filled_widths.start
        return (numbers > 0 or texts >= words) if is_full else numbers > words

    def _has_another_delimiter(self, cells: Sequence[str]) -> bool:
        """Whether its first cell would be a whole row. Beside text, a blank is more likely to be part of a note."""
        pieces = [piece.strip() for piece in re.split(r"[;,|\t]|\s+" if all(self.numeric) else r"[;,|\t]", cells[0])]
        numbers, words, _ = self.count(pieces)
        return len(pieces) == self.width and numbers > 0 and not words

    def usual_levels(self, cells: Sequence[str]) -> list[bool]:
        """For each column of text, whether the cell occurs there more than once."""
        columns = zip(cells, self.numeric, self._levels, strict=True)
        return [levels[cell] > 1 for cell, numeric, levels in columns if not numeric]
