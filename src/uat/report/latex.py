"""A table as LaTeX, with the rules of the booktabs package."""

import re
from collections.abc import Sequence
from typing import Any

from uat.report.page import number

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
)
_WITH_AN_EXPONENT = re.compile(r"(-?[\d.]+)e([-+]\d+)")


def _cell(value: Any) -> str:
    text = number(value)
    if match := _WITH_AN_EXPONENT.fullmatch(text):
        return rf"${match[1]} \times 10^{{{int(match[2])}}}$"
    if isinstance(value, float | int):
        return f"${text}$" if value < 0 else text
    return ("{}" if text.startswith(("[", "*")) else "") + text.translate(_ESCAPES)  # or the row's end would take it


def to_latex(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> bytes:
    numeric = (any(isinstance(row[index], float | int) for row in rows) for index in range(len(header)))
    head, *body = (" & ".join(map(_cell, row)) + r" \\" for row in (header, *rows))
    begin = rf"\begin{{tabular}}{{{''.join('r' if each else 'l' for each in numeric)}}}"
    return "\n".join([begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]).encode()
