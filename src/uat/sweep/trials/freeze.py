"""Freezing a sweep's jobs into trials."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from uat import usercode
from uat.data.catalogue import open_target
from uat.data.dataset import Request, Source
from uat.data.tables.seen_rows import excluding_seen
from uat.errors import InfeasibleError, UatError
from uat.models.architecture import Architecture
from uat.models.families import FAMILIES, size_model
from uat.models.network import Network
from uat.records.record import CODE, FINGERPRINT, OWN_SEED, hash_of
from uat.records.store import RECORD
from uat.settings import (
    AUTO,
    LOGGING_KEYS,
    OPTION_KEYS,
    Options,
    Parsed,
    Settings,
    by_key,
    check_tune,
    code_paths,
    nest,
    parse,
    with_values,
)
from uat.sweep.trials.automatic import automatic_values
from uat.sweep.trials.checks import Checks
from uat.sweep.trials.names import trial_name
from uat.sweep.trials.resolve import OVERRULED, pick, resolve, why_unused, worked_out
from uat.sweep.trials.start import Start
from uat.trial import Job, Skipped, Trial

MAX_TRIALS = 200_000


@dataclass(frozen=True)
class Sweep:
    trials: list[Trial]
    skipped: list[Skipped]
    options: Options
    swept: list[str]
    """The typed keys that take more than one value."""
    trial_of_job: list[str]
    """For each job, the name of its trial, skipped or not."""
    notes: list[str]
    """For the user, about the models."""


@functools.lru_cache(maxsize=4096)
def _interned(value: Any) -> Any:
    """One object for equal values, which thousands of trials can then share."""
    return value


class _Freezer:
    """Opens each target, sizes each model and hashes each file of code once for the whole sweep."""

    def __init__(self, folder: Path | None, source: Source | None) -> None:
        self._stored = {hash_of(path.name): path for path in folder.glob("*-*")} if folder else {}
        self._open_target = functools.cache(lambda request: source or open_target(request))
        self._size_model = functools.cache(size_model)
        self._code_hash = functools.cache(usercode.joint_fingerprint)
        self._check = Checks()
        self.open_start = functools.cache(Start.open)
        self._excluding_seen = functools.cache(
            lambda source, start, data: excluding_seen(source, start.with_seen_rows, data)
        )
        self._traced = functools.cache(self._trace)
        self.trials: dict[str, Trial | Skipped] = {}
        self.notes: dict[str, None] = {}

    def add(self, job: Job, parsed: Parsed, resolved: dict[str, Any]) -> str:
        """Returns the name of the job's trial, which may be that of an earlier job."""
        typed = parsed.settings
        settings = msgspec.convert(nest(resolved), Settings)
        applicable = pick(by_key(settings), resolved)
        if paths := code_paths(applicable):
            applicable[CODE] = self._code_hash(tuple(paths))
        try:
            start = self.open_start(applicable["model.start"]) if "model.start" in applicable else None
            source = self._open_target(Request.of(settings, start.reading if start else None))
            automatic = automatic_values(resolved, typed, parsed.automatic, source)
            if typed.data.split == AUTO and source.ids:
                automatic["data.split"] = "group"
            applicable |= automatic
            settings = with_values(settings, {key: value for key, value in automatic.items() if value != AUTO})
            settings = Settings(*(_interned(getattr(settings, field.name)) for field in dataclasses.fields(settings)))
            if source.fingerprint:
                applicable[FINGERPRINT] = source.fingerprint
            left_open = (*parsed.automatic, *(key for key in worked_out(typed) if key in applicable))
            design = self._size_model(settings.model, source)
            self._check(settings, source, design)
            trial = self._named(Trial("", job, settings, applicable, source, design, automatic=left_open), start)
        except InfeasibleError as error:
            name = self._as_stored(trial_name(applicable, None))
            return self.trials.setdefault(name, Skipped(name, job, applicable, str(error))).name
        net = trial.design
        if isinstance(net, Architecture) and net.code and settings.backend in ("auto", "triton"):
            trial = dataclasses.replace(trial, design=self._traced(net))
        return self._merged(trial).name

    @functools.cached_property
    def _tracer(self) -> Callable[[Architecture], tuple[Architecture, str]]:
        from uat.tracing.trace import Tracer  # it loads torch

        return Tracer()

    def _trace(self, net: Architecture) -> Architecture:
        net, note = self._tracer(net)
        if note:
            self.notes[note] = None
        return net

    def _as_stored(self, name: str) -> str:
        """A folder that has the trial's hash is its own, whatever its label."""
        return self._stored[hash_of(name)].name if hash_of(name) in self._stored else name

    def _named(self, unnamed: Trial, start: Start | None) -> Trial:
        settings, applicable, design = unnamed.settings, dict(unnamed.applicable), unnamed.design
        source, arrays = unnamed.source, None
        if start:
            design = start.fit_to(design, applicable)
            start.check_columns(source)
            applicable |= start.identity()
            arrays = start.arrays if source.box else start.with_seen_rows
            source = source if source.box else self._excluding_seen(source, start, settings.data)
        elif isinstance(design, Network) and design.survey and design.survey.hidden_randomness:
            design = dataclasses.replace(design, seed=settings.seed)
            applicable[OWN_SEED] = True
        changes_nothing = LOGGING_KEYS if FAMILIES[settings.model.name].has_sizes else (*LOGGING_KEYS, "model.params")
        name = trial_name({key: value for key, value in applicable.items() if key not in changes_nothing}, design)
        return dataclasses.replace(
            unnamed, name=name, applicable=applicable, source=source, design=design, start=arrays
        )

    def _merged(self, trial: Trial) -> Trial:
        """Jobs that differ only in what they log are one trial, which logs what any of them does."""
        key = trial.name
        if isinstance(earlier := self.trials.get(key), Trial):
            new, old = trial.settings.train, earlier.settings.train
            train = dataclasses.replace(
                old, log_weights=new.log_weights or old.log_weights, log_fit=new.log_fit or old.log_fit
            )
            settings = dataclasses.replace(earlier.settings, train=train)
            trial = dataclasses.replace(earlier, settings=settings)
        else:
            trial = dataclasses.replace(trial, name=self._as_stored(trial.name))
            if self._stored and trial.applicable.keys() & {*LOGGING_KEYS, "model.params"}:
                # Release 0.1 hashed the keys that change nothing too. A result stored under that hash is kept.
                former = self._stored.get(hash_of(trial_name(trial.applicable, trial.design)))
                if former and (former / RECORD).exists():
                    trial = dataclasses.replace(trial, name=former.name)
        self.trials[key] = trial
        return trial


