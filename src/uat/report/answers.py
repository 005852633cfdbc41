"""The answer, in sentences. Validation errors choose who is compared; test errors give the figures."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from uat.report.groups import Panel, Point, Series, value
from uat.report.stats import TINY, Estimate, curves, error_at, logs, needed, slope

_MOST_LEVELS = 4
_NEAR = 1.15
"""Sizes within this factor count as equal where neither series has a range to interpolate on."""
_AS_GOOD = 1.05


@dataclass(frozen=True)
class Claim:
    text: str
    different: bool = False
    """Whether it declares one model better than another."""


def levels(panel: Panel) -> list[float]:
    """Round error levels within the range that the front covers, from the coarsest ladder that has three."""
    low, high = max(panel.front[-1].val, TINY), max(panel.front[0].val, TINY)
    low = max(low, high * 1e-16)
    for ladder in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7), np.arange(1, 10, 0.5), np.arange(1, 10, 0.1)):
        decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        found = [
            level for decade in decades for step in ladder if low <= (level := float(f"{step:.1f}e{decade}")) <= high
        ]
        if len(found) >= 3:
            break
    return [found[round(index)] for index in np.linspace(len(found) - 1, 0, min(len(found), _MOST_LEVELS))]


def winner(panel: Panel, level: float) -> Point | None:
    return next((point for point in panel.front if point.val <= level), None)


def one_layer(panel: Panel, series: Series) -> Series | None:
    """The series that differs from a deeper one in depth alone."""
    twins = (each for each in panel.series if each.kind == series.kind and each.depth == 1 and each is not series)
    return next(twins, None)


def _rival(panel: Panel, series: Series, level: float) -> Series | None:
    """Its one-layer twin, or else the series that comes nearest on validation error."""

    def standing(other: Series) -> tuple[float, float]:
        return min((point.params for point in other.points if point.val <= level), default=math.inf), min(
            point.val for point in other.points
        )

    return one_layer(panel, series) or min(
        (each for each in panel.series if each is not series), key=standing, default=None
    )


def _comparisons(panel: Panel) -> int:
    """A winner is the best of many, so any pair of series could have ended up in any of the claims."""
    return max(math.comb(len(panel.series), 2), 1) * (_MOST_LEVELS + 2)


def _verdict(estimate: Estimate, comparisons: int) -> tuple[str, bool]:
    if estimate.sign(comparisons) or estimate.error == math.inf:
        return "", estimate.error < math.inf
    if estimate.sign():
        return " For the best of so many, that takes more seeds to confirm.", False
    return " The seeds cannot tell them apart.", False


def _how_many_more(panel: Panel, best: Series, level: float) -> Claim:
    if (rival := _rival(panel, best, level)) is None:
        return Claim("")
    name = "The one-layer net" if rival is one_layer(panel, best) else f"The next best, {rival.name},"
    best_curves, rival_curves = (curves(series.points, f"test_{panel.metric}") for series in (best, rival))
    seeds = best_curves.keys() & rival_curves.keys()
    if not seeds:
        return Claim(f" {name} shares no seed with it.")
    best_needs = {seed: needed(best_curves[seed], level) for seed in seeds}
    rival_needs = {seed: needed(rival_curves[seed], level) for seed in seeds}
    best_bounds = [bound for _, bound in best_needs.values()]
    rival_bounds = [bound for _, bound in rival_needs.values()]
    best_misses, rival_misses = (sum(bound > 0 for bound in bounds) for bounds in (best_bounds, rival_bounds))
    largest = rival.points[-1].params
    if best_misses:
        also = f" {name} misses it on {rival_misses}, with up to {largest:,} parameters." if rival_misses else ""
        return Claim(f" On test rows its series misses that level on {best_misses} of {len(seeds)} seeds.{also}")
    if min(rival_bounds) < 0:
        return Claim(
            f" {name} can get there at its smallest size, "
            f"{rival.points[0].params:,} parameters; sweep smaller ones to compare."
        )
    estimate = Estimate.of({seed: rival_needs[seed][0] - best_needs[seed][0] for seed in seeds}, panel.overlap)
    assert estimate
    if not (rival_misses or any(best_bounds)):
        verdict, different = _verdict(estimate, _comparisons(panel))
        return Claim(f" {name} needs {estimate.text(ratio=True)} as many.{verdict}", different)
    # A size beyond those tried stands in at the nearest one tried, which can only understate the ratio.
    statement = f"needs at least {estimate.text(ratio=True)} as many"
    if rival_misses:
        misses = f"does not get there within {largest:,} parameters on {rival_misses} of {len(seeds)} seeds"
        statement = f"{misses}, so it {statement}" if estimate.mean > 0 else misses
    different = estimate.sign(_comparisons(panel)) > 0
    unsure = "" if different or rival_misses == len(seeds) else " The seeds cannot tell them apart."
    return Claim(f" {name} {statement}.{unsure}", different)


def at_level(panel: Panel, level: float) -> Claim:
    goal = f"{panel.metric_name[0].upper()}{panel.metric_name[1:]} {level:g}"
    if (best := winner(panel, level)) is None:
        last, most = panel.front[-1], panel.points[-1].params
        return Claim(
            f"{goal} is never reached with up to {most:,} parameters. "
            f"The nearest is {last.name}, at {last.val:.3g} on validation."
        )
    tested = f" (test: {best.test:.3g})" if math.isfinite(best.test) else ""
    more = _how_many_more(panel, panel.series_of(best), level) if tested else Claim("")
    return Claim(
        f"{goal}: {best.name} gets there on validation with the fewest parameters, {best.params:,}{tested}.{more.text}",
        more.different,
    )


def at_equal_size(panel: Panel, deep: Series, shallow: Series, params: int) -> Estimate | None:
    """How many times lower the deep series' test error is, both interpolated to one parameter count."""
    deep_errors, shallow_errors = (
        {seed: error_at(curve, params) for seed, curve in curves(series.points, f"test_{panel.metric}").items()}
        for series in (deep, shallow)
    )
    return Estimate.of_ratio(shallow_errors, deep_errors, panel.overlap)


