"""The lines of a text file, split at one delimiter."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from uat.data.tables.spelling import NUMBER_LIKE, matches

_LINES_AT_A_TIME = 20_000
_is_number = re.compile(NUMBER_LIKE).fullmatch


def is_number(cell: str) -> bool:
    return bool(_is_number(cell))


def _in_blocks(work: Callable[[slice], Any], length: int) -> list[Any]:
    """Blocks stay in the cache, and threads can share them since Arrow and NumPy release the GIL."""
    blocks = [slice(start, start + _LINES_AT_A_TIME) for start in range(0, max(length, 1), _LINES_AT_A_TIME)]
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        return list(threads.map(work, blocks))


def _count(text: Any, character: str) -> np.ndarray:
    return np.concatenate(_in_blocks(lambda block: pc.count_substring(text[block], character), len(text)))


class Lines:
    """Arrays have an entry for each line. A quoted cell that holds line breaks makes one line of several.

    Arrow looks at all the lines, and Python only at the few that are asked for.
    """

    def __init__(self, text: Any, delimiter: str, number: np.ndarray | None = None) -> None:
        """`text` is an Arrow array of the file's lines, or of those with these numbers.

        The delimiter " " stands for any run of blanks.
        """
        self.delimiter, self._edge = delimiter, f"[{delimiter}]"
        if delimiter == " ":
            text = pc.replace_substring_regex(pc.utf8_trim_whitespace(text), r"[ \t]{2,}|\t", " ")
        self._text = text
        self.number = np.arange(1, len(text) + 1) if number is None else number
        """Where it starts in the file."""
        self.stray_quote = np.zeros(len(text), bool)
        """Whether it opens a quote that is no cell's."""
        self.width = _count(text, delimiter) + 1
        """Its number of cells."""
        if len(quoted := np.flatnonzero(matches(text, '"'))):
            self._read_quotes(quoted)
        self.blank = matches(self._text, rf'^([\s{delimiter}]|"")*$')
        self.comment = matches(self._text, r"^\s*#($|[\s#])")
        self.has_number = matches(self._text, rf'(^|{self._edge})[\s"]*{NUMBER_LIKE}[\s"]*($|{self._edge})')

    def __len__(self) -> int:
        return len(self._text)

    def text(self, line: int) -> str:
        return self._text[int(line)].as_py()

    def matches(self, pattern: str) -> np.ndarray:
        return matches(self._text, pattern)

    def copies_of(self, line: int) -> np.ndarray:
        return np.flatnonzero(np.asarray(pc.equal(self._text, self._text[int(line)])))

    def cells(self, line: int) -> list[str]:
        quoting: Any = csv.QUOTE_NONE if self.stray_quote[line] else csv.QUOTE_MINIMAL
        cells = next(csv.reader([self.text(line)], delimiter=self.delimiter, quoting=quoting), [])
        return [cell.strip() for cell in cells] or [""]

    def columns(self, rows: np.ndarray, width: int) -> list[Any]:
        """Arrow arrays of the trimmed cells of these lines, which all have that width."""
        keys = [str(index) for index in range(width)]
        longest = pc.max(pc.binary_length(self._text)).as_py()
        options = (
            pyarrow.csv.ReadOptions(column_names=keys, block_size=max(2**24, 2 * longest), use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
        line_end, newline = pa.array([""], self._text.type), pa.scalar("\n", self._text.type)

        def split(block: slice) -> list[Any]:
            some = pa.concat_arrays([self._text.take(rows[block]), line_end])
            # Arrow owns this buffer. Its threads would abort the process if they freed one of Python's during exit.
            content = pc.binary_join(pa.LargeListArray.from_arrays([0, len(some)], some), newline)[0].as_buffer()
            table = pyarrow.csv.read_csv(pa.BufferReader(content), *options)
            return [pc.utf8_trim_whitespace(column).chunks for column in table.columns]

        by_column = zip(*_in_blocks(split, len(rows)), strict=True)
        return [pa.chunked_array(itertools.chain.from_iterable(chunks), pa.string()) for chunks in by_column]

    def _read_quotes(self, quoted: np.ndarray) -> None:
        """Join the lines of each quoted cell, and count no delimiter inside one. `quoted` lines have a quote mark."""
        after_blanks = f'(^|{self._edge}) +"'
        if self.delimiter != " " and matches(self._text.take(quoted), after_blanks).any():
            self._text = pc.replace_substring_regex(self._text, after_blanks, r'\1"')

        bare = self._without_quoted_cells(self._text.take(quoted))
        self.width[quoted] = _count(bare, self.delimiter) + 1
        opens = matches(bare, f'(^|{self._edge}|\\x00)"') & ~matches(bare, r"^\s*# ")
        joined: dict[int, str] = {}
        kept = np.ones(len(self), bool)
        for line in quoted[opens].tolist():
            if kept[line]:
                parts = self._lines_of_record(line)
                self.stray_quote[line] = not parts
                if parts:
                    joined[line] = "\n".join(parts)
                    kept[line + 1 : line + len(parts)] = False
        if not joined:
            return

        records = pa.array(joined.values(), self._text.type)
        replaced = np.isin(np.arange(len(self)), list(joined))
        self.width[replaced] = _count(self._without_quoted_cells(records), self.delimiter) + 1
        self._text = pc.replace_with_mask(self._text, replaced, records).filter(kept)
        self.number, self.stray_quote, self.width = self.number[kept], self.stray_quote[kept], self.width[kept]

    def _without_quoted_cells(self, text: Any) -> Any:
        """Each becomes one NUL character."""
        return pc.replace_substring_regex(text, f'(^|{self._edge})"(?:[^"]|"")*"', "\\1\0")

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
