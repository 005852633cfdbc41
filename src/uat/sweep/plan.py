"""Dividing trials into packs."""

import collections
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from uat.errors import UatError
from uat.models.network import Network
from uat.sweep.cost import cost, values
from uat.sweep.memory import WORKER_BYTES, data_bytes, model_bytes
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
_PACK_BYTES = 3e8
"""On the CPU a pack gains nothing from being larger."""
_WORTH_SHARING = 10**5
"""Rows times columns."""
_MOST_LISTED = 30


@dataclass(frozen=True)
class _Limits:
    members: int
    params: float
    seconds: float
    memory: float


@dataclass(frozen=True)
class Plan:
    """The trials of one pack."""

    trials: list[Trial]
    costs: list[float]
    memory: float
    """Estimated bytes."""

    def only(self, indices: Sequence[int]) -> "Plan":
        share = len(indices) / len(self.trials) if self.trials else 0.0
        return Plan(
            [self.trials[index] for index in indices], [self.costs[index] for index in indices], self.memory * share
        )

    def without(self, names: Collection[str]) -> "Plan":
        return self.only([index for index, trial in enumerate(self.trials) if trial.name not in names])

    def halves(self) -> list["Plan"]:
        middle, indices = len(self.trials) // 2, range(len(self.trials))
        return [self.only(half) for half in (indices[:middle], indices[middle:]) if half]


Costed = list[tuple[Trial, float]]


def plan(trials: Sequence[Trial], device: str, workers: int, memory: float) -> list[Plan]:
    """Packs, the costliest first. Each of the workers has `memory` bytes."""
    groups: dict[tuple[object, ...], Costed] = {}
    for trial in trials:
        key: tuple[object, ...] = (trial.settings.model.name,)
        if "optim.name" in trial.keys and isinstance(net := trial.design, Network):
            # Torch stacks networks of one architecture. On the CPU it gains nothing from sharing a pack with others.
            stacked = None if _on_kernel(trial, device) or device != "cpu" else net
            alone = net.moody or not METHODS[trial.settings.optim.name].fused
            key = (trial.name,) if alone else (*shared_settings(trial.settings), stacked)
        groups.setdefault((id(trial.source), *key), []).append((trial, cost(trial)))
    total = sum(each for group in groups.values() for _, each in group)
    share, room = max(total / workers / _PACKS_PER_WORKER, _SMALLEST_SHARE), min(memory, _PACK_BYTES)
    plans: list[Plan] = []
    for group in groups.values():
        first = group[0][0]
        if "optim.name" not in first.keys:
            plans += _split(
                sorted(group, key=lambda pair: pair[0].settings.data.seed or 0), _Limits(256, math.inf, share, room)
            )
        elif _on_kernel(first, device):
            # Like sizes go together, unless the data are so large that sharing them matters more.
            large = values(first) > _WORTH_SHARING
            group.sort(key=lambda pair: (large * pair[0].settings.seed, -pair[1], pair[0].settings.seed))
            plans += _split(group, _Limits(128, 2**15, share, room))  # weights, moments and gradients stay in cache
        else:
            limits = _Limits(
                4096, math.inf, max(3 * total / workers, _TORCH_SHARE), room if device == "cpu" else memory / 2
            )
            plans += _split(_with_torch_overhead(group), limits)
    for each in plans:
        if each.memory > memory * workers:
            sizes = f"about {each.memory / 1e9:.1f} GB of memory, and {memory * workers / 1e9:.1f} GB are free"
            raise UatError(f"{each.trials[0].name} needs {sizes}. Use a smaller model or fewer rows.")
    return sorted(plans, key=lambda each: -sum(each.costs))


def _on_kernel(trial: Trial, device: str) -> bool:
    return isinstance(trial.design, Network) and uses_kernel(trial.design, trial.settings.backend, device)


def _with_torch_overhead(group: Costed) -> Costed:
    """Architectures together, and each step's fixed cost shared among those that are stacked."""
    alike = collections.Counter(trial.design for trial, _ in group)
    steps, order = group[0][0].settings.train.steps or 0, {design: index for index, design in enumerate(alike)}
    costed = ((trial, 3 * each + 5e-4 * steps / alike[trial.design]) for trial, each in group)
    return sorted(costed, key=lambda pair: order[pair[0].design])


def _split(group: Costed, limits: _Limits) -> Iterator[Plan]:
    trials, costs, params, seconds, memory, feeds = list[Trial](), list[float](), 0, 0.0, 0.0, set[object]()
    for trial, each in group:
        assert trial.design
        feed, model = (trial.settings.data, trial.settings.seed), model_bytes(trial)
        size = model + (0.0 if feed in feeds else data_bytes(trial))
        full = len(trials) >= limits.members or params + trial.design.params > limits.params
        if trials and (
            full or seconds + each / 2 > limits.seconds or (memory + size > limits.memory and size > memory / 20)
        ):
            yield Plan(trials, costs, memory)
            trials, costs, params, seconds, memory, feeds, size = [], [], 0, 0.0, 0.0, set(), model + data_bytes(trial)
        trials.append(trial)
        costs.append(each)
        feeds.add(feed)
        params, seconds, memory = params + trial.design.params, seconds + each, memory + size
    yield Plan(trials, costs, memory)


def describe(trials: Sequence[Trial], finished: int, plans: Sequence[Plan], workers: int) -> str:
    """What `dry_run=true` prints."""
    lines = [
        f"  {trial.name}  {f'{trial.design.params:,} parameters' if trial.design else f'skipped: {trial.obstacle}'}"
        for trial in trials[:_MOST_LISTED]
    ]
    lines += [f"  and {len(trials) - _MOST_LISTED:,} more"] * (len(trials) > _MOST_LISTED)
    times, busy = [sum(each.costs) for each in plans], min(workers, len(plans))
    seconds = 1 + max([sum(times) / workers, *times])
    memory = sum(sorted(each.memory for each in plans)[::-1][:busy]) + busy * WORKER_BYTES
    length = (
        f"{seconds:.0f} s"
        if seconds < 120
        else f"{seconds / 60:.0f} min"
        if seconds < 7200
        else f"{seconds / 3600:.0f} h"
    )
    skipped, to_run = sum(bool(trial.obstacle) for trial in trials), sum(len(each.trials) for each in plans)
    return "\n".join(
        [
            *lines,
            f"{len(trials):,} trials: {to_run:,} to run, {finished:,} finished already, {skipped:,} skipped.",
            f"{len(plans):,} packs on {busy} workers, in up to {memory / 1e9:.1f} GB of memory and roughly {length}.",
        ]
    )
