"""The cells of a small matrix that a person has typed or saved, with its numbers as a table's are read."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from uat.data.tables import spelling
from uat.errors import UatError


def _delimiter(lines: Sequence[str]) -> str:
    for delimiter in ";\t":
        if any(delimiter in line for line in lines) and not any(", " in line for line in lines):
            return delimiter
    spaced = any(re.search(r"[\d,.] +[-+\N{MINUS SIGN}.\d]", re.sub(r'"[^"]*"|, +', "", line)) for line in lines)
    return "," if any("," in line for line in lines) and not spaced else " "


def read_matrix(path: Path, lines: dict[int, str], decimal: str | None) -> dict[int, list[str]]:
    """Each line's cells, by its number. Numbers are in plain digits; other cells, such as 1/2, are as typed."""
    texts = [line.strip(" \t,;|[]") for line in lines.values()]
    delimiter = _delimiter(texts)
    rows = []
    for text in texts:
        text = re.sub(rf"\s*[{delimiter}]?\s*\|\s*[{delimiter}]?", delimiter, text)  # the bar before the last column
        text = " ".join(text.split()) if delimiter == " " else text
        rows.append([cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))])

    places = [f"{path}, line {number}" for number, row in zip(lines, rows, strict=True) for _ in row]
    typed = pa.array([cell for row in rows for cell in row], pa.string())
    for index in spelling.among(typed, spelling.NO_NUMBER).nonzero()[0][:1]:
        raise UatError(f"{places[index]}: {typed[index].as_py()!r} is not a number.")
    if decimal:
        mark = spelling.MARKS[decimal]
    else:
        proven, ambiguous = spelling.decimal_evidence([(typed, places.__getitem__)], ".," if delimiter == ";" else ",")
        if ambiguous and not proven:
            raise spelling.ambiguous_mark(ambiguous, "--decimal point or comma")
        mark = proven or "."
    cells = spelling.tidied(typed)
    is_number = spelling.matches(cells, spelling.grammar(mark))
    plain = zip(is_number, spelling.in_plain_digits(cells, mark).to_pylist(), cells.to_pylist(), strict=True)
    spelled = iter([digits if number else cell for number, digits, cell in plain])
    return {number: [next(spelled) for _ in row] for number, row in zip(lines, rows, strict=True)}
