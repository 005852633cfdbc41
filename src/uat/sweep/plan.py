"""Dividing trials into packs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from uat.sweep.cost import cost, values
from uat.sweep.trials import Trial
from uat.training.backend import uses_kernel
from uat.training.methods import METHODS
from uat.training.pack import shared_settings

_PACKS_PER_WORKER = 8
"""Enough that the workers finish at about the same time."""
_SMALLEST_SHARE = 0.05
"""Seconds. Splitting finer than this only adds overhead."""
_MOST_VALUES = 2**25
"""Rows times columns that one pack may stage."""
_WORTH_SHARING = 10**5


@dataclass(frozen=True)
class _Limits:
    members: int
    params: int


_KERNEL_LIMITS = _Limits(members=128, params=2**15)  # weights, moments and gradients stay in the L2 cache
_CLASSICAL_LIMITS = _Limits(members=256, params=2**40)
_TORCH_LIMITS = _Limits(members=1024, params=2**24)


@dataclass(frozen=True)
class Plan:
    """The trials of one pack."""

    trials: list[Trial]
    costs: list[float]


def plan(trials: Sequence[Trial], device: str, workers: int) -> list[Plan]:
    """Packs, the costliest first."""
    groups: dict[tuple[object, ...], list[tuple[Trial, float]]] = {}
    for trial in trials:
        key = shared_settings(trial.settings) if "optim.name" in trial.keys else (trial.settings.model.name,)
        groups.setdefault((id(trial.source), *key), []).append((trial, cost(trial)))
    total = sum(each for group in groups.values() for _, each in group)
    plans: list[Plan] = []
    for group in groups.values():
        settings, fine_share = group[0][0].settings, max(total / workers / _PACKS_PER_WORKER, _SMALLEST_SHARE)
        if not METHODS[settings.optim.name].fused:
            plans += [Plan([trial], [each]) for trial, each in group]
        elif "optim.name" not in group[0][0].keys:
            group.sort(key=lambda pair: pair[0].settings.data.seed or 0)
            plans += _split(group, _CLASSICAL_LIMITS, fine_share)
        elif uses_kernel(settings.backend, device):
            # Like sizes go together, unless the data are so large that sharing them matters more.
            large = values(group[0][0]) > _WORTH_SHARING
            group.sort(key=lambda pair: (large * pair[0].settings.seed, -pair[1], pair[0].settings.seed))
            plans += _split(group, _KERNEL_LIMITS, fine_share)
        else:
            # Torch stacks neighbours with one architecture, and gains from every one that it can stack.
            group.sort(key=lambda pair: (-pair[1], repr(pair[0].design)))
            plans += _split(group, _TORCH_LIMITS, total / workers / min(workers, 2))
    return sorted(plans, key=lambda each: -sum(each.costs))


def _split(group: list[tuple[Trial, float]], limits: _Limits, share: float) -> Iterator[Plan]:
    current, params, spent, feeds = Plan([], []), 0, 0.0, dict[object, int]()
    for trial, each in group:
        assert trial.design
        feed, size = (trial.settings.data, trial.settings.seed), values(trial)
        full = len(current.trials) >= limits.members or params + trial.design.params > limits.params
        crowded = feed not in feeds and max([size, *feeds.values()]) * (len(feeds) + 1) > _MOST_VALUES
        if current.trials and (full or crowded or spent + each / 2 > share):
            yield current
            current, params, spent, feeds = Plan([], []), 0, 0.0, {}
        current.trials.append(trial)
        current.costs.append(each)
        params, spent, feeds[feed] = params + trial.design.params, spent + each, size
    yield current
