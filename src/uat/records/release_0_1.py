"""What the first release stored in another way than later ones do."""

import contextlib
from pathlib import Path

import yaml

from uat.data.dataset import Column, Conventions
from uat.records.record import Record

_RESULTS_HEADER = b"trial,status,target,model,activation,depth,width,params,optim,lr,seed,train_rmse,val_rmse,"
_PAGE_START = (
    b'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
    b'<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
)


def predates_the_manifest(root: Path, name: str) -> bool:
    """Whether the first release, which kept no manifest of its files, wrote this one."""
    path = root / name
    if name == "results.csv":
        with path.open("rb") as file:
            header = file.readline()
        return (
            header.startswith(_RESULTS_HEADER)
            and header.endswith((b",reason\n", b",seconds\n"))
            and any(root.glob("*/.hydra"))
        )
    if name == "study.yaml":
        return _is_a_sweeps_copy(path.read_bytes())
    if path.suffix == ".html":
        return _starts_with(path, _PAGE_START)
    listing = root / ".report-files"
    if listing.is_file() and name in listing.read_text(errors="replace").split():
        return True
    page = root / f"{path.parent.name}.html"  # `uat inspect` puts figures in a folder of the page's name
    return path.suffix == ".png" and page.is_file() and _starts_with(page, _PAGE_START)


def _starts_with(path: Path, start: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(start)) == start


def _is_a_sweeps_copy(content: bytes) -> bool:
    """It lists its trials, and has no comment or layout of a person's."""
    with contextlib.suppress(yaml.YAMLError):
        study = yaml.safe_load(content)
        return (
            isinstance(study, dict) and "trials" in study and yaml.safe_dump(study, sort_keys=False).encode() == content
        )
    return False


def table_reading(record: Record) -> tuple[tuple[Column, ...], Conventions]:
    """The inputs and conventions of a record that keeps no conventions. Its model took 12% as 12."""
    decimal = {"point": ".", "comma": ","}.get(record.settings.get("target.decimal", ""))
    inputs = tuple(
        Column(_as_utf_8(column.name), tuple(map(_as_utf_8, column.levels)), column.log) for column in record.inputs
    )
    return inputs, Conventions(decimal=decimal, percent_as_fraction=False)


def _as_utf_8(name: str) -> str:
    """It read some short UTF-8 files as Windows-1252."""
    try:
        return name.encode("windows-1252").decode()
    except UnicodeError:
        return name
