"""Reading cells as numbers or as categories, with no silent guess."""

import contextlib
import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uat.data.dataset import Conventions, thinned
from uat.data.tables import spelling
from uat.data.tables.cells import Cells, normal
from uat.data.tables.spelling import among, matches
from uat.errors import UatError, nearest

_SUMMARIES = (
    *("total", "totals", "grand total", "sum", "mean", "average", "median", "std", "stdev", "std dev"),
    *("min", "minimum", "maximum"),  # Max may be a person
)
_SAMPLE = 1000
_FEW = 8
"""A column with more different numbers than this measures something."""
_DATE = r"^\d+\.\d+\.\d{4}$|^\d{1,4}\.\d{1,2}\.\d{1,2}$"


def folded(column: Any) -> Any:
    """Categories match whatever their Unicode form, final full stop or case. Short codes keep theirs: Co is not CO."""
    plain = pc.utf8_rtrim(pc.utf8_normalize(column, "NFKC"), ".")
    lower = pc.utf8_lower(plain)
    return pc.if_else(pc.and_(pc.less(pc.utf8_length(plain), 3), pc.not_equal(lower, "no")), plain, lower)


def _folded_words(words: Sequence[str]) -> set[str]:
    return {word.rstrip(".") for word in words}


_ABSENT_LEVELS = _folded_words(spelling.ABSENT)
NOT_APPLICABLE_LEVELS = _folded_words((*spelling.NOT_APPLICABLE, "NA"))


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
        self.cells, self.names = cells, list(cells.columns)
        self.as_text: set[str] = set()
        """The columns that are categories, whatever they hold."""
        self.percent: set[str] = set()
        """Of the columns read so far, those with a per cent sign."""
        self.borrowed_a_comma = False
        """Whether 1.500 is 1500 only because the model's own table had decimal commas."""
        self._decimal, self._missing, self._usual = decimal, missing, usual or Conventions()
        self._text = {name: column for name, column in cells.columns.items() if pa.types.is_string(column.type)}
        self._numbers: dict[str, np.ndarray] = {}
        self._numeric: dict[str, bool] = {}

    def find(self, name: str, needed: bool = True) -> str:
        """The column's name as the file spells it. One that is `needed` must also be readable."""
        names = [*self.names, *self.cells.unreadable]
        found = [name] if name in names else [each for each in names if normal(each) == normal(name)]
        if len(found) != 1:
            hint = nearest(name, names).partition("Choose")[0]
            more = f" and {len(names) - 60} more" if len(names) > 60 else ""
            listed = ", ".join(map(repr, names[:60]))
            raise UatError(f"{self.cells.path} has no column {name!r}. {hint}Its columns are {listed}{more}.")
        if needed and found[0] in self.cells.repeated:
            raise UatError(f"{self.cells.path} has two columns named {found[0]!r}. Rename one, or use neither.")
        if needed and found[0] in self.cells.unreadable:
            raise UatError(
                f"{self.cells.path}: {name!r} cannot be used, as it holds {self.cells.unreadable[found[0]]}."
            )
        return found[0]

    @functools.cached_property
    def blank_rows(self) -> np.ndarray:
        blank = np.full(len(self.cells.line_numbers), len(self._text) == len(self.names))
        for column in self._text.values():
            if blank.any():
                blank &= np.asarray(pc.equal(column, ""))
        return blank

    def is_numeric(self, name: str) -> bool:
        """Whether it is meant to hold numbers, so that any other cell in it is an error."""
        if name in self.as_text:
            return False
        if name not in self._numeric:
            self._numeric[name] = name not in self._text or _holds_numbers(self._text[name])
        return self._numeric[name]

    def numbers(self, name: str) -> np.ndarray:
        """NaN where a value is missing or infinite. Any other cell that is not a number is an error."""
        if name not in self._numbers:
            column = self._parse(name) if name in self._text else self.cells.columns[name]
            values = np.asarray(column, np.float64)
            self._numbers[name] = np.where(np.isfinite(values) & ~np.isin(values, self._missing), values, np.nan)
        return self._numbers[name]

    def categories(self, name: str, also_missing: Collection[str] = ()) -> tuple[np.ndarray, list[str]]:
        """Each row's index (NaN if missing) into the sorted distinct values. `also_missing` are `folded` words."""
        column = self.cells.columns[name].cast(pa.string()).fill_null("")
        keys = folded(column)
        distinct = pc.unique(keys).sort()
        levels = distinct.filter(pc.invert(pc.is_in(distinct, pa.array([*_ABSENT_LEVELS, *also_missing]))))
        spelled = column.take(pc.index_in(levels, keys)).to_pylist()
        return np.array(pc.index_in(keys, levels), np.float64), spelled

    def summary_row(self) -> tuple[str, int] | None:
        """The column and row of a word such as "Total" in one of the last rows, which marks it as no measurement."""
        for row in np.flatnonzero(~self.blank_rows)[-4:].tolist():
            for name, column in self._text.items():
                word = column[row].as_py()
                if (
                    normal(word.partition("(")[0]).rstrip(":") in _SUMMARIES
                    and pc.sum(pc.equal(column, word)).as_py() == 1
                ):
                    return name, row
        return None

    def conventions(self) -> Conventions:
        units = {unit for column in self.cells.units.values() for unit in column}
        return Conventions(self.cells.delimiter, self.mark, tuple(sorted(self.percent)), tuple(sorted(units)))

    @functools.cached_property
    def mark(self) -> str | None:
        """The file's decimal mark. None if nothing tells, and nothing depends on it."""
        if self._decimal:
            return spelling.MARKS[self._decimal]
        usual = self._usual
        same_kind = usual.delimiter in (None, self.cells.delimiter) or len(self.names) == 1
        # 1,234 could always be either. So could 1.234, where something hints at a European program.
        doubted = ".," if self.cells.delimiter == ";" or usual.decimal == "," else ","
        numeric = [name for name in self._text if self.is_numeric(name)]

        def columns(rows: int | None) -> list[Any]:
            return [(self._text[name].slice(0, rows), functools.partial(self.cells.place, name)) for name in numeric]

        for rows in (_SAMPLE, None):
            proven, ambiguous = spelling.decimal_evidence(columns(rows), doubted)
            if proven:
                return proven
        if ambiguous and not (same_kind and usual.decimal):
            raise spelling.ambiguous_mark(ambiguous, "target.decimal=point or comma (--decimal for uat predict)")
        self.borrowed_a_comma = bool(ambiguous) and usual.decimal == ","
        return usual.decimal if ambiguous else None

    def _parse(self, name: str) -> Any:
        text, mark = self._text[name], self.mark or "."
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
                "cell, or remove the line if it holds units or a note. target.text reads a column as categories, and "
                "target.drop leaves one out."
            )
        column = pc.if_else(missing, None, spelling.in_plain_digits(column, mark))
        if name not in self.percent or not self._usual.percent_as_fraction:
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
