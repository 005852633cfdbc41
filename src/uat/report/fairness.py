"""Why a comparison must name no winner, whatever its interval, and the sweep that would put that right."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from uat.models.classical.grids import interpolates
from uat.optim.search import SHORTER
from uat.records.record import START_HISTORY, Record
from uat.records.table import cell
from uat.report.comparisons import Comparison, Side
from uat.report.flags import edge_of_grid, floor_of, times_above_limit
from uat.report.groups import is_table, optimizer_label
from uat.report.stats import times
from uat.settings import AUTO, LOGGING_KEYS, SEARCHED_KEYS, DataSettings

EQUIVALENT = 1.1
"""Errors within this ratio count as the same."""
_SAME_SIZE = 1.25
_INTERPOLATING = 1.5
"""A model has fitted its sample, more than the target, if its test error is so many times its training error."""
_GAINS_TO_COME = 1.5
"""How much of what it gained since its short probes a network is taken to gain again from longer training."""
_MORE_POINTS = 16
_SKILL = 1.01
"""A classifier has learnt something if its error is so many times lower than that of guessing."""
_NO_PART_OF_TRAINING = ("train.log_every", *LOGGING_KEYS)


@dataclass(frozen=True)
class Objection:
    why: str
    remedy: Mapping[str, list[Any]] | None = None
    """The values to sweep for both sides, by key. None if no sweep would help."""
    dropped: Collection[str] = ()
    """Keys that the remedy takes the place of."""


def _values(side: Side, key: str) -> list[Any]:
    return sorted({cell(record.settings.get(key)) for record in side.tried}, key=str)


def _listed(values: list[Any]) -> str:
    return ",".join(
        "unset" if each is None else f"{each:g}" if isinstance(each, float) else str(each) for each in values
    )


def _differing(comparison: Comparison, is_wanted: Callable[[str], bool]) -> list[str]:
    sides = comparison.first, comparison.second
    keys = {key for side in sides for record in side.tried for key in record.settings if is_wanted(key)}
    return sorted(key for key in keys if _values(sides[0], key) != _values(sides[1], key))


def _are_one_model(comparison: Comparison) -> bool:
    """If so, it is their training that is being compared."""
    return not _differing(comparison, lambda key: key.startswith("model.") and key != "model.start")


def _other_seeds(comparison: Comparison) -> Objection | None:
    first, second = comparison.first.logs.keys(), comparison.second.logs.keys()
    if first == second:
        return None
    return Objection(
        f"They were run on different seeds: {len(first)} and {len(second)}, with {len(first & second)} in common.",
        {"seed": sorted({seed for seed, _ in first | second})},
    )


def _other_points(comparison: Comparison) -> Objection | None:
    """Under `data.n_train=auto` they differ by optimiser, which is fair only where optimisers are compared."""
    first, second = (side.sample.settings for side in (comparison.first, comparison.second))
    points = [each.get("data.n_train", 0) for each in (first, second)]
    if (
        points[0] == points[1]
        or "data.n_train" in comparison.asked
        or ("optim.name" in first and "optim.name" in second)
    ):
        return None
    return Objection(f"They had {points[0]:,} and {points[1]:,} training points.", {"data.n_train": [min(points)]})


def _other_training(comparison: Comparison) -> Objection | None:
    """Two models must be trained and tuned alike. Two ways to train one model must be tuned alike."""
    first, second = comparison.first, comparison.second
    if not all("optim.name" in side.sample.settings for side in (first, second)):
        return None
    keys = _differing(comparison, lambda key: key.startswith(("optim.", "train.")) or key in ("dtype", START_HISTORY))
    keys = [key for key in keys if key not in (*comparison.asked, *_NO_PART_OF_TRAINING)]
    if _are_one_model(comparison):
        keys = ["optim.lr"] if "optim.lr" in keys and _have_unequal_grids(first, second) else []
    elif "optim.name" in keys:
        keys = ["optim.name"]  # the rest follows from it
    if not keys:
        return None
    differences = (f"{key} is {_listed(_values(first, key))} against {_listed(_values(second, key))}" for key in keys)
    remedy: dict[str, list[Any]] = {}
    for key in keys:
        tried = [record.settings.get(key) for side in (first, second) for record in side.tried]
        if key in SEARCHED_KEYS:
            remedy[key] = [AUTO]
        elif key == "train.steps":
            remedy[key] = [max(filter(None, tried), default=0)]
        elif key != START_HISTORY:
            remedy[key] = [value for place, value in enumerate(tried) if value not in tried[:place]]
    dropped = ["train.steps", "dtype"] if keys == ["optim.name"] else []
    return Objection(f"They were not trained alike: {'; '.join(differences)}.", remedy or None, dropped)


def _have_unequal_grids(first: Side, second: Side) -> bool:
    """Two optimisers may need different rates, but should have as many to choose from."""
    grids = [_values(side, "optim.lr") for side in (first, second)]
    return [None] not in grids and len({AUTO if AUTO in grid else len(grid) for grid in grids}) > 1


def _one_class_only(comparison: Comparison) -> Objection | None:
    if not any(record.results.get("test_majority_accuracy") == 1 for record in comparison.first.chosen.values()):
        return None
    return Objection("The test rows hold only the commonest class. It takes more rows of the others.")


def unfair(comparison: Comparison) -> Objection | None:
    """What is wrong with how the two were run."""
    checks = [_other_seeds, _one_class_only]
    if comparison.is_race:
        checks += [_other_points, _other_training]
    return next(filter(None, (check(comparison) for check in checks)), None)


# Each check below is for a comparison whose first side has won, or has come out as good as the second.


def _lost_seeds(comparison: Comparison) -> Objection | None:
    lost = sum(not math.isfinite(log) for log in comparison.first.logs.values())
    if not lost:
        return None
    why = f'"{comparison.first.name}" diverged or failed on {lost} of its seeds, which the ratio leaves out.'
    return Objection(why, {"optim.lr": [AUTO]} if "optim.lr" in comparison.first.sample.settings else None)


def _at_rounding_floor(comparison: Comparison) -> Objection | None:
    if any(floor_of(comparison.panel, side.chosen) != "rounding" for side in (comparison.first, comparison.second)):
        return None
    in_float32 = "float32" in (side.sample.settings["dtype"] for side in (comparison.first, comparison.second))
    return Objection("Both are exact to rounding error.", {"dtype": ["float64"]} if in_float32 else None)


def _rate_at_edge(comparison: Comparison) -> Objection | None:
    loser = comparison.second
    if "optim.lr" in comparison.asked or not (edge := edge_of_grid(loser.tried, loser.chosen)):
        return None
    return Objection(
        f'The best learning rate of "{loser.name}" is at the edge of its grid: {edge}.', {"optim.lr": [AUTO]}
    )


def _evaluates_the_target(comparison: Comparison) -> Objection | None:
    record = comparison.first.sample
    is_a_grid = record.settings["model.name"] == "piecewise_linear"
    on_knots = is_a_grid or record.settings.get("model.construction") == "interpolant"
    if not (on_knots and not is_table(record) and interpolates(record.frozen_settings())):
        return None
    why = f'"{comparison.first.name}" evaluates the target at its knots, where no other model may.'
    return Objection(why, {"model.least_squares": [True]} if is_a_grid else None)


def _is_larger(comparison: Comparison) -> Objection | None:
    sides = comparison.first, comparison.second
    larger, smaller = (round(side.median("params")) for side in sides)
    budgets = [side.sample.settings.get("model.params") for side in sides]
    is_chosen_so = comparison.at_equal_size or not comparison.second.series or comparison.second.series.kind == "linear"
    if is_chosen_so or larger <= _SAME_SIZE * smaller or budgets[0] == budgets[1] is not None:
        return None
    why = f'"{comparison.first.name}" has {larger:,} parameters and the other {smaller:,}; no size was tried for both.'
    return Objection(why, {"model.params": [larger]}, ("model.width", "model.degree", "model.knots", "model.trees"))


def sample_decided(comparison: Comparison) -> str:
    """With more data the loser's error would lie between its two. So it could win if the lower is low enough."""
    suffix, loser = comparison.panel.suffix, comparison.second
    train, test = loser.median(f"train_rmse{suffix}"), loser.median(f"test_rmse{suffix}")
    if test < _INTERPOLATING * train or train >= comparison.first.median(f"test_rmse{suffix}"):
        return ""
    rows = loser.sample.rows
    points = f"its {rows[0]:,} training points" if rows else "its training points"
    return (
        f'This is a verdict on the sample: "{loser.name}" nearly interpolates {points}, with an RMSE of {train:.2g} '
        f"there and {test:.2g} on test points, so more data could change the order."
    )


