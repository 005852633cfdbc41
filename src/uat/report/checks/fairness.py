"""Whether two sides were run alike. If not, their comparison names no winner, whatever its interval."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from uat.records.record import START_HISTORY
from uat.records.table import cell
from uat.report.commands import sweep_of
from uat.report.comparisons import Comparison, Side
from uat.report.groups import Repeat, is_table, repeat_of
from uat.report.stats import share_test_rows
from uat.settings import AUTO, LOGGING_KEYS, SEARCHED_KEYS, as_configured

_NO_PART_OF_TRAINING = ("train.log_every", *LOGGING_KEYS)


@dataclass(frozen=True)
class Caveat:
    why: str
    remedy: Mapping[str, list[Any]] | None = None
    """The values to sweep for both sides, by key. None if no sweep would help."""
    dropped: Collection[str] = ()
    """Keys that the remedy takes the place of."""


def _listed(grids: list[list[Any]]) -> str:
    def shown(value: Any) -> str:
        return "unset" if value is None else f"{value:g}" if isinstance(value, float) else str(value)

    return " or ".join(",".join(map(shown, grid)) for grid in grids)


def _grids(side: Side, key: str) -> list[list[Any]]:
    """The different sets of values that its seeds and sizes had to choose from."""
    grids: dict[tuple[Side, Repeat], set[Any]] = {}
    for size in side.sizes:
        for record in size.tried:
            grids.setdefault((size, repeat_of(record)), set()).add(cell(record.settings.get(key)))
    return sorted((sorted(grid, key=str) for grid in set(map(frozenset, grids.values()))), key=str)


def other_seeds(comparison: Comparison) -> Caveat | None:
    first, second = comparison.first.logs.keys(), comparison.second.logs.keys()
    if first & second:
        return None
    return Caveat("They have no seed in common.", {"seed": sorted({seed for seed, _ in first | second})})


def other_points(comparison: Comparison) -> Caveat | None:
    """Under `data.n_train=auto` they differ by optimiser, which is fair only where optimisers are compared."""
    first, second = comparison.points
    are_networks = all(side.example.uses_optimizer for side in (comparison.first, comparison.second))
    if first == second or "data.n_train" in comparison.varied_keys or are_networks:
        return None
    return Caveat(f"They had {first:,} and {second:,} training points.", {"data.n_train": [min(first, second)]})


def other_training(comparison: Comparison) -> Caveat | None:
    """Two models must be trained and tuned alike. Two ways to train one model must be tuned alike."""
    first, second = comparison.first, comparison.second
    if not all(side.example.uses_optimizer for side in (first, second)):
        return None
    keys = [
        key
        for key in comparison.keys("optim.", "train.", "data.sampling", "dtype", START_HISTORY)
        if key not in (*comparison.varied_keys, *_NO_PART_OF_TRAINING) and _grids(first, key) != _grids(second, key)
    ]
    if comparison.is_of_one_model:
        keys = ["optim.lr"] if "optim.lr" in keys and _have_unequal_grids(first, second) else []
    elif "optim.name" in keys:
        keys = ["optim.name"]  # the rest follows from it
    if not keys:
        return None
    differences = (f"{key} is {_listed(_grids(first, key))} against {_listed(_grids(second, key))}" for key in keys)
    both = sweep_of(as_configured(record.settings) for side in (first, second) for record in side.tried)
    remedy = {key: both[key] for key in keys if key in both}
    remedy |= {key: [AUTO] for key in keys if key in SEARCHED_KEYS}
    remedy |= {"train.steps": [max(both["train.steps"])]} if "train.steps" in keys else {}
    dropped = []
    if keys == ["optim.name"]:  # both get the better one, with its own defaults
        better = min((first, second), key=lambda side: side.median("val_rmse"))
        remedy = {key: better.values(key) for key in ("optim.name", "optim.cls") if key in better.example.settings}
        settings_of_either = comparison.keys("optim.", "train.", "dtype")
        dropped = [key for key in settings_of_either if key not in ("optim.name", "train.loss")]
    return Caveat(f"They were not trained alike: {'; '.join(differences)}.", remedy or None, dropped)


def _have_unequal_grids(first: Side, second: Side) -> bool:
    """Two optimisers may need different rates, but should have as many to choose from."""
    grids = [side.values("optim.lr") for side in (first, second)]
    return [None] not in grids and len({AUTO if AUTO in grid else len(grid) for grid in grids}) > 1


def one_class_only(comparison: Comparison) -> Caveat | None:
    if not any(record.results.get("test_majority_accuracy") == 1 for record in comparison.first.chosen.values()):
        return None
    return Caveat("The test rows hold only the commonest class. It takes more rows of the others.")


def largest_errors_unlike(comparison: Comparison) -> Caveat | None:
    first, second = comparison.first, comparison.second
    if "max_" not in first.column:
        return None
    if is_table(first.example) and share_test_rows(first.chosen):
        return Caveat("The seeds share their test rows, and the largest error on one set of rows has no interval.")
    if len({each.extremes for side in (first, second) for each in side.chosen.values() if each.status == "ok"}) > 1:
        return Caveat("Only one's largest error covers the corners and faces; the other is from release 0.1.", {})
    return None
