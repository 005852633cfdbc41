"""Why a win may not be the winner's own. In each comparison here, the first side leads or is as good as the second."""

import math

import numpy as np

from uat.models.classical.grids import interpolates
from uat.records.record import Record
from uat.report.checks.answer import edge_of_grid, floor_of
from uat.report.checks.fairness import Caveat
from uat.report.checks.qualifying import sample_decided
from uat.report.comparisons import Comparison, Side
from uat.report.groups import has, is_table
from uat.report.stats import times
from uat.search import SHORTER
from uat.settings import AUTO, SIZE_KEYS, DataSettings

EQUIVALENT = 1.1
"""Errors within this ratio count as the same."""
LOG_EQUIVALENT = math.log(EQUIVALENT)
_SAME_SIZE = 1.25
_GAINS_TO_COME = 1.5
"""How much of what it gained since its short probes a network is taken to gain again from longer training."""
_MORE_POINTS = 16
_SKILL = 1.01
"""A classifier has learnt something if its error is so many times lower than that of guessing."""


def lost_seeds(comparison: Comparison) -> Caveat | None:
    lost = sum(not math.isfinite(log) for log in comparison.first.logs.values())
    if not lost:
        return None
    why = f'"{comparison.first.name}" diverged or failed on {lost} of its seeds, which the ratio leaves out.'
    return Caveat(why, {"optim.lr": [AUTO]} if "optim.lr" in comparison.first.example.settings else None)


def at_rounding_floor(comparison: Comparison) -> Caveat | None:
    if any(
        floor_of(comparison.panel, side.chosen, "test") != "rounding" for side in (comparison.first, comparison.second)
    ):
        return None
    in_float32 = "float32" in (side.example.settings["dtype"] for side in (comparison.first, comparison.second))
    return Caveat("Both are exact to rounding error.", {"dtype": ["float64"]} if in_float32 else None)


def rate_at_edge(comparison: Comparison) -> Caveat | None:
    loser = comparison.second
    edge = edge_of_grid(loser.tried, loser.chosen)
    if "optim.lr" in comparison.varied_keys or not edge:
        return None
    return Caveat(f'The best learning rate of "{loser.name}" is at the edge of its grid: {edge}.', {"optim.lr": [AUTO]})


def evaluates_the_target(comparison: Comparison) -> Caveat | None:
    side = comparison.first
    record = side.example
    is_a_grid = record.settings["model.name"] == "piecewise_linear"
    on_knots = is_a_grid or record.settings.get("model.construction") == "interpolant"
    if not (on_knots and not is_table(record) and interpolates(record.typed_settings())):
        return None
    why = f'"{side.name}" evaluates the target at its knots, where no other model may.'
    return Caveat(why, {"model.least_squares": [True]} if is_a_grid else None)


def is_larger(comparison: Comparison) -> Caveat | None:
    sides = comparison.first, comparison.second
    larger, smaller = (round(side.median("params")) for side in sides)
    budgets = [side.example.settings.get("model.params") for side in sides]
    is_chosen_so = comparison.at_equal_size or not comparison.second.series or comparison.second.series.kind == "linear"
    if is_chosen_so or larger <= _SAME_SIZE * smaller or budgets[0] == budgets[1] is not None:
        return None
    why = f'"{comparison.first.name}" has {larger:,} parameters and the other {smaller:,}; no size was tried for both.'
    return Caveat(why, {"model.params": [larger]}, SIZE_KEYS)


def far_from_its_sizes(comparison: Comparison) -> Caveat | None:
    """An error that is interpolated from far away decides nothing, unless sizes that were tried agree."""
    winner, loser, params = comparison.first, comparison.second, comparison.params or 1
    budgets = [side.example.settings.get("model.params") for side in (winner, loser)]

    def is_far(side: Side) -> bool:
        return bool(side.between) and abs(math.log(side.median("params") / params)) > math.log(_SAME_SIZE)

    if not (is_far(winner) or is_far(loser)):
        return None
    tried_winner, tried_loser = winner, loser
    if None in budgets or budgets[0] != budgets[1]:  # then each at the size that speaks against the verdict
        tried_winner = winner.between[0] if is_far(winner) else winner
        tried_loser = loser.between[1] if is_far(loser) else loser
    if EQUIVALENT * tried_winner.median(winner.column) < tried_loser.median(loser.column):
        return None
    why = f'"{(winner if is_far(winner) else loser).name}" was tried at no size near {params:,} parameters.'
    return Caveat(why, {"model.params": [params]}, SIZE_KEYS)


def short_of_data(comparison: Comparison) -> Caveat | None:
    """A table has only its rows, so there the verdict stands, and says this."""
    record = comparison.second.example
    on_the_same_points = len(set(comparison.points)) == 1 or "data.n_train" in comparison.varied_keys
    if (
        is_table(record)
        or (comparison.is_of_one_model and on_the_same_points)
        or not (why := sample_decided(comparison))
    ):
        return None
    return Caveat(why, {"data.n_train": [_more_points(record)]}, ("train.batch_size", "train.steps"))


def _more_points(record: Record) -> int | str:
    points = record.settings["data.n_train"]
    auto_gives_more = "data.n_train" not in record.automatic and "target.fn" not in record.settings
    is_in_batches = "optim.lr" in record.settings
    return AUTO if auto_gives_more and is_in_batches and points <= DataSettings().n_train else _MORE_POINTS * points


def _gain(side: Side) -> float:
    """The log of how many times the root of its validation loss fell, from its short probes to its full ones."""
    if not side.example.uses_optimizer:
        return 0.0
    gains = []
    for record in side.chosen.values():
        steps = record.settings.get("train.steps", 0)
        short = [probe.val_loss for probe in record.probes if probe.val_loss and probe.steps < steps]
        full = [probe.val_loss for probe in record.probes if probe.val_loss and probe.steps == steps]
        if short and full and min(*short, *full) > 0:
            gains.append(math.log(min(short) / min(full)) / 2)
    return float(np.mean(gains)) if gains else math.nan


def catching_up(comparison: Comparison) -> Caveat | None:
    assert comparison.estimate
    lead, winner, loser = -comparison.estimate.mean, _gain(comparison.first), _gain(comparison.second)
    lead_to_come = lead + _GAINS_TO_COME * (winner - loser)
    margin = 0.0 if lead > LOG_EQUIVALENT else -LOG_EQUIVALENT
    column = f"train_rmse{comparison.panel.suffix}"
    fits_worse = comparison.second.median(column) > comparison.first.median(column)  # or else noise is in its way
    if comparison.is_of_one_model or not (fits_worse and lead_to_come < margin):
        return None
    settings = comparison.second.example.settings
    return Caveat(
        f'Longer training may change the order: "{comparison.second.name}" is catching up. With {SHORTER} times the '
        f"steps of a short run its error fell {times(math.exp(loser))} times, and the other's "
        f"{times(math.exp(winner))} times.",
        {"train.steps": [SHORTER * settings.get("train.steps", 0)]} if "train.steps" in settings else None,
    )


def no_better_than_guessing(comparison: Comparison) -> Caveat | None:
    panel, winner = comparison.panel, comparison.first
    error = "error_rate" if panel.is_by_accuracy else f"rmse{panel.suffix}"
    if not has(winner.example, f"test_majority_{error}"):
        return None
    if winner.median(f"test_{error}") < winner.median(f"test_majority_{error}") / _SKILL:
        return None
    return Caveat("Neither does better than always guessing the majority.")
