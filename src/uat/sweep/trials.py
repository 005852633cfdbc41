"""Freezing configurations into trials: what applies, what is the same, and what cannot exist."""

import dataclasses
import functools
import hashlib
import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from uat import usercode
from uat.data.catalogue import open_target
from uat.data.dataset import Request, Source
from uat.errors import InfeasibleError, UatError
from uat.models.architecture import is_import_path
from uat.models.families import FAMILIES, Design, size_model
from uat.models.network import Network
from uat.records.record import CODE, FINGERPRINT, target_label
from uat.settings import OPTION_KEYS, ModelSettings, Options, Settings, by_key, check_tune, nest, parse
from uat.sweep.resolve import OVERRULED, pick, resolve, why_unused
from uat.training.methods import METHODS

MAX_TRIALS = 200_000
MAX_LOGS = 1_000_000


@dataclass(frozen=True, slots=True)
class Job:
    """One point of a sweep, as Hydra composed it."""

    config: Mapping[str, Any]
    overrides: tuple[str, ...]
    typed: frozenset[str]
    """The keys that the user set by an override."""


@dataclass(frozen=True, slots=True)
class Trial:
    name: str
    """Its folder: a readable label, then the hash that is its identity."""
    job: Job
    settings: Settings
    """Keys that do not apply hold their defaults."""
    keys: tuple[str, ...]
    """The keys that apply."""
    source: Source | None = None
    design: Design | None = None
    obstacle: str = ""
    """Why it is skipped, if it is."""
    code_hash: str = ""

    @property
    def code(self) -> str | None:
        """The import path of its activation or factory, if that is the user's."""
        return self.design.code if isinstance(self.design, Network) else None

    @property
    def applicable(self) -> dict[str, Any]:
        """All that determines its result."""
        files = {FINGERPRINT: self.source and self.source.fingerprint, CODE: self.code_hash}
        return pick(by_key(self.settings), self.keys) | {key: value for key, value in files.items() if value}


@dataclass(frozen=True)
class Sweep:
    trials: list[Trial]
    options: Options
    swept: list[str]
    """The typed keys that take more than one value."""
    trial_of_job: list[str]


@functools.lru_cache(maxsize=4096)
def _interned(value: Any) -> Any:
    """One object for equal values, which thousands of trials can then share."""
    return value


def _check(settings: Settings, source: Source, design: Design) -> None:
    _, val, _ = source.sizes(settings.data)
    FAMILIES[settings.model.name].check(design, settings, source)
    METHODS[settings.optim.name].check(design.params)
    if isinstance(design, Network) and design.moody and not METHODS[settings.optim.name].fused:
        raise InfeasibleError(
            f"{design.label} has dropout or batch statistics, so its loss is no fixed function "
            f"for optim={settings.optim.name} to search. Use optim=adam."
        )
    if (settings.train.steps or 0) > MAX_LOGS * (settings.train.log_every or 1):
        raise UatError(f"train.log_every={settings.train.log_every} would log over {MAX_LOGS:,} times. Raise it.")
    if settings.train.patience and not val:
        raise InfeasibleError("train.patience stops on the validation loss, but there are no validation rows.")
    if settings.train.loss == "logistic" and settings.train.goal:
        raise InfeasibleError("train.goal is an error under the squared loss; it cannot stop train.loss=logistic.")
    if settings.train.loss == "logistic" and (settings.data.noise or not source.binary):
        cause = "data.noise is not 0" if source.binary else "the output has other values, or only one"
        raise InfeasibleError(f"train.loss=logistic needs two classes, or a target of zeros and ones, but {cause}.")


def _code_hash(model: ModelSettings) -> str:
    """A hash of the user's own activation or factory, if the model has one."""
    path = model.factory or (model.activation if is_import_path(model.activation) else None)
    return usercode.fingerprint(path) if path else ""


