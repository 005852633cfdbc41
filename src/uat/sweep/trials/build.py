"""Building a sweep's trials from its jobs."""

import dataclasses
import functools
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from uat.data.catalogue import open_target
from uat.data.dataset import Request, Source
from uat.data.tables.seen_rows import excluding_seen
from uat.errors import InfeasibleError, UatError
from uat.models.families import FAMILIES, size_model
from uat.models.network import Network
from uat.records.record import CODE, FINGERPRINT, OWN_SEED, REVISION, hash_of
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
from uat.sweep.trials.checks import check
from uat.sweep.trials.names import showing_swept_keys, trial_name
from uat.sweep.trials.own_code import OwnCode
from uat.sweep.trials.resolve import OVERRULED, pick, resolve, why_unused, worked_out
from uat.sweep.trials.revisions import revision_of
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


class _Builder:
    """Opens each target and sizes each model once for the whole sweep."""

    def __init__(self, folder: Path | None, source: Source | None) -> None:
        self._stored = {hash_of(path.name): path for path in folder.glob("*-*")} if folder else {}
        self._open_target = functools.cache(lambda request: source or open_target(request))
        self._size_model = functools.cache(size_model)
        self.own_code = OwnCode()
        self.open_start = functools.cache(Start.open)
        self._excluding_seen = functools.cache(
            lambda source, start, data: excluding_seen(source, start.with_seen_rows, data)
        )
        self.trials: dict[str, Trial | Skipped] = {}

    def add(self, job: Job, parsed: Parsed, resolved: dict[str, Any]) -> str:
        """Returns the name of the job's trial, which may be that of an earlier job."""
        typed, settings = parsed.settings, msgspec.convert(nest(resolved), Settings)
        config = pick(by_key(settings), resolved)
        hashes: dict[str, Any] = {CODE: self.own_code.source_hash(paths)} if (paths := code_paths(config)) else {}
        try:
            start = self.open_start(config["model.start"]) if "model.start" in config else None
            source = self._open_target(Request.of(settings, start.reading if start else None))
            automatic = automatic_values(resolved, typed, parsed.automatic, source)
            config |= automatic
            hashes |= {FINGERPRINT: source.fingerprint} if source.fingerprint else {}
            trial = Trial(
                settings=Settings(
                    **{name: _interned(part) for name, part in vars(with_values(settings, automatic)).items()}
                ),
                source=source,
                design=self._size_model(settings.model, source),
                keys=_interned(tuple(config)),
                automatic=(*parsed.automatic, *(key for key in worked_out(typed) if key in config)),
                hashes=hashes,
                job=job,
            )
            check(trial)
            if revision := revision_of(trial):
                trial = dataclasses.replace(trial, hashes=hashes | {REVISION: revision})
            trial = self._continuing(trial, start) if start else _with_own_seed(trial)
            trial = self.own_code.prepared(trial)
        except InfeasibleError as error:
            name = self._as_stored(trial_name(config | hashes, None))
            return self.trials.setdefault(name, Skipped(name, job, config | hashes, str(error))).name
        return self._added(trial)

    def _as_stored(self, name: str) -> str:
        """A folder that has the trial's hash is its own, whatever its label."""
        return self._stored[hash_of(name)].name if hash_of(name) in self._stored else name

    def _continuing(self, trial: Trial, start: Start) -> Trial:
        design, source = start.fit_to(trial), trial.source
        start.check_columns(source)
        return dataclasses.replace(
            trial,
            design=design,
            source=source if source.box else self._excluding_seen(source, start, trial.settings.data),
            start=start.arrays if source.box else start.with_seen_rows,
            hashes={**trial.hashes, **start.identity()},
        )

    def _added(self, trial: Trial) -> str:
        """Jobs that differ only in what they log are one trial, which logs what any of them does."""
        has_sizes = FAMILIES[trial.settings.model.name].has_sizes
        changes_nothing = LOGGING_KEYS if has_sizes else (*LOGGING_KEYS, "model.params")
        config = trial.to_dict()
        identity = {key: value for key, value in config.items() if key not in changes_nothing}
        name = self._as_stored(trial_name(identity, trial.design))
        if self._stored and len(identity) < len(config):  # release 0.1 hashed those keys too, and its results stay
            former = self._stored.get(hash_of(trial_name(config, trial.design)))
            name = former.name if former and (former / RECORD).exists() else name
        if isinstance(earlier := self.trials.get(name), Trial):
            logged = {key: True for key in LOGGING_KEYS if key in trial.keys}
            trial = dataclasses.replace(earlier, settings=with_values(earlier.settings, logged))
        self.trials[name] = dataclasses.replace(trial, name=name)
        return name