def _starved(comparison: Comparison) -> Objection | None:
    """A table has only its rows, so there the verdict stands, and says this."""
    record = comparison.second.sample
    if is_table(record) or _are_one_model(comparison) or not (why := sample_decided(comparison)):
        return None
    return Objection(why, {"data.n_train": [_more_points(record)]}, ("train.batch_size", "train.steps"))


def _more_points(record: Record) -> int | str:
    points = record.settings["data.n_train"]
    auto_gives_more = "data.n_train" not in record.automatic and "target.fn" not in record.settings
    is_in_batches = "optim.lr" in record.settings
    return AUTO if auto_gives_more and is_in_batches and points <= DataSettings().n_train else _MORE_POINTS * points


def _gain(side: Side) -> float:
    """The log of how many times its validation RMSE fell from its best short probe to its best full one."""
    if "optim.name" not in side.sample.settings:
        return 0.0
    gains = []
    for record in side.chosen.values():
        steps = record.settings.get("train.steps", 0)
        short = [probe.val_loss for probe in record.probes if probe.val_loss and probe.steps < steps]
        full = [probe.val_loss for probe in record.probes if probe.val_loss and probe.steps == steps]
        if short and full and min(short) > 0 < min(full):
            gains.append(math.log(min(short) / min(full)) / 2)
    return float(np.mean(gains)) if gains else math.nan


