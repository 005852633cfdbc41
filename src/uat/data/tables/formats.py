"""Opening a table's file, whatever its format."""

import csv
import gzip
import io
import zipfile
import zlib
from pathlib import Path
from typing import IO

import pyarrow as pa

from uat.data.tables.cells import Cells, Wanted
from uat.data.tables.typed import array_cells, parquet_cells
from uat.data.tables.written import spreadsheet_cells, text_cells
from uat.data.text import decode
from uat.errors import UatError

TEXT = (".csv", ".tsv", ".txt", ".dat")
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
FORMATS = (
    "uat reads delimited text (.csv, .tsv, .txt, .dat), Excel (.xlsx, .xls), OpenDocument (.ods), Parquet (.parquet) "
    "and NumPy (.npz), and each of them gzipped (.gz)."
)
MAX_UNZIPPED_BYTES = 4 * 10**9


def read_cells(path: Path, wanted: Wanted) -> Cells:
    if not path.is_file():
        raise UatError(f"{path} is {'a folder, not a file' if path.is_dir() else 'not there'}.")
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if wanted.sheet and ending not in SPREADSHEETS:
        raise UatError(f"A sheet is named, but {path} is not a spreadsheet.")
    if (wanted.header is not None or wanted.rows) and ending in (*PARQUET, ".npz"):
        raise UatError(f"target.header and target.rows name lines, but {path} is no text file or spreadsheet.")
    try:
        with _unzipped(path) as file:
            if ending in PARQUET:
                cells = parquet_cells(path, file)
            elif ending == ".npz":
                cells = array_cells(path, file, wanted)
            elif ending in SPREADSHEETS:
                cells = spreadsheet_cells(path, file, wanted)
            elif ending in (*TEXT, ""):
                cells = text_cells(path, _text(path, file), wanted)
            else:
                cells = _if_delimited(path, _text(path, file), wanted, ending)
    except (pa.ArrowException, csv.Error, gzip.BadGzipFile, zlib.error, EOFError, zipfile.BadZipFile) as error:
        raise UatError(f"{path} cannot be read as a table: {error}") from None
    if not cells.columns:
        raise UatError(f"{path} has no rows.")
    return cells


def _unzipped(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ".gz":
        return path.open("rb")
    content = io.BytesIO()
    with gzip.open(path) as file:
        while content.write(file.read(2**24)):
            if content.tell() > MAX_UNZIPPED_BYTES:
                raise UatError(f"{path} unzips to over {MAX_UNZIPPED_BYTES / 1e9:g} GB, the limit. Save it as Parquet.")
    content.seek(0)
    return content


def _text(path: Path, file: IO[bytes]) -> str:
    text = decode(file.read()).rstrip("\x1a")  # DOS ends a file with that character
    if "\0" in text:
        raise UatError(f"{path} is not text in UTF-8, Windows-1252 or UTF-16 with a byte-order mark. {FORMATS}")
    return text


def _if_delimited(path: Path, text: str, wanted: Wanted, ending: str) -> Cells:
    """A file with an unknown ending is read if it is delimited text with the wanted columns."""
    try:
        cells = text_cells(path, text, wanted)
    except UatError as error:
        problem = str(error)
    else:
        if not wanted.names or wanted.is_among(cells.columns):
            return cells
        problem = f"{path} has only the columns {', '.join(map(repr, list(cells.columns)[:60]))}."
    raise UatError(f"The {ending} format is not read. As delimited text, {problem} {FORMATS}")
