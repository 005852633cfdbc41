"""A study's file. A sweep's folder keeps a copy, from which its report is rebuilt. See `docs/studies.md`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import yaml

from uat.errors import UatError
from uat.records.outputs import OutputFolder

STUDY = "study.yaml"

type Where = dict[str, Any]
"""Columns of results.csv or keys of the configuration, each with a value or a list of values."""


class Finding(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    say: str
    of: str = "test_rmse"
    where: Where = {}
    per: list[str] = []
    ratio: tuple[Where, Where] | None = None
    over: str | None = None
    slope: str | None = None
    expect: Literal["above", "below", "same"] | None = None


class Mark(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A figure from elsewhere, drawn in the panels that have a matching trial."""

    say: str
    x: float
    y: float
    where: Where = {}


class Plot(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    say: str
    x: str = "params"
    y: str = "test_rmse"
    beside: str | None = None
    log_y: bool = True
    where: Where = {}
    lines: list[str] | dict[str, Where] = []
    """The keys that tell lines apart, or each line's name and its trials."""
    panels: list[str] = []
    marks: list[Mark] = []
    heat: Annotated[list[str], msgspec.Meta(max_length=2)] = []
    """The keys across and up a heat map of `y`, which then takes the place of lines."""

    @property
    def is_log(self) -> bool:
        return self.log_y and "accuracy" not in self.y


class Study(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    claim: str
    grids: list[str]
    shared: str = ""
    sizes: dict[str, str] = {}
    findings: list[Finding] = []
    figures: list[Plot] = []
    name: str = ""
    trials: list[str] = []
    """In a sweep's copy, the trials of the study's latest run. The folder may hold others."""


def write_study(folder: Path, study: Study, trials: list[str]) -> None:
    fields = msgspec.json.decode(msgspec.json.encode(msgspec.structs.replace(study, trials=trials)))
    OutputFolder(folder).write({STUDY: yaml.safe_dump(fields, sort_keys=False).encode()})


def study_in(folder: Path) -> Study | None:
    """The sweep's copy of its study. A file of that name that is the user's own is none."""
    path, outputs = folder / STUDY, OutputFolder(folder)
    if not (path.is_file() and (STUDY in outputs.names() or outputs.is_ours(STUDY))):
        return None
    try:
        return msgspec.convert(yaml.safe_load(path.read_bytes()), Study)
    except (msgspec.ValidationError, yaml.YAMLError) as error:
        raise UatError(f"{path} is not a valid study: {error}") from None
