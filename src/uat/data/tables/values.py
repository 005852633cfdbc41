"""Reading cells as numbers or as categories, with no silent guess."""

import contextlib
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uat.data.tables.cells import Cells, normal
from uat.errors import UatError, nearest

_ABSENT = ("", "?", "na", "n/a", "n.a.", "nan", "null", "<na>", "#n/a", "missing")
_NOT_A_NUMBER = (*_ABSENT, "none", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}", "#div/0!", "#value!", "#num!")
_INFINITE = ("inf", "-inf", "+inf", "infinity", "-infinity")
_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average", "median", "std", "stdev", "std dev")
_SAMPLE = 1000


def _grammar(mark: str) -> str:
    """Numbers with this decimal mark. The other mark, or a space, may group thousands."""
    group = f"[{',' if mark == '.' else '.'}{_SPACES}]"
    return rf"^[-+]?((\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"


def _matches(column: Any, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(column, pattern))


def _among(column: Any, words: tuple[str, ...]) -> np.ndarray:
    return np.asarray(pc.is_in(pc.utf8_lower(column), pa.array(words)))


def _tidied(column: Any) -> Any:
    """Without the quotes that a space after the delimiter leaves, and with ASCII minus signs."""
    return pc.replace_substring(pc.utf8_trim(column, '"'), "\N{MINUS SIGN}", "-")


def folded(column: Any) -> Any:
    """Categories match whatever their Unicode form, final full stop or case. Short codes keep theirs: Co is not CO."""
    plain = pc.utf8_rtrim(pc.utf8_normalize(column, "NFKC"), ".")
    lower = pc.utf8_lower(plain)
    return pc.if_else(pc.and_(pc.less(pc.utf8_length(plain), 3), pc.not_equal(lower, "no")), plain, lower)


