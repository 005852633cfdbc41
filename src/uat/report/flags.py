"""Reasons to doubt a panel's answer."""

import collections
import math
from collections.abc import Iterator

from uat.losses import find_loss
from uat.report.answers import floor_of
from uat.report.groups import Panel, repeat_of

_ENOUGH_SEEDS = 5


def _names(names: list[str]) -> str:
    listed = "; ".join(names[:4])
    return f"{listed}; and {len(names) - 4} more" if len(names) > 4 else listed


def _edges(panel: Panel) -> Iterator[str]:
    ends: dict[str, list[str]] = {}
    for point in panel.front:
        rates = {record.settings["optim.lr"] for record in point.tried if "optim.lr" in record.settings}
        picks = [record.settings.get("optim.lr") for record in point.chosen.values()]
        if len(rates) > 1:
            for end, rate in (("lowest", min(rates)), ("highest", max(rates))):
                if picks.count(rate) > 0.7 * len(picks):
                    ends.setdefault(f"the {end} tried, {rate:g}", []).append(point.name)
    for end, names in ends.items():
        yield f"The best learning rate is at the edge of its grid ({end}) for {_names(names)}. Extend the grid."


def flags(panel: Panel) -> Iterator[str]:
    counts, settings = collections.Counter(record.status for record in panel.records), panel.sample.settings
    if bad := [f"{counts[status]} {status}" for status in ("diverged", "failed") if counts[status]]:
        yield (
            f"Of {len(panel.records)} trials, {' and '.join(bad)}. A seed with no other trial counts as infinitely bad."
        )
    best = min(point.median("val_rmse") for point in panel.points)
    if (
        panel.sample.spread < best < math.inf
        and not find_loss(settings.get("train.loss", "mse")).robust
        and "data.log" not in settings
    ):
        yield f"Even the best validation RMSE, {best:.3g}, is worse than always predicting the mean."
    yield from _edges(panel)
    networks = [
        record.settings for record in panel.records if record.settings.get("optim.name") not in (None, "precise")
    ]
    if (
        networks
        and (settings.get("data.noise") or panel.overlap)
        and not any(each["optim.weight_decay"] for each in networks)
    ):
        yield (
            "The data may be noisy, and no weight decay was tried. "
            "Decay alone can erase a difference between architectures."
        )
    chosen = [record for point in panel.points for record in point.chosen.values()]
    if improving := sum(record.results.get("ended") == "still_improving" for record in chosen):
        yield (
            f"{improving} of the {len(chosen)} trials compared were still improving when "
            "their steps ran out, so the errors measure the optimiser too."
        )
    for floor in ("noise", "rounding"):
        if names := [point.name for point in panel.points if floor_of(point) == floor]:
            yield (
                f"Errors are at the {floor} floor for {_names(names)}. "
                "Differences there mean little, and exponents leave them out."
            )
    if len({repeat_of(record)[1] for record in chosen}) == 1 < len({repeat_of(record) for record in chosen}):
        yield "All seeds share one sample or split, so intervals cover the luck of training and not that of the data."
    if (seeds := min(len(point.chosen) for point in panel.points)) < _ENOUGH_SEEDS and len(panel.points) > 1:
        yield (
            f"Too few seeds: {seeds}. Use {_ENOUGH_SEEDS} or more, "
            f"as in 'seed=range({_ENOUGH_SEEDS})', to tell architectures apart."
        )
