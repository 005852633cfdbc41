"""Dividing trials into packs."""

import dataclasses
import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from uat.engines.choice import ENGINES
from uat.engines.engine import Engine, PackLimits
from uat.search import expected_steps
from uat.sweep.costs import (
    HOST_SECONDS,
    Placement,
    group_seconds,
    model_bytes,
    sample_size,
    sharing_groups,
    trial_bytes,
)
from uat.sweep.machine import Machine
from uat.sweep.memory import data_bytes
from uat.sweep.progress import Unscored
from uat.trial import Skipped, Trial

_CLOSED_FORM = PackLimits(trials=256)
_SCORING = PackLimits(trials=48)
_SMALLEST_SHARE = 1.0
"""A factor on each engine's shortest pack."""
_PACK_BYTES = 3e8
"""On the CPU a pack gains nothing from being larger."""
_WORTH_SHARING = 10**5
"""Values in a sample."""


@dataclass(frozen=True)
class Plan:
    """The plan of one pack: its trials, where they run, and what that takes."""

    trials: list[Trial]
    placement: Placement
    costs: list[float]
    """Each trial's estimated seconds."""
    memory: float
    """Estimated bytes."""
    unscored: Sequence[Unscored] = ()
    """One for each trial, if only their scoring is left to do."""

    def only(self, indices: Sequence[int]) -> Plan:
        return dataclasses.replace(
            self,
            trials=[self.trials[index] for index in indices],
            costs=[self.costs[index] for index in indices],
            memory=self.memory * len(indices) / max(len(self.trials), 1),
            unscored=[self.unscored[index] for index in indices if self.unscored],
        )

    def without(self, names: Collection[str]) -> Plan:
        return self.only([index for index, trial in enumerate(self.trials) if trial.name not in names])

    def halves(self) -> list[Plan]:
        middle, indices = len(self.trials) // 2, range(len(self.trials))
        return [self.only(half) for half in (indices[:middle], indices[middle:]) if half]

    def scoring(self, unscored: Mapping[str, Unscored]) -> list[Plan]:
        """The plans that score those of its networks on the CPU. Those with one sample go together."""
        trials = [trial for trial in self.trials if trial.name in unscored]
        pairs = [(trial, HOST_SECONDS) for trial in sorted(trials, key=lambda trial: trial.settings.seed)]
        plans = (
            _split(pairs, Placement(ENGINES["torch"], on_gpu=False), _SCORING, math.inf, _PACK_BYTES) if pairs else ()
        )
        return [dataclasses.replace(each, unscored=[unscored[trial.name] for trial in each.trials]) for each in plans]


def plan_packs(
    trials: Sequence[Trial], placements: Mapping[str, Placement], machine: Machine
) -> tuple[list[Plan], list[Skipped]]:
    """Packs, those for GPUs and the costliest first; and the trials that are too large."""
    fitting, too_large = [], []
    for trial in trials:
        engine, on_gpu = placements[trial.name]
        needed, free = trial_bytes(trial, engine), machine.gpus.memory if on_gpu else machine.memory * machine.workers
        if needed > free:
            sizes = f"about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are free"
            reason = f"{trial.design.label} needs {sizes}. Use a smaller model or fewer rows."
            too_large.append(Skipped(trial.name, trial.job, trial.to_dict(), reason))
        else:
            fitting.append(trial)

    costed = [
        (placement, group, group_seconds(group, placement, machine))
        for placement, group in sharing_groups(fitting, placements)
    ]
    on_cores = sum(sum(costs) for placement, _, costs in costed if not placement.on_gpu)
    on_gpus = sum(sum(costs) for placement, _, costs in costed if placement.on_gpu)
    plans: list[Plan] = []
    for placement, group, costs in costed:
        limits = placement.engine.limits if placement.engine else _CLOSED_FORM
        seconds_per_worker = on_gpus / len(machine.gpus.names) if placement.on_gpu else on_cores / machine.workers
        seconds = max(seconds_per_worker / limits.per_worker, _SMALLEST_SHARE * limits.least_seconds)
        seconds = min(seconds, limits.step_seconds * max(expected_steps(group[0]), 1))
        room = machine.gpus.memory / 2 if placement.on_gpu else min(machine.memory, _PACK_BYTES)
        plans += _split(_in_packing_order(group, costs, placement.engine), placement, limits, seconds, room)
    return sorted(plans, key=lambda each: (not each.placement.on_gpu, -sum(each.costs))), too_large


def _in_packing_order(trials: list[Trial], costs: list[float], engine: Engine | None) -> list[tuple[Trial, float]]:
    """Like networks go together, the costliest first. Where sharing rows matters more, like seeds do."""
    pairs = list(zip(trials, costs, strict=True))
    first_seen = {design: index for index, design in enumerate(dict.fromkeys(trial.design for trial in trials))}
    if engine is None:
        return sorted(pairs, key=lambda pair: pair[0].settings.data.seed or 0)
    pairs.sort(key=lambda pair: (-pair[1], first_seen[pair[0].design], pair[0].settings.seed))
    rows_are_costly = sample_size(trials[0]) > _WORTH_SHARING or trials[0].settings.train.batch_size
    if rows_are_costly and math.isfinite(engine.limits.params):
        pairs.sort(key=lambda pair: pair[0].settings.seed)
    return pairs


def _split(
    pairs: list[tuple[Trial, float]], placement: Placement, limits: PackLimits, most_seconds: float, room: float
) -> Iterator[Plan]:
    trials: list[Trial] = []
    costs: list[float] = []
    samples: set[Hashable] = set()
    params, seconds, memory = 0, 0.0, 0.0
    for trial, cost in pairs:
        sample = trial.settings.data, trial.settings.seed
        its_bytes = model_bytes(trial, placement.engine)
        added_bytes = its_bytes + (0.0 if sample in samples else data_bytes(trial))
        is_full = len(trials) >= limits.trials or params + trial.design.params > limits.params
        is_too_long = seconds + cost / 2 > most_seconds
        is_too_large = memory + added_bytes > room and added_bytes > memory / 20
        if trials and (is_full or is_too_long or is_too_large):
            yield Plan(trials, placement, costs, memory)
            trials, costs, samples = [], [], set()
            params, seconds, memory = 0, 0.0, 0.0
            added_bytes = its_bytes + data_bytes(trial)
        trials.append(trial)
        costs.append(cost)
        samples.add(sample)
        params += trial.design.params
        seconds += cost
        memory += added_bytes
    yield Plan(trials, placement, costs, memory)
