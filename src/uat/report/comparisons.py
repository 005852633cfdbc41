"""The pairs that a report compares. Validation errors choose them, and test errors give their ratios."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from uat.records.record import Record
from uat.records.table import cell
from uat.report.groups import Panel, Point, Repeat, Series, has, median, repeat_of
from uat.report.stats import Estimate, SharedVariance, logs

MAJORITY = "always guessing the majority"
_MOST_IN_ALL_PAIRS = 8
"""Among more series than this, only the best are all compared with each other."""


@dataclass(frozen=True, eq=False)
class Side:
    name: str
    column: str
    logs: Mapping[Repeat, float]
    """For each seed, the logarithm of its value in that column."""
    tried: Sequence[Record]
    """What validation error chose among."""
    chosen: Mapping[Repeat, Record]
    series: Series | None = None
    between: tuple[Side, ...] = ()
    """The smaller and the larger size, if its error is interpolated. All else is then of the nearer one."""

    @classmethod
    def of(cls, series: Series, point: Point) -> Side:
        column = f"test_{point.metric}"
        return cls(series.name, column, logs(point.on_every_seed, column), point.tried, point.on_every_seed, series)

    def on(self, seeds: Set[Repeat]) -> Side:
        """On these of its seeds, if it has others and any of these."""
        if not seeds or self.chosen.keys() == seeds:
            return self
        return replace(
            self,
            logs={seed: log for seed, log in self.logs.items() if seed in seeds},
            tried=[record for record in self.tried if repeat_of(record) in seeds],
            chosen={seed: record for seed, record in self.chosen.items() if seed in seeds},
            between=tuple(size.on(seeds) for size in self.between),
        )

    @property
    def example(self) -> Record:
        return self.tried[0]

    @property
    def sizes(self) -> tuple[Side, ...]:
        """The real ones that its error comes from."""
        return self.between or (self,)

    def values(self, key: str) -> list[Any]:
        """Those that a setting has in its trials."""
        return sorted({cell(record.settings.get(key)) for record in self.tried}, key=str)

    def median(self, column: str) -> float:
        return median(self.chosen, column)


@dataclass(frozen=True, eq=False)
class Comparison:
    panel: Panel
    first: Side
    second: Side
    estimate: Estimate | None
    """Of the log of the first's over the second's. None if no seed has both."""
    params: int | None = None
    """Of both, or of the larger."""
    at_equal_size: bool = False
    candidates: int = 1
    """The number of pairs that validation error picked this one from."""
    is_planned: bool = False
    """Whether it is one of the questions that the sweep was run for: of depth, or a study's."""
    compares_models: bool = True
    """Whether it is one model's test error against another's."""
    varied_keys: frozenset[str] = frozenset()
    """The keys in which a study has its sides differ on purpose."""

    @property
    def records(self) -> list[Record]:
        return [record for side in (self.first, self.second) for size in side.sizes for record in size.tried]

    @property
    def points(self) -> list[int]:
        """Each side's training points, or 0 for a table."""
        return [side.example.settings.get("data.n_train", 0) for side in (self.first, self.second)]

    def keys(self, *beginnings: str) -> list[str]:
        every_key = set().union(*(record.settings for record in self.records))
        return sorted(key for key in every_key if key.startswith(beginnings))

    @cached_property
    def is_of_one_model(self) -> bool:
        """If so, it is two ways of training that are compared."""
        keys = (key for key in self.keys("model.") if key != "model.start")
        return all(self.first.values(key) == self.second.values(key) for key in keys)

    @cached_property
    def flipped(self) -> Comparison:
        return replace(self, first=self.second, second=self.first, estimate=self.estimate and self.estimate.scaled(-1))


def on_shared_seeds(first: Side, second: Side) -> tuple[Side, Side]:
    seeds = first.logs.keys() & second.logs.keys()
    return first.on(seeds), second.on(seeds)


def ratio_of_test_errors(panel: Panel, first: Side, second: Side) -> Estimate | None:
    has_shares = first.column == f"test_rmse{panel.suffix}"
    output = panel.output_index if has_shares else None
    shared = SharedVariance.of_test_ratio(first.chosen, second.chosen, output, (first.column, second.column))
    return Estimate.of_ratio(first.logs, second.logs, shared)


