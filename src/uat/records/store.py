"""Reading and writing a trial's folder. The record is written last, and marks the trial as finished."""

import functools
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import msgspec
import numpy as np
import psutil
import safetensors.numpy
import yaml

from uat.errors import UatError
from uat.process import write_atomically
from uat.records.record import FORMAT, Record, hash_of

RECORD = "record.json"
WEIGHTS = "weights.safetensors"


class DamagedError(UatError):
    """A result that cannot be read, and that a sweep trains again."""


def sweep_drafts(folder: Path) -> None:
    """Remove the half-written files of processes that were killed."""
    for draft in folder.rglob(".*.tmp"):
        if not psutil.pid_exists(int(owner) if (owner := draft.stem.rpartition(".")[2]).isdigit() else 0):
            draft.unlink(missing_ok=True)


class _Dumper(yaml.SafeDumper):
    """Quotes text such as 1e-3, which OmegaConf reads as a number though YAML 1.1 does not."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        numeric = text.lstrip("+-.")[:1].isdigit()
        return self.represent_scalar("tag:yaml.org,2002:str", text, "'" if numeric else None)


_Dumper.add_representer(str, _Dumper.represent_text)


@functools.lru_cache(maxsize=4096)
def _yaml(as_json: bytes) -> str:
    return yaml.dump(msgspec.json.decode(as_json), Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def write_config(folder: Path, config: Mapping[str, Any], overrides: Sequence[str]) -> None:
    """Write the files that Hydra leaves for a job. Trials share most entries, so each is dumped only once."""
    hidden = folder / ".hydra"
    hidden.mkdir(parents=True, exist_ok=True)
    documents: dict[str, list[Any]] = {
        "config.yaml": [{key: value} for key, value in config.items()],
        "overrides.yaml": [[override] for override in overrides] or [[]],
    }
    for name, entries in documents.items():
        write_atomically(hidden / name, "".join(_yaml(msgspec.json.encode(entry)) for entry in entries).encode())


def write_result(folder: Path, record: Record, weights: dict[str, np.ndarray] | None = None) -> None:
    if weights is not None:
        content = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in weights.items()})
        write_atomically(folder / WEIGHTS, content)
        record = msgspec.structs.replace(record, weights_crc32c=google_crc32c.value(content))
    write_atomically(folder / RECORD, msgspec.json.format(msgspec.json.encode(record), indent=1))


class _Versioned(msgspec.Struct):
    format: int


def trial_folder(path: str | os.PathLike[str]) -> Path:
    """The path itself, or if it is the folder of a run of one trial, that trial's."""
    folder = Path(path)
    inside = [] if (folder / RECORD).exists() else list(itertools.islice(folder.glob(f"*/{RECORD}"), 2))
    return inside[0].parent if len(inside) == 1 else folder


def read_record(folder: Path) -> Record:
    path = folder / RECORD
    if not path.is_file():
        inside = next(folder.glob(f"*/{RECORD}"), None)
        hint = f" It holds trials, such as {inside.parent}; see its results.csv." if inside else ""
        raise UatError(f"{folder} is not the folder of a finished trial: it has no {RECORD}.{hint}")
    content = path.read_bytes()
    try:
        if (version := msgspec.json.decode(content, type=_Versioned).format) > FORMAT:
            raise UatError(f"{path} is in result format {version}; this uat reads up to {FORMAT}. Upgrade uat-lab.")
        record = msgspec.json.decode(content, type=Record)
        if not {"target.name", "model.name", "seed", "dtype"} <= record.settings.keys():
            raise msgspec.ValidationError("its settings are incomplete")
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedError(f"{path} is damaged: {error}.") from None
    return msgspec.structs.replace(record, trial=folder.resolve().name if folder.name in ("", "..") else folder.name)


def read_model_record(folder: Path) -> Record:
    record = read_record(folder)
    if record.status != "ok":
        raise UatError(f"{folder} holds no model: its status is {record.status}. {record.reason}")
    return record


def read_weights(folder: Path, record: Record) -> dict[str, np.ndarray]:
    path = folder / WEIGHTS
    content = path.read_bytes() if path.is_file() else b""
    if google_crc32c.value(content) != record.weights_crc32c:
        raise DamagedError(f"{path} is missing or damaged: it does not have the checksum in the trial's record.")
    return safetensors.numpy.load(content)


def without_scaling(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Of what a trial saves, the model's own parameters and buffers."""
    return {name: array for name, array in arrays.items() if not name.startswith("scaling.")}


def read_records(folder: Path) -> tuple[list[Record], list[str]]:
    """The finished trials in a sweep's folder, and a message for each damaged one."""
    records, damaged = [], []
    for path in sorted(folder.glob(f"*/{RECORD}")):
        try:
            records.append(read_record(path.parent))
        except DamagedError as error:
            damaged.append(str(error))
    return records, damaged


def gather(folders: Sequence[Path]) -> tuple[list[Record], list[str]]:
    """The trials in several sweeps, each once, and what a reader should know of those that are missing."""
    found: dict[str, Record] = {}
    problems = []
    for folder in folders:
        records, damaged = ([read_record(folder)], []) if (folder / RECORD).is_file() else read_records(folder)
        if not records:
            raise UatError(
                damaged[0]
                if damaged
                else f"{folder} {'holds no finished trial' if folder.is_dir() else 'is not there'}."
            )
        waiting = sum(1 for _ in folder.glob("*/.hydra")) - len(records) - len(damaged)
        if waiting > 0:
            damaged.append(f"{waiting:,} trials in {folder} have begun but not finished.")
        problems += damaged
        for record in records:
            identity = hash_of(record.trial)
            if identity in found and found[identity].status == "failed":
                del found[identity]
            found.setdefault(
                identity,
                msgspec.structs.replace(record, trial=str(folder / record.trial)) if len(folders) > 1 else record,
            )
    return list(found.values()), problems