class Values:
    """A file's columns. `decimal` is `point`, `comma` or None, to tell from the file.

    `missing` are numbers that stand for no value. With None, one that looks like such a code is an error.
    """

    def __init__(self, cells: Cells, decimal: str | None = None, missing: Sequence[float] | None = ()) -> None:
        self.cells, self.names, self._decimal = cells, list(cells.columns), decimal
        self._missing = missing
        self._text = {name: column for name, column in cells.columns.items() if pa.types.is_string(column.type)}

    def find(self, name: str) -> str:
        """The column's name as the file spells it."""
        found = [name] if name in self.names else [each for each in self.names if normal(each) == normal(name)]
        if len(found) != 1:
            hint = nearest(name, self.names).partition("Choose")[0]
            more = f" and {len(self.names) - 60} more" if len(self.names) > 60 else ""
            listed = ", ".join(map(repr, self.names[:60]))
            raise UatError(f"{self.cells.path} has no column {name!r}. {hint}Its columns are {listed}{more}.")
        return found[0]

    @cached_property
    def blank_rows(self) -> np.ndarray:
        blank = np.full(len(self.cells.columns[self.names[0]]), len(self._text) == len(self.names))
        for column in self._text.values():
            if blank.any():
                blank &= np.asarray(pc.equal(column, ""))
        return blank

    def is_numeric(self, name: str) -> bool:
        """Whether most of its cells start like a number. Dates and times do not count."""
        if name not in self._text:
            return True
        column = self._text[name]
        sample = _tidied(column.filter(pc.not_equal(column, "")).slice(0, _SAMPLE))
        given = ~_among(sample, _NOT_A_NUMBER + _INFINITE)
        numeric = _matches(sample, rf"^[-+(<>~$€£ ]*[.,]?\d[\d.,{_SPACES}]*([eEdD][-+]?\d+)?[^\d]{{0,8}}$")
        dates = _matches(sample, r"^\d+\.\d+\.\d{4}$|^\d{1,4}\.\d{1,2}\.\d{1,2}$")
        return 2 * np.sum(numeric & ~dates) >= np.sum(given)

    def numbers(self, name: str) -> np.ndarray:
        """NaN where a value is missing or infinite. Any other cell that is not a number is an error."""
        column = self.cells.columns[name]
        if name in self._text:
            column = self._parse(name, column)
        values = np.asarray(column, np.float64)
        values = np.where(np.isfinite(values) & ~np.isin(values, self._missing or ()), values, np.nan)
        if self._missing is None:
            self._refuse_codes(name, values)
        return values

    def _refuse_codes(self, name: str, values: np.ndarray) -> None:
        for code in (np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)):
            if re.fullmatch(r"-?9{2,}(\.9+)?", f"{code:.12g}"):
                others = values[(values != code) & ~np.isnan(values)]
                if len(others) > 4 and np.abs(others - code).min() > 5 * np.ptp(others) > 0:
                    place = self.cells.place(name, int(np.argmax(values == code)))
                    raise UatError(
                        f"{place}: {code:g} looks like a code for a missing value. "
                        f"Set target.missing=[{code:g}] to drop those rows, or target.missing=[] to use them."
                    )

    def categories(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Each row's index (NaN if missing) into the sorted distinct values."""
        column = pc.utf8_trim(self.cells.columns[name].cast(pa.string()).fill_null(""), '"')
        lower = folded(column)
        levels = sorted(set(pc.unique(lower).to_pylist()) - {word.rstrip(".") for word in (*_ABSENT, "NA")})
        codes = pc.index_in(lower, pa.array(levels, pa.string()))
        spelled = column.take(pc.index_in(pa.array(levels, pa.string()), lower)).to_pylist()
        return np.array(codes, np.float64), spelled

    def last_row_label(self) -> str | None:
        """A word such as "Total" in one of the last rows, which marks it as no measurement."""
        for row in np.flatnonzero(~self.blank_rows)[-4:].tolist():
            for column in self._text.values():
                word = column[row].as_py()
                if normal(word).rstrip(":") in _SUMMARIES and pc.sum(pc.equal(column, word)).as_py() == 1:
                    return word
        return None

    def _parse(self, name: str, text: Any) -> Any:
        if self._mark == ".":
            with contextlib.suppress(pa.ArrowInvalid):  # clean numbers need none of what follows
                return pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64())
        column = _tidied(text)
        missing = _among(column, _NOT_A_NUMBER + _INFINITE)
        for symbol in "%$€£":
            if np.all(missing | np.asarray(pc.match_substring(column, symbol))):
                column = pc.utf8_trim_whitespace(pc.replace_substring(column, symbol, ""))
        for row in np.flatnonzero(~missing & ~_matches(column, _grammar(self._mark)))[:1].tolist():
            advice = "Correct it, or empty the cell." if row else "If that line holds units, remove it."
            kind = " with a decimal comma" * (self._mark == ",")
            raise UatError(f"{self.cells.place(name, row)}: {text[row].as_py()!r} is not a number{kind}. {advice}")
        column = pc.replace_substring_regex(column, rf"[^-+\deE{self._mark}]|^\+", "")
        return pc.if_else(missing, None, pc.replace_substring(column, ",", ".")).cast(pa.float64())

    @cached_property
    def _mark(self) -> str:
        """The file's decimal mark, from cells that only one of the two can explain."""
        if self._decimal:
            return "." if self._decimal == "point" else ","
        numeric = {name: column for name, column in self._text.items() if self.is_numeric(name)}
        for rows in (_SAMPLE, None):
            proof: dict[str, str] = {}
            for name, whole in numeric.items():
                column = pc.utf8_trim(_tidied(whole.slice(0, rows)), "%$€£ ")
                point, comma = _matches(column, _grammar(".")), _matches(column, _grammar(","))
                kinds = {".": point & ~comma, ",": comma & ~point}
                # 1,234 could be either. So could 1.234, where semicolons hint at a European program.
                kinds["?"] = point & comma & _matches(column, "[.,]" if self.cells.delimiter == ";" else ",")
                for kind, found in kinds.items():
                    for row in np.flatnonzero(found)[:1].tolist():
                        proof.setdefault(kind, f"{whole[row].as_py()!r} ({self.cells.place(name, row)})")
            if "." in proof and "," in proof:
                raise UatError(f"The table mixes decimal points and commas: {proof['.']} and {proof[',']}.")
            if "." in proof or "," in proof:
                return "." if "." in proof else ","
        if "?" in proof:
            raise UatError(
                f"{proof['?']} may have a decimal mark or a thousands separator. "
                "Say which is the decimal mark: target.decimal=point or comma (--decimal for uat predict)."
            )
        return "."