def _model_label(name: str, design: Design | None) -> str:
    if design is None or name == "linear":
        return name
    return f"{name}-{design.label}" if name in ("construction", "random_features") else design.label


class _Freezer:
    """Opens each target and sizes each model once for the whole sweep."""

    def __init__(self) -> None:
        self._open, self._size = functools.cache(open_target), functools.cache(size_model)
        self._code = functools.cache(_code_hash)
        self.trials: dict[str, Trial] = {}

    def add(self, job: Job, applicable: dict[str, Any], split: str) -> Trial:
        """Returns the earlier trial if the job is the same as one. `split` is `data.split` as it was asked for."""
        parsed = msgspec.convert(nest(applicable), Settings)
        settings = Settings(*(_interned(getattr(parsed, field.name)) for field in dataclasses.fields(parsed)))
        source, design, obstacle, code = None, None, "", self._code(settings.model)
        try:
            source = self._open(Request.of(settings))
            if split == "auto" and source.ids:
                settings = dataclasses.replace(settings, data=dataclasses.replace(settings.data, split="group"))
            design = self._size(settings.model, source)
            _check(settings, source, design)
        except InfeasibleError as error:
            design, obstacle = None, str(error)
        trial = Trial("", job, settings, _interned(tuple(applicable)), source, design, obstacle, code)
        identity = hashlib.sha256(msgspec.json.encode(trial.applicable, order="sorted")).hexdigest()[:12]
        words = target_label(applicable), _model_label(settings.model.name, design), applicable.get("optim.name")
        label = re.sub(r"[^A-Za-z0-9_.-]|^[.-]", "_", "-".join(filter(None, words)))[:80]
        return self.trials.setdefault(identity, dataclasses.replace(trial, name=f"{label}-s{settings.seed}-{identity}"))


def freeze(jobs: Iterable[Job], whole: bool = True) -> Sweep:
    """Check every job before anything trains, and merge those that differ only in keys that do not apply.

    Unless the jobs are the `whole` of their sweep, a key without use or a lack of feasible trials is no error.
    """
    freezer = _Freezer()
    all_options: set[Options] = set()
    values: dict[str, set[Any]] = {}
    used: set[str] = set()
    names: list[str] = []
    for job in jobs:
        if len(names) == MAX_TRIALS:
            raise UatError(f"The sweep has more combinations than the limit of {MAX_TRIALS:,}. Split it up.")
        settings, options = parse(job.config)
        all_options.add(options)
        flat, applicable = by_key(settings), resolve(settings)
        for key in job.typed & flat.keys():
            values.setdefault(key, set()).add(flat[key])
            honoured = key in applicable and (key not in OVERRULED or applicable[key] == flat[key])
            if honoured or flat[key] is False or flat[key] in (None, "auto", "none"):
                used.add(key)
        names.append(freezer.add(job, applicable, settings.data.split).name)

    trials = freezer.trials
    if not trials:
        raise UatError("The sweep is empty: one of its ranges or lists has no values.")
    if len(all_options) > 1:
        key = next(
            key for key in sorted(OPTION_KEYS) if len({operator.attrgetter(key)(each) for each in all_options}) > 1
        )
        raise UatError(f"{key} cannot be swept: it holds for the whole sweep.")
    sweep = Sweep(
        list(trials.values()), all_options.pop(), sorted(key for key in values if len(values[key]) > 1), names
    )
    check_tune(list(sweep.options.tune))
    if whole:
        _check_whole(sweep, sorted(values.keys() - used))
    return sweep


def _check_whole(sweep: Sweep, unused: list[str]) -> None:
    if unused:
        raise UatError(f"{unused[0]} applies to no trial. {why_unused(unused[0], sweep.trials[0].applicable)}")
    if all(trial.obstacle for trial in sweep.trials):
        reasons = list(dict.fromkeys(trial.obstacle for trial in sweep.trials))
        raise UatError(reasons[0] if len(sweep.trials) == 1 else "No trial can run. " + " ".join(reasons[:3]))
