"""How people and programs write numbers and missing values. Patterns are for both Arrow and `re`."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uat.errors import UatError

ABSENT = ("", "?", "nan", "null", "<na>", "#n/a", "missing")
"""Missing in any column."""
NO_NUMBER = (
    *ABSENT,
    *("na", "n/a", "n.a."),
    *("none", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}", "#div/0!", "#value!", "#num!", "#ref!"),
    *("inf", "-inf", "+inf", "infinity", "-infinity"),
)
"""Missing in a column of numbers."""
MARKS = {"point": ".", "comma": ","}
SIGNS = "%$€£"
"""A whole column may carry one of these."""

_MINUS = "\N{MINUS SIGN}"
_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_EXPONENT = rf"([eEdD][-+{_MINUS}]?\d+)?"  # Fortran writes D
NUMBER_LIKE = rf"[-+{_MINUS}(<>~$€£ ]*[.,]?\d[\d.,{_SPACES}]*{_EXPONENT}[{SIGNS}) ]*"
"""What is meant as a number, whether or not it can be read as one."""


def grammar(mark: str) -> str:
    """Numbers with this decimal mark. The other mark, or a space, may group thousands."""
    separator = f"[{',' if mark == '.' else '.'}{_SPACES}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({separator}\d{{3}})+)"
    return rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+){_EXPONENT}$"


def matches(cells: Any, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, pattern))


def among(cells: Any, words: tuple[str, ...]) -> np.ndarray:
    return np.asarray(pc.is_in(pc.utf8_lower(cells), pa.array(words)))


def tidied(cells: Any) -> Any:
    return pc.replace_substring(cells, _MINUS, "-")


def in_plain_digits(cells: Any, mark: str) -> Any:
    """Cells that match `grammar(mark)`, as Python would write them."""
    cells = pc.replace_substring_regex(cells, "[dDE]", "e")
    cells = pc.replace_substring_regex(cells, rf"[^-+\de{mark}]|^\+", "")
    return pc.replace_substring(cells, ",", ".")


def decimal_evidence(
    columns: Iterable[tuple[Any, Callable[[int], str]]], doubted: str
) -> tuple[str | None, str | None]:
    """The decimal mark that some cell proves, and a cell such as `1,234` that has a `doubted` mark but proves none.

    Each column comes with a function that names a row's place.
    """
    examples: dict[str, str] = {}
    for text, place in columns:
        cells = pc.utf8_trim(tidied(text), f"{SIGNS} ")
        point, comma = matches(cells, grammar(".")), matches(cells, grammar(","))
        kinds = {".": point & ~comma, ",": comma & ~point, "either": point & comma & matches(cells, f"[{doubted}]")}
        for kind, found in kinds.items():
            if kind not in examples and found.any():
                row = int(np.argmax(found))
                examples[kind] = f"{text[row].as_py()!r} ({place(row)})"
    if "." in examples and "," in examples:
        raise UatError(f"The table mixes decimal points and commas: {examples['.']} and {examples[',']}.")
    return next((mark for mark in ".," if mark in examples), None), examples.get("either")


def ambiguous_mark(cell: str, option: str) -> UatError:
    return UatError(
        f"{cell} may have a decimal mark or a thousands separator. Say which is the decimal mark: {option}."
    )
