"""What all figures share."""

import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
"""Okabe and Ito's palette, which stays distinct under colour blindness."""


def literal(text: str) -> str:
    """Users' text, safe from Matplotlib's mathematics."""
    return text.replace("$", r"\$")


def render(figure: "Figure", kind: str = "png") -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=130)
    return content.getvalue()
