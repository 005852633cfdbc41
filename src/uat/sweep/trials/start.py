"""`model.start=TRIAL`: going on from a finished trial. Whatever the user does not set is as in that trial."""

import dataclasses
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uat.data.dataset import Reading, Source
from uat.data.tables.seen_rows import has_seen_rows, seen_rows
from uat.data.tables.source import TableTarget
from uat.errors import InfeasibleError, UatError
from uat.losses import find_loss
from uat.models.architecture import Architecture
from uat.models.families import design_of
from uat.models.network import Network
from uat.process import as_typed
from uat.records.own_data import open_own_data, reading_of
from uat.records.record import FINGERPRINT, REVISION, START_HISTORY, START_WEIGHTS, Record
from uat.records.store import read_record, read_weights, trial_folder
from uat.settings import (
    AUTO,
    AUTO_KEYS,
    CODE_KEYS,
    DEFAULTS,
    LOGGING_KEYS,
    SIZE_KEYS,
    as_configured,
    flatten,
    is_users_code,
    nest,
)
from uat.sweep.trials.names import identity_hash
from uat.trial import Job, Trial

_SPLIT_KEYS = ("data.seed", "data.split", "data.group", "data.val_fraction", "data.test_fraction")
_OF_ONE_FILE = ("target.header", "target.rows")
"""Numbers of lines mean nothing in another file."""


@dataclass(frozen=True, eq=False)
class Start:
    record: Record
    net: Network
    arrays: dict[str, np.ndarray]
    folder: Path

    @classmethod
    def open(cls, path: str) -> Start:
        folder = trial_folder(as_typed(path))
        record = read_record(folder)
        if record.status != "ok":
            raise UatError(f"model.start={path} has no weights: its status is {record.status}.")
        net = design_of(record)
        if not isinstance(net, Network):
            raise UatError(f"model.start needs a network, but {path} is {net.label}.")
        return cls(record, net, read_weights(folder, record), folder)

    def inherit(self, job: Job) -> Job:
        """The job, with that trial's value for each key that is neither typed nor set by a chosen file."""
        config, earlier = flatten(job.config), as_configured(self.record.settings)
        earlier |= {key: AUTO for key in self.record.automatic if key in AUTO_KEYS}
        if not self.record.uses_optimizer:  # a construction or random features, which train as an MLP
            assert isinstance(self.net, Architecture)
            earlier = {key: value for key, value in earlier.items() if not key.startswith("model.") and key != "dtype"}
            earlier |= {"model.width": list(self.net.widths), "model.activation": self.net.activation}
        not_inherited = [
            *LOGGING_KEYS,
            "model.init",
            "model.frequency",
            "model.start",
            "model.construction",
            "model.weights",
        ]
        if _is_chosen("target", job) and config["target.name"] != earlier["target.name"]:
            not_inherited += [key for key in earlier if key.startswith(("target.", "data."))]
        if _is_chosen("optim", job) and config["optim.name"] != earlier.get("optim.name"):
            how = ("optim.", "train.", "dtype", "backend")
            not_inherited += [key for key in earlier if key.startswith(how) and key != "train.loss"]
        if "target.path" in job.overridden_keys and config["target.path"] != earlier.get("target.path"):
            not_inherited += _OF_ONE_FILE
            if earlier.get("target.header") == 0:
                not_inherited.remove("target.header")
        if "train.steps" in job.overridden_keys:
            not_inherited.append("train.log_every")
        if not job.overridden_keys.isdisjoint(SIZE_KEYS):
            not_inherited += SIZE_KEYS
        for key, value in earlier.items():
            if key in not_inherited or key in job.overridden_keys or config[key] != DEFAULTS[key]:
                continue
            if key in (*CODE_KEYS, "target.fn") and is_users_code(value):
                raise UatError(f"The trial of model.start runs the code {value!r}. If you trust it, add {key}={value}.")
            config[key] = value
        return dataclasses.replace(job, config=nest(config))

    @functools.cached_property
    def reading(self) -> Reading:
        return reading_of(self.record)

    @functools.cached_property
    def with_seen_rows(self) -> dict[str, np.ndarray]:
        """Its arrays, for going on with a table. If it has not saved which rows it saw, its own table must tell."""
        if has_seen_rows(self.arrays) or "data.split" not in self.record.settings:
            return self.arrays
        try:
            table = open_own_data(self.folder, self.record, self.arrays)
        except UatError as error:
            raise UatError(
                f"model.start has not saved which rows it trained on, and so might be tested on them. {error}. Restore "
                "its file, and give the new one another name."
            ) from None
        assert isinstance(table, TableTarget)
        data = self.record.typed_settings().data
        return self.arrays | seen_rows(table, table.draw(data), data, {})

    def check_columns(self, source: Source) -> None:
        """A name that both have must stand for the same value of the network."""
        for own, new in ((self.reading.inputs, source.inputs), (self.reading.outputs, source.outputs)):
            own_by_name = {column.name: (place, column) for place, column in enumerate(own)}
            for place, column in enumerate(new):
                own_place, own_column = own_by_name.get(column.name, (place, column))
                levels, own_levels = ([level.lower() for level in each.levels] for each in (column, own_column))
                if (
                    own_place != place
                    or own_column.log != column.log
                    or (own_levels and levels not in ([], own_levels))
                ):
                    raise InfeasibleError(
                        f"model.start has {column.name!r} in another place, or with other classes or another data.log."
                    )

    def identity(self) -> dict[str, Any]:
        """Its weights, and how they were trained, which is the same for all seeds and networks of a fair sweep."""
        settings = self.record.settings
        sections = (
            "target.",
            "data.",
            "optim.",
            "train.",
            "model.init",
            "model.frequency",
            "dtype",
            FINGERPRINT,
            START_HISTORY,
            REVISION,
        )
        how = (key for key in settings if key.startswith(sections) and key not in ("data.seed", *LOGGING_KEYS))
        recipe = identity_hash({key: settings[key] for key in how})
        method = settings.get("optim.name", settings["model.name"])
        return {START_WEIGHTS: f"{self.record.weights_crc32c:08x}", START_HISTORY: f"{method} ({recipe[:4]})"}

    def fit_to(self, trial: Trial) -> Network:
        """The design, built as that trial's was. Refuses another network, or a split that would test on its rows."""
        identity = trial.to_dict()
        design = dataclasses.replace(trial.net, seed=self.net.seed)
        earlier = self.record.settings
        if design != self.net:
            sizes = (f"{net.label} with {net.inputs} inputs and {net.outputs} outputs" for net in (self.net, design))
            raise InfeasibleError("model.start is {}, so it cannot start {}.".format(*sizes))
        if design.code:
            from uat.models.module_info import check_probe

            check_probe(design, self.arrays, "model.start")
        if trial.loss.link != find_loss(earlier["train.loss"]).link:
            raise InfeasibleError(f"The outputs of model.start are for train.loss={earlier['train.loss']}.")
        same_table = all(identity.get(key) == earlier.get(key) for key in ("target.name", FINGERPRINT))
        for key in _SPLIT_KEYS if same_table and "data.split" in identity else ():
            if _as_list(identity.get(key)) != earlier.get(key):
                raise InfeasibleError(
                    f"With another {key}, the test rows would include some that model.start trained on."
                )
        return design


def _is_chosen(group: str, job: Job) -> bool:
    return group in job.overridden_keys or f"{group}.name" in job.overridden_keys


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
