"""Dividing trials into packs."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from uat.models.network import Network
from uat.sweep.cost import cost, values
from uat.sweep.trials import Trial
from uat.training.backend import uses_kernel
from uat.training.methods import METHODS
from uat.training.pack import shared_settings

_PACKS_PER_WORKER = 8
"""Enough that the workers finish at about the same time."""
_SMALLEST_SHARE = 0.05
"""Seconds. Splitting finer than this only adds overhead."""
_TORCH_SHARE = 10.0
"""Seconds. A shorter stack is not worth splitting."""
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
        key: tuple[object, ...] = (trial.settings.model.name,)
        if "optim.name" in trial.keys:
            # Torch stacks networks of one architecture. On the CPU it gains nothing from sharing a pack with others.
            stacked = None if _on_kernel(trial, device) or device != "cpu" else trial.design
            key = (*shared_settings(trial.settings), stacked, trial.name if _moody(trial) else "")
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
        elif _on_kernel(group[0][0], device):
            # Like sizes go together, unless the data are so large that sharing them matters more.
            large = values(group[0][0]) > _WORTH_SHARING
            group.sort(key=lambda pair: (large * pair[0].settings.seed, -pair[1], pair[0].settings.seed))
            plans += _split(group, _KERNEL_LIMITS, fine_share)
        else:
            plans += _split(_with_torch_overhead(group), _TORCH_LIMITS, max(3 * total / workers, _TORCH_SHARE))
    return sorted(plans, key=lambda each: -sum(each.costs))


def _on_kernel(trial: Trial, device: str) -> bool:
    return isinstance(trial.design, Network) and uses_kernel(trial.design, trial.settings.backend, device)


def _moody(trial: Trial) -> bool:
    return isinstance(trial.design, Network) and trial.design.moody


def _with_torch_overhead(group: list[tuple[Trial, float]]) -> list[tuple[Trial, float]]:
    """Architectures together, and each step's fixed cost shared among those that are stacked."""
    alike = collections.Counter(trial.design for trial, _ in group)
    steps, order = group[0][0].settings.train.steps or 0, {design: index for index, design in enumerate(alike)}
    return sorted(
        ((trial, 3 * each + 5e-4 * steps / alike[trial.design]) for trial, each in group),
        key=lambda pair: order[pair[0].design],
    )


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