def _catching_up(comparison: Comparison) -> Objection | None:
    assert comparison.estimate
    lead, winner, loser = -comparison.estimate.mean, _gain(comparison.first), _gain(comparison.second)
    lead_to_come = lead + _GAINS_TO_COME * (winner - loser)
    margin = 0.0 if lead > math.log(EQUIVALENT) else -math.log(EQUIVALENT)
    column = f"train_rmse{comparison.panel.suffix}"
    fits_worse = comparison.second.median(column) > comparison.first.median(column)  # or else noise is in its way
    if _are_one_model(comparison) or not (fits_worse and lead_to_come < margin):
        return None
    settings = comparison.second.sample.settings
    return Objection(
        f'The optimiser decided it: "{comparison.second.name}" is catching up. {SHORTER} times the steps of its short '
        f"probes made its error {times(math.exp(loser))} times lower, and the other's {times(math.exp(winner))} times.",
        {"train.steps": [SHORTER * settings.get("train.steps", 0)]} if "train.steps" in settings else None,
    )


def _no_better_than_guessing(comparison: Comparison) -> Objection | None:
    panel, winner = comparison.panel, comparison.first
    if f"test_majority_rmse{panel.suffix}" not in winner.sample.results:
        return None
    if winner.median(f"test_rmse{panel.suffix}") < winner.median(f"test_majority_rmse{panel.suffix}") / _SKILL:
        return None
    return Objection("Neither does better than always guessing the majority.")


def against_the_winner(comparison: Comparison) -> Objection | None:
    """Why the first side's success may not be its own."""
    checks = [_lost_seeds]
    if comparison.is_race:
        checks += [_no_better_than_guessing, _at_rounding_floor, _evaluates_the_target, _is_larger]
        checks += [_rate_at_edge, _starved, _catching_up]
    return next(filter(None, (check(comparison) for check in checks)), None)


def optimiser_decided(comparison: Comparison) -> str:
    """Whether the loser's exact limit is below the winner's error."""
    loser = comparison.second
    above, limit = times_above_limit(loser.chosen), loser.median("limit_rmse")
    if not above or limit >= comparison.first.median("train_rmse"):
        return ""
    return (
        f'The optimiser decided it: under {optimizer_label(loser.sample.settings)}, "{loser.name}" ends {times(above)} '
        f"times above its exact limit, {limit:.2g}, which is below the other's error."
    )


def at_one_rate(comparison: Comparison) -> str:
    rates = _values(comparison.second, "optim.lr")
    if len(rates) > 1 or rates[0] in (None, AUTO) or _are_one_model(comparison):
        return ""
    return f"This holds at optim.lr={rates[0]:g}, the only rate tried."
