"""A self-contained HTML page. Everything put into it is escaped, so users' text stays text."""

import base64
from collections.abc import Iterable, Sequence
from html import escape

from uat.records.answer import Statement

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white; max-width: 74rem;
       margin: 1rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; overflow-wrap: anywhere; }
h2 { font-size: 1.3rem; margin-top: 1.5rem; border-bottom: 1px solid #ccc; overflow-wrap: anywhere; }
h3 { font-size: 1.05rem; margin: 1.2rem 0 0.3rem; }
img { max-width: 100%; }
figure { margin: 1rem 0; }
figcaption { color: #555; font-size: 0.9rem; }
pre { background: #f4f4f4; padding: 0.8rem; white-space: pre-wrap; overflow-wrap: anywhere; font-size: 0.85rem; }
.scroll { overflow: auto; max-height: 32rem; margin: 0.3rem 0 1rem; }
table { border-collapse: collapse; font-size: 0.9rem; font-variant-numeric: tabular-nums; }
th, td { padding: 0.2rem 0.5rem; text-align: left; border-bottom: 1px solid #e4e4e4; }
td:last-child.long { min-width: 24rem; overflow-wrap: anywhere; }
th { position: sticky; top: 0; background: white; }
.answer { padding: 0.1rem 1rem; border-left: 4px solid #0072B2; background: #eef6fb; }
.answer p { margin: 0.5rem 0; }
ul.warning { padding: 0.6rem 1rem 0.6rem 2rem; border-left: 4px solid #E69F00; background: #fdf6e7; }
"""
_LONG = 60


def number(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 999.5 or abs(value) >= 1e7 else f"{value:,.0f}"
    return (
        f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else "" if value is None else str(value)
    )


def _cell(value: object) -> str:
    text = number(value)
    return f"<td{' class="long"' if len(text) > _LONG else ''}>{escape(text)}</td>"


class Page:
    def __init__(self, title: str) -> None:
        self._title, self._parts = escape(title), list[str]()
        self.heading(title, 1)

    def heading(self, text: str, level: int = 2) -> None:
        self._parts.append(f"<h{level}>{escape(text)}</h{level}>")

    def text(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def code(self, text: str) -> None:
        self._parts.append(f"<pre>{escape(text)}</pre>")

    def items(self, lines: Sequence[str], kind: str = "") -> None:
        if lines:
            self._parts.append(f'<ul class="{kind}">{"".join(f"<li>{escape(line)}</li>" for line in lines)}</ul>')

    def statements(self, statements: Sequence[Statement]) -> None:
        commands = (f"<pre>{escape(each.command)}</pre>" if each.command else "" for each in statements)
        items = (f"<li>{escape(each.words)}{command}</li>" for each, command in zip(statements, commands, strict=True))
        self._parts.append(f"<ul>{''.join(items)}</ul>")

    def answer(self, sentences: Sequence[str]) -> None:
        self._parts.append(f'<div class="answer">{"".join(f"<p>{escape(each)}</p>" for each in sentences)}</div>')

    def figure(self, png: bytes, caption: str) -> None:
        image = f'<img src="data:image/png;base64,{base64.b64encode(png).decode()}" alt="{escape(caption)}">'
        self._parts.append(f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        head = "".join(f"<th>{escape(name)}</th>" for name in header)
        body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
        self._parts.append(f'<div class="scroll"><table><tr>{head}</tr>{body}</table></div>')

    def html(self) -> bytes:
        head = (
            '<meta charset="utf-8"><meta name="generator" content="uat">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f'<link rel="icon" href="data:,"><title>{self._title}</title><style>{_STYLE}</style>'
        )
        body = "\n".join(self._parts)
        return f'<!doctype html>\n<html lang="en"><head>{head}</head>\n<body>\n{body}\n</body></html>\n'.encode()
