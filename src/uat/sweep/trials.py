"""Freezing configurations into trials: what applies, what is the same, and what cannot exist."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from uat.data.catalogue import TARGETS, open_target
from uat.data.dataset import Source
from uat.errors import InfeasibleError, UatError, choose
from uat.models.families import FAMILIES, Design
from uat.settings import OPTION_KEYS, Options, Settings, by_key, nest, parse
from uat.training import loop
from uat.training.methods import METHODS

MAX_TRIALS = 200_000
_GROUPS = ("target", "model", "optim")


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

    @property
    def applicable(self) -> dict[str, Any]:
        return _pick(by_key(self.settings), self.keys)


@dataclass(frozen=True)
class Sweep:
    trials: list[Trial]
    options: Options
    swept: list[str]
    """The typed keys that take more than one value."""
    trial_of_job: list[str]


def _pick(flat: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """Unset keys are left out, so that a setting added in a later release renames no trial."""
    return {key: flat[key] for key in keys if flat[key] is not None and flat[key] is not False}


def _resolve(settings: Settings, flat: Mapping[str, Any]) -> tuple[tuple[str, ...], dict[str, Any]]:
    """The keys that apply, and their values once every default that depends on another key is filled in."""
    target = choose("target", settings.target.name, TARGETS)
    family = choose("model", settings.model.name, FAMILIES)
    method = choose("optim", settings.optim.name, METHODS)
    size_key = "model.params" if settings.model.params else family.size_key
    keys = ("target.name", *target.keys, "model.name", *family.keys, size_key, "train.loss", "seed")
    keys += (*loop.KEYS, *method.keys)

    filled = dict(flat)
    if settings.data.seed is None:
        filled["data.seed"] = settings.seed
    if size_key == "model.width" and isinstance(widths := settings.model.width, tuple):
        filled["model.depth"] = len(widths)
    steps = filled["train.steps"] = method.steps if settings.train.steps is None else settings.train.steps
    filled["train.log_every"] = settings.train.log_every or max(1, steps // method.logs)
    filled["dtype"] = settings.dtype if settings.dtype in method.dtypes else method.dtypes[0]
    return _interned(keys), _pick(filled, keys)


@functools.lru_cache(maxsize=4096)
def _interned(value: Any) -> Any:
    """One object for equal values, which thousands of trials can then share."""
    return value


def _check(settings: Settings, source: Source, design: Design) -> None:
    METHODS[settings.optim.name].check(design.params)
    _, val, _ = source.sizes(settings.data)
    if settings.train.patience and not val:
        raise InfeasibleError("train.patience stops on the validation loss, but there are no validation rows.")
    if settings.train.loss == "logistic" and settings.train.goal:
        raise InfeasibleError("train.goal is an error under the squared loss; it cannot stop train.loss=logistic.")
    if settings.train.loss == "logistic" and (settings.data.noise or not source.binary):
        cause = "data.noise is not 0" if source.binary else f"{settings.target.name} has other values"
        raise InfeasibleError(f"train.loss=logistic needs a target of zeros and ones, but {cause}.")


class _Freezer:
    """Opens each target and sizes each model once for the whole sweep."""

    def __init__(self) -> None:
        self._open = functools.cache(open_target)
        self._design = functools.cache(lambda model, *sizes: FAMILIES[model.name].design(model, *sizes))

    def trial(self, job: Job, keys: tuple[str, ...], applicable: dict[str, Any], identity: str) -> Trial:
        parsed = msgspec.convert(nest(applicable), Settings)
        settings = Settings(
            **{field.name: _interned(getattr(parsed, field.name)) for field in dataclasses.fields(parsed)}
        )
        source = design = None
        obstacle = ""
        try:
            source = self._open(settings.target)
            design = self._design(settings.model, len(source.input_names), len(source.output_names))
            _check(settings, source, design)
        except InfeasibleError as error:
            source, design, obstacle = None, None, str(error)
        words = (
            settings.target.name,
            design.label if design else settings.model.name,
            applicable.get("optim.name"),
        )
        label = re.sub(r"[^A-Za-z0-9_.-]", "_", "-".join(filter(None, words)))[:80]
        return Trial(f"{label}-s{settings.seed}-{identity}", job, settings, keys, source, design, obstacle)


def freeze(jobs: Iterable[Job], whole: bool = True) -> Sweep:
    """Check every job before anything trains, and merge those that differ only in keys that do not apply.

    Unless the jobs are the `whole` of their sweep, a key without use or a lack of feasible trials is no error.
    """
    freezer, trials = _Freezer(), dict[str, Trial]()
    all_options: set[Options] = set()
    values: dict[str, set[Any]] = {}
    used: set[str] = set()
    names = []
    for job in jobs:
        settings, options = parse(job.config)
        all_options.add(options)
        flat = by_key(settings)
        keys, applicable = _resolve(settings, flat)
        for key in job.typed & flat.keys():
            values.setdefault(key, set()).add(flat[key])
            if applicable.get(key) == flat[key] or flat[key] is False or flat[key] in (None, "auto"):
                used.add(key)
        identity = hashlib.sha256(msgspec.json.encode(applicable, order="sorted")).hexdigest()[:12]
        if identity not in trials:
            trials[identity] = freezer.trial(job, keys, applicable, identity)
        names.append(trials[identity].name)

    if not trials:
        raise UatError("The sweep is empty: one of its ranges or lists has no values.")
    if len(all_options) > 1:
        key = next(key for key in sorted(OPTION_KEYS) if len({getattr(each, key) for each in all_options}) > 1)
        raise UatError(f"{key} cannot be swept: it holds for the whole sweep.")
    sweep = Sweep(
        list(trials.values()), all_options.pop(), sorted(key for key in values if len(values[key]) > 1), names
    )
    if whole:
        _check_whole(sweep, sorted(values.keys() - used))
    return sweep


def _check_whole(sweep: Sweep, unused: list[str]) -> None:
    if unused:
        section = unused[0].partition(".")[0]
        near = dict.fromkeys(key for trial in sweep.trials for key in trial.keys if key.startswith(f"{section}."))
        near.pop(f"{section}.name", None)
        names = (
            sorted({trial.applicable.get(f"{group}.name") or "none" for trial in sweep.trials}) for group in _GROUPS
        )
        chosen = " ".join(f"{group}={','.join(each)}" for group, each in zip(_GROUPS, names, strict=True))
        if unused[0] in near or unused[0] in sweep.trials[0].keys:
            fixed = sweep.trials[0].applicable.get(unused[0])
            raise UatError(f"{unused[0]} applies to no trial: the other settings fix it at {fixed}.")
        hint = f" These {section} keys do: {', '.join(near)}." if near else ""
        raise UatError(f"{unused[0]} applies to no trial of {chosen}.{hint}")
    if all(trial.obstacle for trial in sweep.trials):
        reasons = list(dict.fromkeys(trial.obstacle for trial in sweep.trials))
        raise UatError(reasons[0] if len(sweep.trials) == 1 else "No trial can run. " + " ".join(reasons[:3]))
