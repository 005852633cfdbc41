"""The answer, in sentences and in a table of error levels. Validation errors choose; test errors give the figures."""

import collections
import math
from collections.abc import Sequence

import numpy as np

from uat.records.answer import Answer, Statement
from uat.records.record import Record
from uat.report.checks.answer import floor_of
from uat.report.checks.blocking import evaluates_the_target
from uat.report.checks.table import doubts_about, notes_on_the_exponent, unfair
from uat.report.comparisons import MAJORITY, Comparison, Side, one_layer
from uat.report.groups import WORST_ERROR, Panel, Point, Series, has, tie_breaker, value
from uat.report.stats import TINY, Estimate, SharedVariance, as_ratio, logs, slope, times
from uat.report.verdicts import Verdict

_MOST_LEVELS = 4
_MOST_SIZES = 3
"""At which the sentences give one pair's verdicts."""


def levels(panel: Panel) -> list[float]:
    """Round error levels within the range that the front covers, from the coarsest steps that has three."""
    low, high = max(panel.front[-1].val, TINY), max(panel.front[0].val, TINY)
    low = max(low, high * (1e-3 if panel.is_by_accuracy else 1e-16))
    for steps in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7), np.arange(1, 10, 0.5), np.arange(1, 10, 0.1)):
        decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        found = [
            level for decade in decades for step in steps if low <= (level := float(f"{step:.1f}e{decade}")) <= high
        ]
        if len(found) >= 3:
            break
    return [found[round(index)] for index in np.linspace(len(found) - 1, 0, min(len(found), _MOST_LEVELS))]


def smallest(points: Sequence[Point], level: float) -> Point | None:
    """The first of some points, by rising size, that reaches a level."""
    return next((point for point in points if point.reached <= level * (1 + 1e-12)), None)


def _trial_to_use(point: Point) -> Record:
    return min(point.on_every_seed.values(), key=lambda record: (point.reached_by(record), *tie_breaker(record)))


def _winner(panel: Panel, verdicts: Sequence[Verdict], tolerance: float | None) -> Point | None:
    """The best architecture on validation, or the smallest that reaches the tolerance."""
    if not (panel.validated and panel.front):
        return None
    if tolerance:
        return smallest(panel.points, panel.shown(tolerance))
    return None if _has_no_fair_race(panel, verdicts) else panel.front[-1]


def _unfair_to_rivals(series: Series, verdicts: Sequence[Verdict]) -> list[Statement]:
    both_ways = (each for verdict in verdicts for each in (verdict.comparison, verdict.comparison.flipped))
    for comparison in (each for each in both_ways if each.first.name == series.name and each.compares_models):
        if caveat := unfair(comparison) or evaluates_the_target(comparison):
            return [Statement(f'That does not show it to be better than "{comparison.second.name}". {caveat.why}')]
    return []


def _at_tolerance(panel: Panel, verdicts: Sequence[Verdict], tolerance: float) -> list[Statement]:
    level, goal = panel.shown(tolerance), f"{panel.metric_name[0].upper()}{panel.metric_name[1:]} {tolerance:g}"
    goal += ", over all outputs in their own units," if len(panel.by_output) > 1 else ""
    if (best := smallest(panel.points, level)) is None:
        nearest, most = min(panel.points, key=lambda point: point.reached), panel.points[-1].params
        return [
            Statement(
                f"{goal} is not reached. No model of up to {most:,} parameters gets there on most of its seeds. "
                f"The nearest is {nearest.name}, at {panel.shown(nearest.reached):.3g} on validation."
            )
        ]
    record = _trial_to_use(best)
    columns = {split: f"{split}_{panel.metric}" for split in ("val", "test")}
    errors = ", ".join(
        f"{split} {panel.shown(value(record, name)):.3g}" for split, name in columns.items() if has(record, name)
    )
    errors += f"; the worst point found has {value(record, WORST_ERROR):.3g}" if WORST_ERROR in record.results else ""
    missed = " On test rows it misses the tolerance." if level < value(record, columns["test"]) < math.inf else ""
    return [
        Statement(f"{goal} is reached on validation by {best.name}, with the fewest parameters, {best.params:,}."),
        Statement(f"Use the trial {record.trial} ({errors}).{missed}"),
        *_unfair_to_rivals(panel.series_of(best), verdicts),
    ]


def figures_of(verdict: Verdict) -> str:
    estimate = verdict.comparison.estimate
    return estimate.text(verdict.interval, lambda log: times(as_ratio(log)), " times") if estimate else ""


def _named(side: Side, comparison: Comparison) -> str:
    if side.name == MAJORITY:
        return side.name
    size = "" if comparison.at_equal_size else f" with {round(side.median('params')):,} parameters"
    return f'"{side.name}"{size}'


def _said(verdict: Verdict, with_command: bool) -> Statement:
    """The worse side comes first, so that the ratio is above 1."""
    estimate = verdict.comparison.estimate
    verdict = verdict.flipped if estimate and estimate.mean < 0 else verdict
    comparison, metric = verdict.comparison, verdict.comparison.panel.metric_name
    metric = "odds of a wrong class" if comparison.panel.is_by_accuracy else metric
    worse, better = (_named(side, comparison) for side in (comparison.first, comparison.second))
    where = [f"at {comparison.params:,} parameters"] if comparison.at_equal_size else []
    where += [f"under {verdict.optimisers}"] if verdict.optimisers and comparison.compares_models else []
    ratio = f" {worse[0].upper()}{worse[1:]} has {figures_of(verdict)} the other's test {metric}." if estimate else ""
    if verdict.outcome == "second":
        claim = f"{better} is better than {worse}, which has {figures_of(verdict)} its test {metric}."
    elif verdict.outcome == "equivalent":
        claim = f"{worse} and {better} are equivalent.{ratio}"
    else:
        claim = f"it is undecided whether {better} is better than {worse}.{ratio}"
    text = " ".join(filter(None, [" ".join(where) + "," if where else "", claim, verdict.why]))
    return Statement(text[0].upper() + text[1:], verdict.command if with_command else "")


