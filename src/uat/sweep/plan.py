"""Dividing trials into packs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class _Limits:
    members: int
    params: int


_KERNEL_LIMITS = _Limits(members=128, params=2**15)  # weights, moments and gradients stay in the L2 cache
_TORCH_LIMITS = _Limits(members=1024, params=2**24)


@dataclass(frozen=True)
class Plan:
    """The trials of one pack."""

    trials: list[Trial]
    costs: list[float]


def cost(trial: Trial) -> float:
    """A rough time in seconds on one core. It balances packs and paces the progress bar."""
    assert trial.design and trial.source
    net, train = trial.design, trial.settings.train
    rows, val, test = trial.source.sizes(trial.settings.data)
    per_point = 6.0 * net.params + (60 if net.unit.function in ("relu", "identity") else 150) * sum(net.widths)
    per_point *= (2 if trial.settings.dtype == "float64" else 1) / 1e11
    gradient = per_point * (min(train.batch_size or rows, rows) + 32)
    step = METHODS[trial.settings.optim.name].step_seconds(net.params, rows * net.outputs, gradient)
    return 1e-3 + (train.steps or 0) * step + per_point * (rows + val + test)


def plan(trials: Sequence[Trial], device: str, workers: int) -> list[Plan]:
    """Packs, the costliest first."""
    groups: dict[tuple[object, ...], list[tuple[Trial, float]]] = {}
    for trial in trials:
        groups.setdefault(shared_settings(trial.settings), []).append((trial, cost(trial)))
    total = sum(each for group in groups.values() for _, each in group)
    plans: list[Plan] = []
    for group in groups.values():
        if not METHODS[group[0][0].settings.optim.name].fused:
            plans += [Plan([trial], [each]) for trial, each in group]
        elif uses_kernel(group[0][0].settings.backend, device):
            group.sort(key=lambda pair: (-pair[1], pair[0].settings.seed))
            plans += _split(group, _KERNEL_LIMITS, max(total / workers / _PACKS_PER_WORKER, _SMALLEST_SHARE))
        else:
            # Torch stacks neighbours with one architecture, and gains from every one that it can stack.
            group.sort(key=lambda pair: (-pair[1], repr(pair[0].design)))
            plans += _split(group, _TORCH_LIMITS, total / workers / min(workers, 2))
    return sorted(plans, key=lambda each: -sum(each.costs))


def _split(group: list[tuple[Trial, float]], limits: _Limits, share: float) -> Iterator[Plan]:
    current, params, spent, feeds = Plan([], []), 0, 0.0, dict[object, int]()
    for trial, each in group:
        assert trial.design and trial.source
        feed = trial.settings.data, trial.settings.seed
        columns = len(trial.source.input_names) + len(trial.source.output_names)
        values = sum(trial.source.sizes(trial.settings.data)) * columns
        full = len(current.trials) >= limits.members or params + trial.design.params > limits.params
        crowded = feed not in feeds and max([values, *feeds.values()]) * (len(feeds) + 1) > _MOST_VALUES
        if current.trials and (full or crowded or spent + each / 2 > share):
            yield current
            current, params, spent, feeds = Plan([], []), 0, 0.0, {}
        current.trials.append(trial)
        current.costs.append(each)
        params, spent, feeds[feed] = params + trial.design.params, spent + each, values
    yield current
