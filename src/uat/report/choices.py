"""What uat chose for the user, or would have if it had not been typed."""

from collections.abc import Iterable, Sequence
from typing import Any

from uat.records.record import Record

CHOICES = ("rate", "decay", "points", "batch", "best_step")


def choices_of(record: Record) -> dict[str, Any]:
    """Those of the `CHOICES` that apply to it."""
    values = record.values
    found = {
        "rate": values.get("optim.lr"),
        "decay": values.get("optim.weight_decay"),
        "points": record.rows[0] if record.rows else None,
        "batch": values.get("train.batch_size", "all" if record.uses_optimizer else None),
        "best_step": record.results.get("best_step"),
    }
    return {name: value for name, value in found.items() if value is not None}


def usual_choices(records: Iterable[Record]) -> dict[str, Any]:
    values: dict[str, list[Any]] = {}
    for record in records:
        for name, value in choices_of(record).items():
            values.setdefault(name, []).append(value)
    return {name: middle(found) for name, found in values.items()}


def middle(values: Sequence[Any]) -> Any:
    """The median, as a value that some trial had."""
    ordered = sorted(values, key=lambda value: (0, value) if isinstance(value, int | float) else (1, str(value)))
    return ordered[(len(ordered) - 1) // 2]


def choices_in_words(record: Record) -> str:
    chosen, steps = choices_of(record), record.results.get("steps")
    if "points" not in chosen:
        return ""
    words = [f"{chosen['points']:,} training points"]
    if batch := chosen.get("batch"):
        words.append("full batches" if batch == "all" else f"batches of {batch:,}")
    words += [
        f"{name} {chosen[key]:g}"
        for key, name in (("rate", "learning rate"), ("decay", "weight decay"))
        if key in chosen
    ]
    kept = f" Its weights are those of step {chosen['best_step']:,} of {steps:,}." if "best_step" in chosen else ""
    return f"It had {', '.join(words)}.{kept}"
