"""Reading cells as numbers or as text, with no silent guess."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uat.data.dataset import Column, Conventions, thinned
from uat.data.tables import spelling
from uat.data.tables.cells import Cells, is_text, normal
from uat.data.tables.spelling import among, matches
from uat.errors import UatError, nearest

_SAMPLE = 1000
_FEW = 8
"""A column with more different numbers than this measures something."""
_DATE = r"^\d+\.\d+\.\d{4}$|^\d{1,4}\.\d{1,2}\.\d{1,2}$"


class Values:
    def __init__(
        self,
        cells: Cells,
        decimal: str | None = None,
        missing: Sequence[float] = (),
        usual: Conventions | None = None,
    ) -> None:
        """`decimal` is `point`, `comma` or None, to tell from the file. `missing` are numbers that stand for no value.

        `usual` is how a model's own table was read, which settles what this file leaves open.
        """
        self.cells, self.names, self.missing = cells, list(cells.columns), missing
        self.usual = usual or Conventions()
        self.as_text = set(cells.categorical)
        self.as_numbers: set[str] = set()
        """The columns that are to be read as such, whatever they hold."""
        self.unused: set[str] = set()
        """Those that say nothing of the decimal mark."""
        self.percent: set[str] = set()
        """Of the columns read so far, those with a per cent sign."""
        self.notes: dict[str, list[str]] = {}
        """By column, how its text was read."""
        self._decimal = decimal
        self._text = {name: column for name, column in cells.columns.items() if is_text(column)}
        self._numbers: dict[str, np.ndarray] = {}
        self._looks_numeric: dict[str, bool] = {}

    def find(self, name: str, needed: bool = True) -> str:
        """The column's name as the file spells it. One that is `needed` must also be readable."""
        if name in self.cells.columns:
            found = [name]
        else:
            names = [*self.names, *self.cells.unreadable]
            found = [name] if name in names else [each for each in names if normal(each) == normal(name)]
        if len(found) != 1:
            raise self._no_such_column(name)
        if needed and found[0] in self.cells.repeated:
            raise UatError(f"{self.cells.path} has two columns named {found[0]!r}. Rename one, or use neither.")
        if needed and found[0] in self.cells.unreadable:
            raise UatError(
                f"{self.cells.path}: {name!r} cannot be used, as it holds {self.cells.unreadable[found[0]]}."
            )
        return found[0]

    def _no_such_column(self, name: str) -> UatError:
        names = [*self.names, *self.cells.unreadable]
        hint = nearest(name, names).partition("Choose")[0]
        more = f" and {len(names) - 60} more" if len(names) > 60 else ""
        header = ""
        if self.cells.header:
            header = (
                f" If line {self.cells.header} is not its header, set target.header to that line's number, or false."
            )
        elif self.cells.is_written:
            header = " If it has a header, set target.header to the number of that line."
        listed = ", ".join(map(repr, names[:60]))
        return UatError(f"{self.cells.path} has no column {name!r}. {hint}Its columns are {listed}{more}.{header}")

    def find_all(self, names: Sequence[str], needed: bool = True) -> list[str]:
        """An array's name stands for all its columns."""
        found = []
        for name in names:
            found += self.cells.columns_of(name) if name in self.cells.arrays else [self.find(name, needed)]
        return found

    @functools.cached_property
    def blank_rows(self) -> np.ndarray:
        """Lines with only empty cells. A typed table has none: such a row has missing values."""
        blank = np.full(len(self.cells.row_names), self.cells.is_written)
        for column in self._text.values():
            if blank.any():
                blank &= np.asarray(pc.equal(column, ""))
        return blank

    def is_numeric(self, name: str) -> bool:
        """Whether it is meant to hold numbers, so that any other cell in it is an error."""
        if name in self.as_numbers or name in self.as_text:
            return name in self.as_numbers
        return name not in self._text or (self.cells.is_written and self.looks_numeric(name))

    def looks_numeric(self, name: str) -> bool:
        """Of a column of text."""
        if name not in self._looks_numeric:
            self._looks_numeric[name] = _holds_numbers(self._text[name])
        return self._looks_numeric[name]

    def numbers(self, name: str) -> np.ndarray:
        """NaN where a value is missing or infinite. Any other cell that is not a number is an error."""
        if name not in self._numbers:
            values = np.asarray(self._parse(name) if name in self._text else self.cells.columns[name], np.float64)
            if name in self.cells.number_cells:
                values = np.where(np.isnan(values), self.cells.number_cells[name], values)
            self._numbers[name] = np.where(np.isfinite(values) & ~np.isin(values, self.missing), values, np.nan)
        return self._numbers[name]

    def spellings(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Each row's index into the column's distinct values, as text. It is NaN where the value is missing."""
        column = self.cells.columns[name]
        text = (pa.array(column) if isinstance(column, np.ndarray) else column).cast(pa.string())
        distinct = pc.unique(text).drop_null()
        has_words_for_missing = self.cells.is_written or self.usual.loose_text
        absent = spelling.ABSENT if has_words_for_missing else ("",) if name in self._text else ("nan",)
        distinct = distinct.filter(~among(distinct, absent))
        return np.array(pc.index_in(text, distinct), np.float64), distinct.to_pylist()

    def account(self, used: Sequence[Column]) -> list[str]:
        """What was passed over, and how the text of these columns was read."""
        passed_over = [f"Passed over in {self.cells.path}: {self.cells.passed_over}."] if self.cells.passed_over else []
        return passed_over + [note for column in used for note in self.notes.get(column.name, ())]

    def conventions(self) -> Conventions:
        units = {unit for column in self.cells.units.values() for unit in column}
        return Conventions(
            self.cells.delimiter,
            self.mark,
            tuple(sorted(self.percent)),
            tuple(sorted(units)),
            self.usual.percent_as_fraction,
            self.usual.loose_text,
        )

    def _to_parse(self, name: str) -> Any:
        """Its text, without the cells of a spreadsheet that are numbers already."""
        if name not in self.cells.number_cells:
            return self._text[name]
        return pc.if_else(np.isnan(self.cells.number_cells[name]), self._text[name], "")

    @functools.cached_property
    def mark(self) -> str | None:
        """The file's decimal mark. None if nothing tells, and nothing depends on it."""
        if self._decimal:
            return spelling.MARKS[self._decimal]
        usual = self.usual
        same_kind = usual.delimiter in (None, self.cells.delimiter) or len(self.names) == 1
        # 1,234 could always be either. So could 1.234, where something hints at a European program.
        doubted = ".," if self.cells.delimiter == ";" or usual.decimal == "," else ","
        numeric = [name for name in self._text if name not in self.unused and self.is_numeric(name)]

        def columns(rows: int | None) -> list[Any]:
            return [(self._to_parse(name)[:rows], functools.partial(self.cells.place, name)) for name in numeric]

        for rows in (_SAMPLE, None):
            proven, ambiguous = spelling.decimal_evidence(columns(rows), doubted)
            if proven:
                return proven
        if ambiguous and not (same_kind and usual.decimal):
            raise spelling.ambiguous_mark(ambiguous, "target.decimal=point or comma")
        return usual.decimal if ambiguous else None

    def _parse(self, name: str) -> Any:
        text, mark = self._to_parse(name), self.mark or "."
        if mark == ".":
            with contextlib.suppress(pa.ArrowInvalid):  # clean numbers need none of what follows
                return pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64())
        column = spelling.tidied(text)
        missing = among(column, spelling.NO_NUMBER)
        for sign in spelling.SIGNS:
            signed = np.asarray(pc.match_substring(column, sign))
            if signed.any() and np.all(signed | missing | np.asarray(pc.equal(column, "0"))):
                column = pc.utf8_trim_whitespace(pc.replace_substring(column, sign, ""))
                if sign == "%":
                    self.percent.add(name)
        for row in np.flatnonzero(~missing & ~matches(column, spelling.grammar(mark)))[:1].tolist():
            kind = " with a decimal comma" if mark == "," else ""
            raise UatError(
                f"{self.cells.place(name, row)}: {text[row].as_py()!r} is not a number{kind}. Correct it or empty the "
                "cell. If the line is no row, start it with '# ', or leave it outside target.rows. target.text reads a "
                "column as categories, and target.drop leaves one out."
            )
        column = pc.if_else(missing, None, spelling.in_plain_digits(column, mark))
        if name not in self.percent or not self.usual.percent_as_fraction:
            return column.cast(pa.float64())
        if pc.any(pc.match_substring(column, "e")).as_py():
            return pc.divide(column.cast(pa.float64()), 100.0)
        return pc.binary_join_element_wise(column, "e-2", "").cast(pa.float64())  # to the last bit what 0.123 gives


