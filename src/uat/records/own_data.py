"""A stored trial's own data: how they were read, and opening them again."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
import numpy as np

from uat.data import logs
from uat.data.catalogue import open_target
from uat.data.dataset import Reading, Request, Source, value_names
from uat.data.sample import Sample
from uat.data.tables.seen_rows import excluding_seen
from uat.data.tables.source import BY_VALUES
from uat.errors import UatError
from uat.losses import find_loss
from uat.records import release_0_1
from uat.records.record import FINGERPRINT, Record
from uat.settings import TargetSettings

type Arrays = Mapping[str, np.ndarray]


def _is_known_by_its_file(record: Record) -> bool:
    """Whether it is on a table, and from before release 0.3."""
    return "data.split" in record.settings and not record.settings.get(FINGERPRINT, "").startswith(BY_VALUES)


def reading_of(record: Record) -> Reading:
    inputs, conventions = (
        (record.inputs, record.conventions) if record.conventions else release_0_1.table_reading(record)
    )
    if _is_known_by_its_file(record):
        conventions = msgspec.structs.replace(conventions, loose_text=True)
    ends = logs.from_logs(np.array(record.extent), inputs).T.tolist()
    range_of = dict(zip(value_names(inputs), map(tuple, ends), strict=True))
    ranges = tuple((column.name, range_of[column.name]) for column in inputs if not column.levels)
    return Reading(inputs, record.outputs, conventions, ranges)


def is_own_data(source: Source, record: Record, arrays: Arrays) -> bool:
    """Where the record has no hash of a table's values, its split must have the same sizes, range and moments."""
    if not _is_known_by_its_file(record):
        return source.fingerprint == record.settings.get(FINGERPRINT, "")
    settings = record.typed_settings()
    sample = Sample.draw(source, settings.data, find_loss(settings.train.loss))
    sizes = tuple(map(len, (sample.dataset.train, sample.dataset.val, sample.dataset.test)))
    if sizes != record.rows or sample.extent.tolist() != record.extent:
        return False
    if settings.model.start or not arrays:  # it has another trial's scaling, or none
        return True
    moments = {"scaling.shift": sample.scaling.shift, "scaling.scale": sample.scaling.scale}
    return all(np.allclose(arrays[name], found, rtol=1e-9, atol=0) for name, found in moments.items())


def _places(target: TargetSettings, record: Record, folder: Path) -> Iterator[TargetSettings]:
    """A relative path may start where the command was typed, here, or in a folder that was moved with the trial."""
    if not target.path:
        yield target
        return
    for start in dict.fromkeys([Path(record.typed_in).absolute(), Path.cwd(), *folder.resolve().parents]):
        path, test_path = (each and str(start / Path(each).expanduser()) for each in (target.path, target.test_path))
        yield dataclasses.replace(target, path=path, test_path=test_path)


def open_own_data(folder: Path, record: Record, arrays: Arrays) -> Source:
    """Its target, which splits as it did. This runs any code that the target names."""
    settings, problems = record.typed_settings(), []
    for target in _places(settings.target, record, folder):
        if target.path and not Path(target.path).is_file():
            continue
        try:
            source = open_target(Request.of(dataclasses.replace(settings, target=target), reading_of(record)))
            if is_own_data(source, record, arrays):
                return excluding_seen(source, arrays, settings.data) if settings.model.start else source
            problems.append("The target gives other data now than it did for the fit")
        except (UatError, OSError) as error:
            problems.append(f"The target cannot be read as it was ({str(error).rstrip('.')})")
    raise UatError(problems[0] if problems else "The target's file is not to be found from here")
