"""Dividing trials into packs."""

import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass

from uat.engines.choice import choose_engine
from uat.engines.engine import Engine, PackLimits
from uat.engines.pack import shared_settings
from uat.models.families import FAMILIES
from uat.optim.optimizers import OPTIMIZERS, RuleOptimizer
from uat.sweep.memory import data_bytes
from uat.trial import Skipped, Trial

_CLOSED_FORM = PackLimits(trials=256)
_SMALLEST_SHARE = 1.0
"""A factor on each engine's shortest pack."""
_PACK_BYTES = 3e8
"""On the CPU a pack gains nothing from being larger."""
_WORTH_SHARING = 10**5
"""Values in a sample."""
_SECONDS_PER_TRIAL = 1e-3
"""For scoring it and writing its files."""
_SECONDS_PER_VALUE = 5e-9


@dataclass(frozen=True)
class Plan:
    """The trials of one pack."""

    trials: list[Trial]
    engine: str | None
    """None for methods that need no training."""
    costs: list[float]
    """Each trial's estimated seconds."""
    memory: float
    """Estimated bytes."""

    def only(self, indices: Sequence[int]) -> "Plan":
        share = len(indices) / len(self.trials) if self.trials else 0.0
        trials = [self.trials[index] for index in indices]
        return Plan(trials, self.engine, [self.costs[index] for index in indices], self.memory * share)

    def without(self, names: Collection[str]) -> "Plan":
        return self.only([index for index, trial in enumerate(self.trials) if trial.name not in names])

    def halves(self) -> list["Plan"]:
        middle, indices = len(self.trials) // 2, range(len(self.trials))
        return [self.only(half) for half in (indices[:middle], indices[middle:]) if half]


def plan(trials: Sequence[Trial], device: str, workers: int, memory: float) -> tuple[list[Plan], list[Skipped]]:
    """Packs, the costliest first, and the trials that are too large. Each of the workers has `memory` bytes."""
    groups: dict[tuple[Engine | None, Hashable], list[Trial]] = {}
    too_large = []
    for trial in trials:
        engine = choose_engine(trial, device) if trial.is_trained else None
        needed, free = _model_bytes(trial, engine) + data_bytes(trial), memory * workers
        if needed > free:
            sizes = f"about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are free"
            reason = f"{trial.design.label} needs {sizes}. Use a smaller model or fewer rows."
            too_large.append(Skipped(trial.name, trial.job, trial.applicable, reason))
        else:
            groups.setdefault((engine, _pack_key(trial, engine, device)), []).append(trial)

    costed = [(engine, group, _seconds(group, engine)) for (engine, _), group in groups.items()]
    seconds_per_worker = sum(sum(costs) for _, _, costs in costed) / workers
    room = min(memory, _PACK_BYTES) if device == "cpu" else memory / 2
    plans: list[Plan] = []
    for engine, group, costs in costed:
        limits = engine.limits if engine else _CLOSED_FORM
        seconds = max(seconds_per_worker / limits.per_worker, _SMALLEST_SHARE * limits.least_seconds)
        plans += _split(_in_packing_order(group, costs, engine), engine, limits, seconds, room)
    return sorted(plans, key=lambda each: -sum(each.costs)), too_large


def _pack_key(trial: Trial, engine: Engine | None, device: str) -> Hashable:
    """Trials with equal keys may share a pack."""
    if engine is None:
        return id(trial.source), trial.settings.model.name
    if trial.net.stochastic or not isinstance(OPTIMIZERS[trial.settings.optim.name], RuleOptimizer):
        return trial.name  # only an elementwise rule steps many networks at once
    return id(trial.source), shared_settings(trial.settings), engine.pack_key(trial, device)


def _sample_size(trial: Trial) -> int:
    return sum(trial.source.sizes(trial.settings.data)) * (trial.design.inputs + trial.design.outputs)


def _seconds(trials: Sequence[Trial], engine: Engine | None) -> list[float]:
    fitting = engine.seconds(trials) if engine else map(_closed_form_seconds, trials)
    return [
        seconds + _SECONDS_PER_TRIAL + _SECONDS_PER_VALUE * _sample_size(trial)
        for trial, seconds in zip(trials, fitting, strict=True)
    ]


def _closed_form_seconds(trial: Trial) -> float:
    rows, _, _ = trial.source.sizes(trial.settings.data)
    return _SECONDS_PER_TRIAL + FAMILIES[trial.settings.model.name].seconds(trial.design, rows)


def _model_bytes(trial: Trial, engine: Engine | None) -> float:
    if engine:
        return engine.bytes(trial)
    return FAMILIES[trial.settings.model.name].bytes(trial.design, trial.settings, trial.source)


def _in_packing_order(trials: list[Trial], costs: list[float], engine: Engine | None) -> list[tuple[Trial, float]]:
    """Like networks go together, the costliest first. Where sharing a sample matters more, like seeds do."""
    pairs = list(zip(trials, costs, strict=True))
    first_seen = {design: place for place, design in enumerate(dict.fromkeys(trial.design for trial in trials))}
    if engine is None:
        return sorted(pairs, key=lambda pair: pair[0].settings.data.seed or 0)
    pairs.sort(key=lambda pair: (-pair[1], first_seen[pair[0].design], pair[0].settings.seed))
    if _sample_size(trials[0]) > _WORTH_SHARING and math.isfinite(engine.limits.params):
        pairs.sort(key=lambda pair: pair[0].settings.seed)
    return pairs


def _split(
    pairs: list[tuple[Trial, float]], engine: Engine | None, limits: PackLimits, most_seconds: float, room: float
) -> Iterator[Plan]:
    name = engine.name if engine else None
    trials: list[Trial] = []
    costs: list[float] = []
    samples: set[Hashable] = set()
    params, seconds, memory = 0, 0.0, 0.0
    for trial, cost in pairs:
        sample = trial.settings.data, trial.settings.seed
        model_bytes = _model_bytes(trial, engine)
        added_bytes = model_bytes + (0.0 if sample in samples else data_bytes(trial))
        is_full = len(trials) >= limits.trials or params + trial.design.params > limits.params
        is_too_long = seconds + cost / 2 > most_seconds
        is_too_large = memory + added_bytes > room and added_bytes > memory / 20
        if trials and (is_full or is_too_long or is_too_large):
            yield Plan(trials, name, costs, memory)
            trials, costs, samples = [], [], set()
            params, seconds, memory = 0, 0.0, 0.0
            added_bytes = model_bytes + data_bytes(trial)
        trials.append(trial)
        costs.append(cost)
        samples.add(sample)
        params += trial.design.params
        seconds += cost
        memory += added_bytes
    yield Plan(trials, name, costs, memory)