def one_layer(panel: Panel, series: Series) -> Series | None:
    """The series that differs from a deeper one in depth alone."""
    twins = (each for each in panel.series if each.kind == series.kind and each.depth == 1 and each is not series)
    return next(twins, None)


def _shared_sizes(first: Series, second: Series) -> list[int]:
    """The sizes of the one that has fewer, or else of the second, moved into the range that both cover."""
    low = max(each.points[0].params for each in (first, second))
    high = min(each.points[-1].params for each in (first, second))
    points = min(second.points, first.points, key=len)
    return sorted({min(max(point.params, low), high) for point in points}) if low <= high else []


def _side_at(series: Series, params: int) -> Side:
    """Its log error is interpolated against log parameters."""
    above = next(index for index, point in enumerate(series.points) if point.params >= params)
    if series.points[above].params == params:
        return Side.of(series, series.points[above])
    small, large = series.points[above - 1 : above + 1]
    share = math.log(params / small.params) / math.log(large.params / small.params)
    lower, upper = Side.of(series, small), Side.of(series, large)
    between = {
        seed: (1 - share) * log + share * upper.logs[seed] for seed, log in lower.logs.items() if seed in upper.logs
    }
    return replace(upper if share > 0.5 else lower, logs=between, between=(lower, upper))


def _by_standing(panel: Panel) -> list[Series]:
    """Those on the Pareto front, and then the others, each by their best validation error."""
    on_front = {panel.series_of(point) for point in panel.front}
    return sorted(panel.series, key=lambda series: (series not in on_front, series.best.val))


def _pairs(panel: Panel) -> list[tuple[Series, Series]]:
    """The best few with each other, the leader with all, and each deep series with its one-layer twin."""
    standing = _by_standing(panel)
    place = {series: index for index, series in enumerate(panel.series)}
    pairs = [
        *itertools.combinations(standing[:_MOST_IN_ALL_PAIRS], 2),
        *((standing[0], series) for series in standing[1:]),
        *((twin, series) for series in panel.series if (twin := one_layer(panel, series))),
    ]
    in_order = sorted({(min(place[a], place[b]), max(place[a], place[b])) for a, b in pairs})
    return [(panel.series[first], panel.series[second]) for first, second in in_order]


def _against_majority(panel: Panel) -> Comparison:
    best = panel.front[-1]
    model = Side.of(panel.series_of(best), best)
    column = f"test_majority_{panel.metric}"
    guess = Side(MAJORITY, column, logs(model.chosen, column), best.tried, model.chosen)
    shared = SharedVariance.of_test_ratio(model.chosen, model.chosen, None, (model.column, column))
    estimate = Estimate.of_ratio(model.logs, guess.logs, shared)
    return Comparison(panel, model, guess, estimate, best.params, candidates=len(panel.points), compares_models=False)


def comparisons(panel: Panel) -> Iterator[Comparison]:
    """At equal parameters; and at their best sizes if one is a linear model, or if they have no size in common."""
    if not (panel.validated and panel.front and has(panel.example, f"test_{panel.metric}")):
        return
    side_at = functools.cache(_side_at)
    for a, b in _pairs(panel):
        sizes = _shared_sizes(a, b)
        for params in sizes:
            first, second = on_shared_seeds(side_at(a, params), side_at(b, params))
            estimate, of_depth = ratio_of_test_errors(panel, first, second), a.kind == b.kind and a.depth == 1
            yield Comparison(panel, first, second, estimate, params, at_equal_size=True, is_planned=of_depth)
        if not sizes or "linear" in (a.kind, b.kind):
            first, second = on_shared_seeds(Side.of(a, a.best), Side.of(b, b.best))
            params, candidates = max(a.best.params, b.best.params), len(a.points) * len(b.points)
            if params not in sizes:
                estimate = ratio_of_test_errors(panel, first, second)
                yield Comparison(panel, first, second, estimate, params, candidates=candidates)
    if has(panel.example, f"test_majority_{panel.metric}"):
        yield _against_majority(panel)


def untested_pairs(panel: Panel) -> int:
    """About how many comparisons were left out, though other validation errors would have brought them in."""
    sizes = max(len(series.points) for series in panel.series)
    return (math.comb(len(panel.series), 2) - len(_pairs(panel))) * sizes