def _with_own_seed(trial: Trial) -> Trial:
    """A module with random values that its weights do not hold is built with the trial's seed."""
    net = trial.design
    if not (isinstance(net, Network) and net.module_info and net.module_info.hidden_randomness):
        return trial
    seeded = dataclasses.replace(net, seed=trial.settings.seed)
    return dataclasses.replace(trial, design=seeded, hashes={**trial.hashes, OWN_SEED: True})


def build_sweep(
    jobs: Iterable[Job], is_full_sweep: bool = True, folder: Path | None = None, source: Source | None = None
) -> Sweep:
    """Check every job before anything trains, and merge those that differ only in keys that do not apply.

    If the jobs are only part of their sweep, a key without use or a lack of feasible trials is no error.
    `folder` is where the results will go. `source` is the target of all the jobs, if it is open already.
    """
    builder = _Builder(folder, source)
    all_options: set[Options] = set()
    typed_values: dict[str, set[Any]] = {}
    used: set[str] = set()
    names: list[str] = []
    for job in jobs:
        if len(names) == MAX_TRIALS:
            raise UatError(f"The sweep has more combinations than the limit of {MAX_TRIALS:,}. Split it up.")
        parsed = parse(job.config)
        if start := parsed.settings.model.start:
            job = builder.open_start(start).inherit(job)
            parsed = parse(job.config)
        all_options.add(parsed.options)
        flat = by_key(parsed.settings) | dict.fromkeys(parsed.automatic, AUTO)
        resolved = resolve(parsed.settings)
        for key in job.overridden_keys & flat.keys():
            typed_values.setdefault(key, set()).add(flat[key])
            honoured = key in resolved and (key not in OVERRULED or resolved[key] == flat[key])
            if honoured or flat[key] is False or flat[key] in (None, AUTO, "none"):
                used.add(key)
        names.append(builder.add(job, parsed, resolved))

    if not names:
        raise UatError("The sweep is empty: one of its ranges or lists has no values.")
    for key in sorted(OPTION_KEYS):
        if len(set(map(operator.attrgetter(key), all_options))) > 1:
            raise UatError(f"{key} cannot be swept: it holds for the whole sweep.")
    everything = list(builder.trials.values())
    sweep = Sweep(
        trials=[each for each in everything if isinstance(each, Trial)],
        skipped=[each for each in everything if isinstance(each, Skipped)],
        options=all_options.pop(),
        swept=sorted(key for key, values in typed_values.items() if len(values) > 1),
        trial_of_job=names,
        notes=list(builder.own_code.notes),
    )
    check_tune(list(sweep.options.tune))
    if is_full_sweep and (unused := sorted(typed_values.keys() - used)):
        first = everything[0]
        first_config = first.to_dict() if isinstance(first, Trial) else first.settings
        raise UatError(f"{unused[0]} applies to no trial. {why_unused(unused[0], first_config)}")
    if is_full_sweep and not sweep.trials:
        raise none_can_run(sweep.skipped)
    return sweep


def with_telling_names(sweep: Sweep, folder: Path) -> Sweep:
    """For a sweep that runs as a whole. A trial that the folder holds already keeps its name."""
    identities = {trial.name: trial.to_dict() for trial in sweep.trials}
    longer = showing_swept_keys(identities, [key for key in sweep.swept if key not in LOGGING_KEYS])
    names = {name: new for name, new in longer.items() if new != name and not (folder / name).exists()}
    return dataclasses.replace(
        sweep,
        trials=[dataclasses.replace(trial, name=names.get(trial.name, trial.name)) for trial in sweep.trials],
        trial_of_job=[names.get(name, name) for name in sweep.trial_of_job],
    )


def none_can_run(skipped: list[Skipped]) -> UatError:
    reasons = list(dict.fromkeys(each.reason for each in skipped))
    return UatError(reasons[0] if len(skipped) == 1 else "No trial can run. " + " ".join(reasons[:3]))