def _headline(panel: Panel, verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Those of the leader against the next best and against a line, of the best deep net, and of the majority class."""
    by_pair: dict[frozenset[Series | None], list[Verdict]] = {}
    for verdict in verdicts:
        by_pair.setdefault(frozenset((verdict.comparison.first.series, verdict.comparison.second.series)), []).append(
            verdict
        )
    best = panel.front[-1]
    leader, standing = panel.series_of(best), sorted(panel.series, key=lambda series: series.best.val)
    twins = ((series, twin) for series in standing if (twin := one_layer(panel, series)))
    runner_up = next((series for series in standing if series is not leader), None)
    line = next((series for series in standing if series.kind == "linear" and series is not leader), None)

    def nearest_the_best(rival: Series | None) -> list[Verdict]:
        found = by_pair.get(frozenset((leader, rival)), [])
        return sorted(found, key=lambda verdict: abs((verdict.comparison.params or 0) - best.params))[:1]

    of_depth = by_pair.get(frozenset(next(twins, ())), [])
    spread_out = [
        of_depth[round(place)] for place in np.linspace(0, len(of_depth) - 1, min(len(of_depth), _MOST_SIZES))
    ]
    chosen = [*nearest_the_best(runner_up), *nearest_the_best(None), *spread_out, *nearest_the_best(line)]
    return list({id(verdict): verdict for verdict in chosen}.values())


def _has_no_fair_race(panel: Panel, verdicts: Sequence[Verdict]) -> bool:
    leader = panel.series_of(panel.front[-1])
    own = [each for each in verdicts if leader in (each.comparison.first.series, each.comparison.second.series)]
    races = [each for each in own if each.comparison.compares_models]
    return bool(races) and all(unfair(each.comparison) for each in races)


def _lead(panel: Panel, verdicts: Sequence[Verdict]) -> Statement:
    best = panel.front[-1]
    if _has_no_fair_race(panel, verdicts):
        return Statement("No architecture is named as the best, since no fair comparison can be made.")
    columns = {column: heading for column, heading in panel.columns().items() if column.startswith("test_")}
    tested = ", ".join(f"{heading} {best.median(column):.3g}" for column, heading in columns.items())
    tested = f": median {tested}" if math.isfinite(best.test) else ""
    if "test_accuracy" in columns and has(panel.example, "test_majority_accuracy"):
        tested += f", where {MAJORITY} has an accuracy of {best.median('test_majority_accuracy'):.3g}"
    lead = "highest validation accuracy" if panel.is_by_accuracy else "lowest validation error"
    return Statement(f'The {lead} is that of "{best.name}", with {best.params:,} parameters{tested}.')


def answer_to(panel: Panel, verdicts: Sequence[Verdict], tolerance: float | None) -> Answer:
    """`verdicts` are the panel's own."""
    winner = _winner(panel, verdicts, tolerance)
    doubts = doubts_about(panel)
    for series in panel.series if winner and not tolerance else ():
        if (found := exponent(panel, series)) and (limit := notes_on_the_exponent(panel, found[1])):
            doubts.append(f'The exponent of "{series.name}" is {found[0].mean:.2g}. {limit}')
    named = (winner.name, _trial_to_use(winner).trial) if winner else ("", "")
    return Answer(panel.title, panel.measure, statements_on(panel, verdicts, tolerance), *named, doubts, tolerance)


def statements_on(panel: Panel, verdicts: Sequence[Verdict], tolerance: float | None = None) -> list[Statement]:
    """The first two say what won and how sure that is."""
    if not any(record.status == "ok" for record in panel.records):
        return [Statement("No trial finished.")]
    if not panel.validated:
        has_rows = "val_rmse" in panel.example.results
        why = "A true value of 0 has no relative error" if has_rows else "There are no validation rows"
        return [Statement(f"{why}, so nothing is chosen or ranked. The table lists every setting apart.")]
    if not panel.front:
        return [Statement("Every architecture diverged or failed on at least half its seeds.")]
    if tolerance:
        return _at_tolerance(panel, verdicts, tolerance)
    if not has(panel.example, f"test_{panel.metric}") and len(panel.series) > 1:
        return [_lead(panel, verdicts), Statement("There are no test errors, so there are no verdicts.")]
    headline = _headline(panel, verdicts)
    last_to_settle = next((each for each in reversed(headline) if each.command), None)
    statements = [_lead(panel, verdicts), *(_said(each, with_command=each is last_to_settle) for each in headline)]
    if len(verdicts) > len(headline):
        counts = collections.Counter(verdict.outcome for verdict in verdicts)
        statements.append(
            Statement(
                f"tables/verdicts.csv has all {len(verdicts):,} comparisons: {counts['first'] + counts['second']:,} "
                f"with a winner, {counts['equivalent']:,} equivalent and {counts['undecided']:,} undecided."
            )
        )
    return statements


def exponent(panel: Panel, series: Series) -> tuple[Estimate, list[Point]] | None:
    """The slope of log test error against log parameters, and the points that it was fitted to."""
    points = [point for point in series.points if not floor_of(panel, point.chosen)]
    if len(points) < 3 or panel.is_by_accuracy:
        return None
    errors = [logs(point.chosen, f"test_{panel.metric}") for point in points]
    estimate = slope([point.params for point in points], errors, SharedVariance.of_splits(points[0].tried))
    return (estimate, points) if estimate else None
