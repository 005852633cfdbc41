"""What `dry_run=true` prints."""

from collections.abc import Sequence

from uat.sweep.memory import WORKER_BYTES
from uat.sweep.plan import Plan
from uat.trial import Skipped, Trial

_MOST_LISTED = 30


def describe(trials: Sequence[Trial], skipped: Sequence[Skipped], plans: Sequence[Plan], workers: int) -> str:
    """`trials` are those that can be fitted, whether or not they are finished."""
    lines = [f"  {trial.name}  {trial.design.params:,} parameters" for trial in trials[:_MOST_LISTED]]
    lines += [f"  {each.name}  skipped: {each.reason}" for each in skipped[:_MOST_LISTED]]
    total, to_run = len(trials) + len(skipped), sum(len(plan.trials) for plan in plans)
    if total > len(lines):
        lines.append(f"  and {total - len(lines):,} more")
    lines.append(
        f"{total:,} trials: {to_run:,} to run, {len(trials) - to_run:,} finished already, {len(skipped):,} skipped."
    )
    busy = min(workers, len(plans))
    times = [sum(plan.costs) for plan in plans]
    seconds = 1 + max([sum(times) / workers, *times])
    memory = sum(sorted((plan.memory for plan in plans), reverse=True)[:busy]) + busy * WORKER_BYTES
    needs = f"in up to {memory / 1e9:.1f} GB of memory and roughly {_duration(seconds)}"
    lines.append(f"{len(plans):,} packs on {busy} workers, {needs}.")
    return "\n".join(lines)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
