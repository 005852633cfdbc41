"""Reasons to doubt a problem's answer. They stand beside it."""

import collections
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from uat.data.dataset import FAR_FROM_THE_REST
from uat.losses import find_loss
from uat.records.record import Record
from uat.report.groups import Panel, Repeat, is_table, median, repeat_of, value
from uat.report.stats import times
from uat.settings import AUTO

ENOUGH_SEEDS = 5
_FAR_ABOVE_LIMIT = 2.0
_ROUNDING_ERRORS = 20
_EARLY = 0.75
"""A share of the steps."""


def _names(names: list[str]) -> str:
    listed = ", ".join(f'"{name}"' for name in names[:4])
    return f"{listed} and {len(names) - 4} more" if len(names) > 4 else listed


def floor_of(panel: Panel, chosen: Mapping[Repeat, Record], split: str = "val") -> str | None:
    """Whether these trials' error is as low as noise or rounding allows."""
    settings, error = next(iter(chosen.values())).settings, median(chosen, f"{split}_rmse{panel.suffix}")
    if (noise := settings.get("data.noise")) and error <= 1.1 * noise and "data.log" not in settings:
        return "noise"
    return "rounding" if error <= _ROUNDING_ERRORS * np.finfo(settings["dtype"]).eps * panel.spread else None


def times_above_limit(chosen: Mapping[Repeat, Record]) -> float | None:
    """If training left them far above it. Only one layer is known to be able to come near its limit."""
    record = next(iter(chosen.values()))
    limit, error = median(chosen, "limit_rmse"), median(chosen, "train_rmse")
    is_one_trained_layer = record.uses_optimizer and record.results.get("depth") == 1
    is_noiseless = not (is_table(record) or record.settings.get("data.noise"))
    is_far_above = 1e-7 * record.spread < limit < error / _FAR_ABOVE_LIMIT < math.inf
    return error / limit if is_one_trained_layer and is_noiseless and is_far_above else None


def rates_at_edges(panel: Panel) -> Iterator[str]:
    ends: dict[str, list[str]] = {}
    for point in panel.points:
        if edge := edge_of_grid(point.tried, point.chosen):
            ends.setdefault(edge, []).append(point.name)
    for end, names in ends.items():
        yield f"The best learning rate is at the edge of its grid ({end}) for {_names(names)}. Use optim.lr=auto."


def edge_of_grid(tried: Sequence[Record], chosen: Mapping[Repeat, Record]) -> str | None:
    """The end of a grid of learning rates that most seeds chose, if they did."""
    rates = {record.settings["optim.lr"] for record in tried if "optim.lr" in record.settings}
    if len(rates) < 2 or AUTO in rates:
        return None
    picks = [record.settings.get("optim.lr") for record in chosen.values()]
    ends = {"lowest": min(rates), "highest": max(rates)}
    return next(
        (f"the {end} tried, {rate:g}" for end, rate in ends.items() if picks.count(rate) > len(picks) / 2), None
    )


def unfinished_training(panel: Panel) -> Iterator[str]:
    chosen = [record for point in panel.points for record in point.chosen.values()]
    improving = sum(record.results.get("ended") == "still_improving" for record in chosen)
    if improving > len(chosen) / 4:
        yield (
            f"{improving} of the {len(chosen)} trials compared were still improving when "
            "their steps ran out, so the errors measure the optimiser too."
        )
    if poor := sum(record.is_worse_than_a_constant for record in chosen):
        yield f"{poor} of the {len(chosen)} trials compared fit their own training rows worse than a constant does."
    if above := {point: factor for point in panel.points if (factor := times_above_limit(point.chosen))}:
        furthest = max(above, key=above.__getitem__)
        yield (
            f"The optimiser sets the error of {len(above)} of the one-layer ReLU nets. The furthest from its exact "
            f'limit, "{furthest.name}", ends {times(above[furthest])} times above it.'
        )


def earlier_weights(panel: Panel) -> Iterator[str]:
    chosen = [record for point in panel.points for record in point.chosen.values()]
    early = [
        each
        for each in chosen
        if each.status == "ok" and value(each, "best_step") < _EARLY * value(each, "steps") < math.inf
    ]
    if len(early) > len(chosen) / 4:
        can_keep_the_last = any(record.settings.get("train.keep_best") for record in early)
        yield (
            f"{len(early)} of the {len(chosen)} trials compared kept their best weights on validation, from well "
            "before their last step. That hides overfitting, and so any double descent."
            + (" train.keep_best=false keeps the last weights." if can_keep_the_last else "")
        )


def outliers(panel: Panel) -> Iterator[str]:
    return (note for note in panel.example.notes if FAR_FROM_THE_REST in note)


def lost_trials(panel: Panel) -> Iterator[str]:
    counts = collections.Counter(record.status for record in panel.records)
    if bad := [f"{counts[status]} {status}" for status in ("diverged", "failed") if counts[status]]:
        yield (
            f"Of {len(panel.records)} trials, {' and '.join(bad)}. A seed with no other trial counts as infinitely bad."
        )


def unequal_seeds(panel: Panel) -> Iterator[str]:
    shared = panel.points[0].shared_seeds
    if not shared:
        yield "Few seeds or none are common to all the architectures, so each one's median is over its own."
    elif with_more := [point.name for point in panel.points if len(point.on_every_seed) > len(shared)]:
        yield (
            f"Medians are over the seeds that all architectures have, {len(shared)} of them. The further seeds of "
            f"{_names(with_more)} count only in verdicts."
        )


def worse_than_the_mean(panel: Panel) -> Iterator[str]:
    settings = panel.example.settings
    best = min(point.median(f"val_rmse{panel.suffix}") for point in panel.points)
    is_plain_regression = find_loss(settings.get("train.loss", "mse")).quadratic and "data.log" not in settings
    if 0 < panel.spread < best < math.inf and is_plain_regression:
        yield f"Even the best validation RMSE, {best:.3g}, is worse than always predicting the mean."


def no_decay(panel: Panel) -> Iterator[str]:
    networks = [record for record in panel.records if record.settings.get("optim.name") not in (None, "precise")]
    is_noisy = panel.example.settings.get("data.noise") or is_table(panel.example)
    if networks and is_noisy and not any(record.settings["optim.weight_decay"] for record in networks):
        yield (
            "The data may be noisy, and no weight decay was tried. "
            "Decay alone can erase a difference between architectures."
        )


def floors(panel: Panel) -> Iterator[str]:
    for floor in ("noise", "rounding"):
        if names := [point.name for point in panel.points if floor_of(panel, point.chosen) == floor]:
            yield (
                f"Errors are at the {floor} floor for {_names(names)}. "
                "Differences there mean little, and exponents leave them out."
            )


def too_few_samples(panel: Panel) -> Iterator[str]:
    repeats = {repeat_of(record) for record in panel.records}
    if len({data_seed for _, data_seed in repeats}) == 1 < len(repeats):
        yield "All seeds share one sample or split, so intervals leave out the chance in drawing the training rows."
    if (seeds := len(panel.points[0].chosen)) < ENOUGH_SEEDS and len(panel.points) > 1:
        yield (
            f"Too few seeds: {seeds}. Use {ENOUGH_SEEDS} or more, "
            f"as in 'seed=range({ENOUGH_SEEDS})', to tell architectures apart."
        )