def _holds_numbers(column: Any) -> bool:
    filled = np.flatnonzero(np.asarray(pc.not_equal(column, "")))
    cells = column.take(thinned(filled, _SAMPLE))
    cells = cells.filter(~among(cells, spelling.NO_NUMBER))
    is_number = matches(cells, f"^{spelling.NUMBER_LIKE}$") & ~matches(cells, _DATE)
    numbers, words = cells.filter(is_number), cells.filter(~is_number)
    distinct_numbers, distinct_words = len(pc.unique(numbers)), len(pc.unique(words))

    # Booking references or tickets, some of which have no letter.
    many_words = distinct_words >= 3 and 10 * len(words) > len(cells)
    if many_words and matches(words, r"^\pL.*\d").mean() > 0.5 and matches(numbers, r"^\d+$").all():
        return False
    # Amounts that all carry one unit, as in "12 kg". A few, as in "1bed" and "2bed", are categories.
    amounts = matches(words, rf"^{spelling.NUMBER_LIKE}\D{{1,8}}$").all()
    units = pc.unique(pc.replace_substring_regex(words, r"^.*\d\s*", ""))
    if amounts and len(units) == 1 and distinct_words > min(_FEW, len(cells) / 2):
        return True
    return len(numbers) >= len(words) or distinct_numbers > max(distinct_words, _FEW)
