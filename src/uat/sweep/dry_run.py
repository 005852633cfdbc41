"""What `dry_run=true` prints."""

from collections.abc import Sequence

from uat.sweep.machine import Machine
from uat.sweep.memory import WORKER_BYTES
from uat.sweep.plan import Plan
from uat.trial import Skipped, Trial

_MOST_LISTED = 30


def describe(trials: Sequence[Trial], skipped: Sequence[Skipped], plans: Sequence[Plan], machine: Machine) -> str:
    """`trials` are those that can be fitted, whether or not they are finished."""
    lines = [f"  {trial.name}  {trial.design.params:,} parameters" for trial in trials[:_MOST_LISTED]]
    lines += [f"  {each.name}  skipped: {each.reason}" for each in skipped[:_MOST_LISTED]]
    total, to_run = len(trials) + len(skipped), sum(len(plan.trials) for plan in plans)
    if total > len(lines):
        lines.append(f"  and {total - len(lines):,} more")
    lines.append(
        f"{total:,} trials: {to_run:,} to run, {len(trials) - to_run:,} finished already, {len(skipped):,} skipped."
    )
    for placement in dict.fromkeys(plan.placement for plan in plans):
        sizes = [len(plan.trials) for plan in plans if plan.placement == placement]
        engine = placement.engine.name if placement.engine else "closed form"
        lines.append(
            f"  {engine} on {placement.device}: {_counted(sum(sizes), 'trial')} in {_counted(len(sizes), 'pack')}"
        )

    on_cores = [plan for plan in plans if not plan.placement.on_gpu]
    on_gpus = [plan for plan in plans if plan.placement.on_gpu]
    cores, gpus = min(machine.workers, len(on_cores)), min(len(machine.gpus.names), len(on_gpus))
    seconds = 1 + _seconds(on_cores, cores)
    if gpus:
        seconds = max(seconds, machine.gpus.speeds.gpu_start_seconds + _seconds(on_gpus, gpus))
    memory = sum(sorted((plan.memory for plan in on_cores), reverse=True)[:cores]) + (cores + gpus) * WORKER_BYTES
    needs = f"in up to {memory / 1e9:.1f} GB of memory and roughly {_duration(seconds)}"
    lines.append(f"{_counted(len(plans), 'pack')} on {_counted(cores + gpus, 'worker')}, {needs}.")
    return "\n".join(lines)


def _seconds(plans: Sequence[Plan], workers: int) -> float:
    times = [sum(plan.costs) for plan in plans]
    return max([sum(times) / max(workers, 1), *times])


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
