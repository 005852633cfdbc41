"""Which trials come next. It is a function of the attempts so far, so a search resumes by being replayed.

An attempt's *excess* is its error over the tolerance. Along a series that falls about as a power of the parameters,
which predicts the size at which it reaches 1. Each round tries the series for which that size is smallest.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from uat.finding.space import Series, Size
from uat.records.record import Record
from uat.trial import Trial

_STEPS = (100, 300, 1000)
"""Of `precise`: for a series' first trial, for the first at any later size, and for another seed at a size."""
_USUAL_EXPONENT = 4.0
_EXPONENTS = {True: (2.0, 8.0), False: (0.5, 40.0)}
"""The least and most that are believed of a network, whose errors scatter, and of a classical method."""
_MOST_GROWTH = 2.5
_SHRINKING = 0.7
"""A trial stops at its goal, and so does not show how much it has to spare."""
_LUCK = {True: 4.0, False: 1.5}
"""A size is tried if its predicted excess is below this."""
_MOST_SEEDS = 3
_COST_OF_A_FAILURE = 1.07
"""On a series' predicted size, for each seed that has failed at the size that it would try."""
_BEHIND = {True: 2.0, False: 8.0}
"""A family is followed up to so many times the size of the smallest model that has passed."""
_PATIENCE = 3
"""Rounds in which the networks bring neither a smaller model nor, before any has passed, a clearly lower error."""
_CLEARLY_LOWER = 0.9


class Candidate(NamedTuple):
    series: Series
    size: Size
    repeat: int
    """How many seeds it has had."""
    steps: int


@dataclass
class Attempt:
    candidate: Candidate
    trial: Trial | None
    """None if it cannot exist."""
    record: Record | None
    excess: float
    round: int

    @property
    def params(self) -> int:
        """Trees may turn out to be smaller than planned."""
        return (
            int(self.record.results["params"] or 0)
            if self.record and self.record.results
            else self.candidate.size.params
        )

    @property
    def passed(self) -> bool:
        return self.excess <= 1


def smallest(attempts: Sequence[Attempt]) -> Attempt | None:
    """Of those that passed."""
    return min((each for each in attempts if each.passed), key=lambda each: (each.params, each.excess), default=None)


def _fewest_params(attempts: Sequence[Attempt]) -> float:
    return best.params if (best := smallest(attempts)) else math.inf


def first_round(all_series: Sequence[Series], inputs: int) -> list[Candidate]:
    """Every series at one modest size."""
    budget = 15 + 20 * inputs
    return [Candidate(series, _nearest(series.sizes, budget), 0, _STEPS[0]) for series in all_series]


def _nearest(sizes: Sequence[Size], params: float) -> Size:
    return min(sizes, key=lambda size: abs(math.log(size.params / params)))


class _Line(NamedTuple):
    """A series' excess as a power of its parameters, through its largest size that failed."""

    params: int
    excess: float
    exponent: float

    @classmethod
    def through(cls, failures: Sequence[Attempt], is_trained: bool) -> "_Line":
        lowest: dict[int, float] = {}
        for each in sorted(failures, key=lambda each: each.candidate.size.params):
            params = each.candidate.size.params
            lowest[params] = min(each.excess, lowest.get(params, math.inf), 1e30)
        *smaller, (params, excess) = lowest.items()
        exponent = _USUAL_EXPONENT
        if clearly_smaller := [pair for pair in smaller if pair[0] < 0.8 * params]:
            other_params, other_excess = clearly_smaller[-1]
            least, most = _EXPONENTS[is_trained]
            exponent = min(max(math.log(other_excess / excess) / math.log(params / other_params), least), most)
        return cls(params, excess, exponent)

    def excess_at(self, params: float) -> float:
        return self.excess * math.exp(min(self.exponent * math.log(self.params / params), 100))

    @property
    def crossing(self) -> float:
        return self.params * self.excess ** (1 / self.exponent)


def _proposal(series: Series, attempts: Sequence[Attempt], bound: float) -> tuple[float, Candidate] | None:
    """Its predicted size and its next trial, which has fewer parameters than `bound`."""
    own = [each for each in attempts if each.candidate.series is series]
    passed_at = min((each.candidate.size.params for each in own if each.passed), default=math.inf)
    impossible_at = min((each.candidate.size.params for each in own if not each.trial), default=math.inf)
    tries = {size.params: sum(each.candidate.size is size for each in own) for size in series.sizes}
    most_tries = _MOST_SEEDS if series.is_trained else 1
    sizes = [size for size in series.sizes if size.params < min(bound, passed_at, impossible_at)]
    failures = [each for each in own if each.trial and not each.passed and each.candidate.size.params < passed_at]
    if not sizes:
        return None
    if not failures:
        wanted = _SHRINKING * min(passed_at, impossible_at) if series.is_trained else min(passed_at, impossible_at) / 2
        return wanted, Candidate(series, _nearest(sizes, wanted), 0, _STEPS[1])

    line = _Line.through(failures, series.is_trained)
    wanted = min(line.crossing, _MOST_GROWTH * line.params)
    if not series.is_trained and math.isfinite(passed_at):  # it fails at every size below one at which it fails
        sizes = [size for size in sizes if size.params > line.params]
    elif not series.is_trained:
        sizes = [size for size in sizes if size.params > line.params or line.params >= bound]
    largest = sizes[-1].params if sizes else 0
    if not (sizes := [size for size in sizes if tries[size.params] < most_tries]):
        return None
    size = _nearest(sizes, wanted)
    is_growing = wanted < line.crossing and size.params < largest
    could_pass_here = line.excess_at(size.params) < _LUCK[series.is_trained]
    if not (could_pass_here or is_growing or (size.params > line.params and math.isinf(bound))):
        return None
    repeat = tries[size.params]
    steps = _STEPS[2] if repeat and line.params == size.params and own[-1].round else _STEPS[1]
    return line.crossing * _COST_OF_A_FAILURE**repeat, Candidate(series, size, repeat, steps)


def _has_stalled(attempts: Sequence[Attempt], rounds: int, patience: int) -> bool:
    """Whether its last rounds have brought nothing."""
    earlier = [each for each in attempts if each.round < rounds - patience]
    if not earlier:
        return False
    if smallest(attempts):
        return _fewest_params(attempts) >= _fewest_params(earlier)
    return min(each.excess for each in attempts) > _CLEARLY_LOWER * min(each.excess for each in earlier)


def next_round(all_series: Sequence[Series], attempts: Sequence[Attempt], workers: int) -> list[Candidate]:
    """Empty once the search has ended."""
    candidates: list[Candidate] = []
    fewest = _fewest_params(attempts)
    largest_network = max((each.params for each in attempts if each.candidate.series.is_trained), default=math.inf)
    for family in dict.fromkeys(series.family for series in all_series):
        its_series = [series for series in all_series if series.family == family]
        own = [each for each in attempts if each.candidate.series.family == family]
        is_trained, rounds = its_series[0].is_trained, 1 + max((each.round for each in own), default=0)
        patience = _PATIENCE if _fewest_params(own) <= fewest else 1
        if (is_trained or not smallest(own)) and _has_stalled(own, rounds, patience + (not is_trained)):
            continue
        bound = min(_fewest_params(own), _BEHIND[is_trained] * (fewest if is_trained else min(fewest, largest_network)))
        proposals = sorted(
            filter(None, (_proposal(series, attempts, bound) for series in its_series)), key=lambda pair: pair[0]
        )
        candidates += [candidate for _, candidate in proposals[: max(2 * workers, 4)]]
    return candidates
