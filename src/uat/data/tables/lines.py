"""The lines of a text file, split at one delimiter."""

import csv
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from uat.data.tables.spelling import NUMBER_LIKE, matches

_LINES_AT_A_TIME = 100_000
_is_number = re.compile(NUMBER_LIKE).fullmatch


def is_number(cell: str) -> bool:
    return bool(_is_number(cell))


class Lines:
    """Arrays have an entry for each line. A quoted cell that holds line breaks makes one line of several.

    Arrow looks at all the lines, and Python only at the few that are asked for.
    """

    def __init__(self, text: Any, delimiter: str) -> None:
        """`text` is an Arrow array of the file's lines. The delimiter " " stands for any run of blanks."""
        self.delimiter, self._edge = delimiter, f"[{delimiter}]"
        if delimiter == " ":
            text = pc.replace_substring_regex(pc.utf8_trim_whitespace(text), r"[ \t]{2,}|\t", " ")
        self._text = text
        self.number = np.arange(1, len(text) + 1)
        """Where it starts in the file."""
        self.stray_quote = np.zeros(len(text), bool)
        """Whether it opens a quote that is no cell's."""
        if pc.any(pc.match_substring(text, '"')).as_py():
            text = self._read_quotes()
        self.width = np.asarray(pc.count_substring(text, delimiter)) + 1
        self.blank = matches(self._text, rf'^([\s{delimiter}]|"")*$')
        self.comment = matches(self._text, r"^\s*#($|[\s#])")
        self.has_number = matches(self._text, rf'(^|{self._edge})[\s"]*{NUMBER_LIKE}[\s"]*($|{self._edge})')

    def __len__(self) -> int:
        return len(self._text)

    def text(self, line: int) -> str:
        return self._text[int(line)].as_py()

    def cells(self, line: int) -> list[str]:
        quoting: Any = csv.QUOTE_NONE if self.stray_quote[line] else csv.QUOTE_MINIMAL
        cells = next(csv.reader([self.text(line)], delimiter=self.delimiter, quoting=quoting), [])
        return [cell.strip() for cell in cells] or [""]

    def columns(self, rows: np.ndarray, width: int) -> list[Any]:
        """Arrow arrays of the trimmed cells of these lines, which all have that width."""
        keys = [str(index) for index in range(width)]
        longest = pc.max(pc.binary_length(self._text)).as_py()
        options = (
            pyarrow.csv.ReadOptions(column_names=keys, block_size=max(2**22, 2 * longest)),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
        line_end, newline = pa.array([""], self._text.type), pa.scalar("\n", self._text.type)
        chunks: list[list[Any]] = [[] for _ in keys]
        for start in range(0, len(rows), _LINES_AT_A_TIME):
            some = pa.concat_arrays([self._text.take(rows[start : start + _LINES_AT_A_TIME]), line_end])
            # Arrow owns this buffer. Its threads would abort the process if they freed one of Python's during exit.
            content = pc.binary_join(pa.LargeListArray.from_arrays([0, len(some)], some), newline)[0].as_buffer()
            table = pyarrow.csv.read_csv(pa.BufferReader(content), *options)
            for so_far, column in zip(chunks, table.columns, strict=True):
                so_far += pc.utf8_trim_whitespace(column).chunks
        return [pa.chunked_array(column, pa.string()) for column in chunks]

    def _read_quotes(self) -> Any:
        """Join the lines of each quoted cell. Returns the lines with every quoted cell as one character."""
        if self.delimiter != " ":
            self._text = pc.replace_substring_regex(self._text, f'(^|{self._edge}) +"', r'\1"')
        closed = f'(^|{self._edge})"(?:[^"]|"")*"'
        bare = pc.replace_substring_regex(self._text, closed, "\\1\0")
        opens = matches(bare, f'(^|{self._edge}|\\x00)"') & ~matches(bare, r"^\s*# ")
        joined: dict[int, str] = {}
        kept = np.ones(len(bare), bool)
        for line in np.flatnonzero(opens).tolist():
            if kept[line]:
                parts = self._lines_of_record(line)
                self.stray_quote[line] = not parts
                if parts:
                    joined[line] = "\n".join(parts)
                    kept[line + 1 : line + len(parts)] = False
        if not joined:
            return bare
        replaced = np.isin(np.arange(len(bare)), list(joined))
        text = pc.replace_with_mask(self._text, replaced, pa.array(joined.values(), self._text.type))
        self._text, self.number, self.stray_quote = text.filter(kept), self.number[kept], self.stray_quote[kept]
        return pc.replace_substring_regex(self._text, closed, "\\1\0")

    def _lines_of_record(self, first: int) -> list[str]:
        """The lines up to the end of a quote. None if it never ends properly, or if it would swallow a row."""
        parts: list[str] = []

        def following() -> Iterator[str]:
            for line in range(first, len(self)):
                parts.append(self.text(line))
                yield f"{parts[-1]}\n"

        try:
            record = next(csv.reader(following(), delimiter=self.delimiter, strict=True))
        except csv.Error:
            return []

        def is_a_row(part: str) -> bool:
            cells = part.split(self.delimiter)
            if len(cells) < len(record):
                return False
            pairs = zip(record, cells, strict=False)
            return all(is_number(cell.strip(' "')) for whole, cell in pairs if is_number(whole.strip(" ")))

        return [] if sum(map(is_a_row, parts)) > 1 else parts