def shared_sizes(deep: Series, shallow: Series) -> list[int]:
    low, high = (
        max(each.points[0].params for each in (deep, shallow)),
        min(each.points[-1].params for each in (deep, shallow)),
    )
    if low > high:
        return [high] if low <= high * _NEAR else []
    return sorted({min(max(point.params, low), high) for point in deep.points})


def _depth(panel: Panel) -> Claim | None:
    """At the size of the best deep net, or as near to it as the one-layer net was tried."""
    for point in sorted(panel.points, key=lambda point: point.val):
        deep = panel.series_of(point)
        if (shallow := one_layer(panel, deep)) and (sizes := shared_sizes(deep, shallow)):
            params = min(max(point.params, sizes[0]), sizes[-1])
            break
    else:
        return None
    estimate = at_equal_size(panel, deep, shallow, params)
    if estimate is None:
        return None
    verdict, different = _verdict(estimate, _comparisons(panel))
    ratio = estimate.text(ratio=True)
    return Claim(
        f"At {params:,} parameters, the one-layer net has {ratio} the test error of {deep.name}.{verdict}", different
    )


def _linear(panel: Panel) -> Claim | None:
    lines = [point for point in panel.points if point.tried[0].settings["model.name"] == "linear"]
    others = [point for point in panel.points if point not in lines]
    if not lines or not others:
        return None
    line, best = (min(points, key=lambda point: point.val) for points in (lines, others))
    above, below = (logs(point.chosen, f"test_{panel.metric}") for point in (line, best))
    estimate = Estimate.of_ratio(above, below, panel.overlap)
    if estimate is None:
        return None
    verdict, different = _verdict(estimate, len(others) * (_MOST_LEVELS + 2))
    start = (
        f"A linear model does as well{' or better' if estimate.mean < 0 else ''}: it"
        if estimate.mean < math.log(_AS_GOOD)
        else "A linear model"
    )
    return Claim(
        f"{start} has {estimate.text(ratio=True)} the test error of the best other, {best.name}.{verdict}", different
    )


def answer(panel: Panel, tolerance: float | None = None) -> list[Claim]:
    if not any(record.status == "ok" for record in panel.records):
        return [Claim("No trial finished.")]
    if not panel.validated:
        why = (
            "There are no validation rows"
            if "val_rmse" not in panel.sample.results
            else "A true value of 0 has no relative error"
        )
        return [Claim(f"{why}, so nothing is chosen or ranked. The table lists every setting apart.")]
    if not panel.front:
        return [Claim("Every architecture diverged or failed on at least half its seeds.")]
    if tolerance:
        claims = [at_level(panel, tolerance)]
        if best := winner(panel, tolerance):
            record = min(best.chosen.values(), key=lambda record: value(record, f"val_{panel.metric}"))
            errors = ", ".join(
                f"{split} {value(record, f'{split}_{panel.metric}'):.3g}"
                for split in ("val", "test")
                if f"{split}_{panel.metric}" in record.results
            )
            misses = tolerance < value(record, f"test_{panel.metric}") < math.inf
            missed = " On test rows it misses the tolerance." if misses else ""
            claims.append(Claim(f"Use the trial {record.trial} ({errors}).{missed}"))
        return claims
    best = panel.front[-1]
    tested = f": test {panel.metric_name} {best.test:.3g}" if math.isfinite(best.test) else ""
    lowest = Claim(f"The best on validation is {best.name}, with {best.params:,} parameters{tested}.")
    each_level = [list(same)[-1] for _, same in itertools.groupby(levels(panel), lambda level: winner(panel, level))]
    found = [lowest, _linear(panel), _depth(panel), *(at_level(panel, level) for level in each_level)]
    return [claim for claim in found if claim]


def floor_of(point: Point) -> str | None:
    """Whether its validation error is as low as noise or rounding allows."""
    record, error = next(iter(point.chosen.values())), point.median("val_rmse")
    if error <= 1.1 * record.settings.get("data.noise", 0) and "data.log" not in record.settings:
        return "noise" if record.settings.get("data.noise") else "rounding"
    return "rounding" if error <= 20 * np.finfo(record.settings["dtype"]).eps * record.spread else None


def exponent(panel: Panel, series: Series) -> tuple[Estimate, int, int] | None:
    """The slope of log test error against log parameters, and the sizes that it was fitted between."""
    points = [point for point in series.points if not floor_of(point)]
    if len(points) < 3:
        return None
    whole = {
        seed: curve
        for seed, curve in curves(points, f"test_{panel.metric}").items()
        if len(set(curve[0])) == len(points)
    }
    with np.errstate(invalid="ignore"):
        estimate = Estimate.of({seed: slope(curve) for seed, curve in whole.items()}, panel.overlap)
    return (estimate, points[0].params, points[-1].params) if estimate else None