def freeze(
    jobs: Iterable[Job], is_full_sweep: bool = True, folder: Path | None = None, source: Source | None = None
) -> Sweep:
    """Check every job before anything trains, and merge those that differ only in keys that do not apply.

    If the jobs are only part of their sweep, a key without use or a lack of feasible trials is no error.
    `folder` is where the results will go. `source` is the target of all the jobs, if it is open already.
    """
    freezer = _Freezer(folder, source)
    all_options: set[Options] = set()
    typed_values: dict[str, set[Any]] = {}
    used: set[str] = set()
    names: list[str] = []
    for job in jobs:
        if len(names) == MAX_TRIALS:
            raise UatError(f"The sweep has more combinations than the limit of {MAX_TRIALS:,}. Split it up.")
        parsed = parse(job.config)
        if start := parsed.settings.model.start:
            job = freezer.open_start(start).inherit(job)
            parsed = parse(job.config)
        all_options.add(parsed.options)
        flat = by_key(parsed.settings) | dict.fromkeys(parsed.automatic, AUTO)
        applicable = resolve(parsed.settings)
        for key in job.overridden_keys & flat.keys():
            typed_values.setdefault(key, set()).add(flat[key])
            honoured = key in applicable and (key not in OVERRULED or applicable[key] == flat[key])
            if honoured or flat[key] is False or flat[key] in (None, AUTO, "none"):
                used.add(key)
        names.append(freezer.add(job, parsed, applicable))

    if not names:
        raise UatError("The sweep is empty: one of its ranges or lists has no values.")
    for key in sorted(OPTION_KEYS):
        if len(set(map(operator.attrgetter(key), all_options))) > 1:
            raise UatError(f"{key} cannot be swept: it holds for the whole sweep.")
    everything = list(freezer.trials.values())
    sweep = Sweep(
        trials=[each for each in everything if isinstance(each, Trial)],
        skipped=[each for each in everything if isinstance(each, Skipped)],
        options=all_options.pop(),
        swept=sorted(key for key, values in typed_values.items() if len(values) > 1),
        trial_of_job=names,
        notes=list(freezer.notes),
    )
    check_tune(list(sweep.options.tune))
    if is_full_sweep and (unused := sorted(typed_values.keys() - used)):
        raise UatError(f"{unused[0]} applies to no trial. {why_unused(unused[0], everything[0].applicable)}")
    if is_full_sweep and not sweep.trials:
        raise none_can_run(sweep.skipped)
    return sweep


def none_can_run(skipped: list[Skipped]) -> UatError:
    reasons = list(dict.fromkeys(each.reason for each in skipped))
    return UatError(reasons[0] if len(skipped) == 1 else "No trial can run. " + " ".join(reasons[:3]))
