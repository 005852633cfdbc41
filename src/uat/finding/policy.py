"""Which trials come next. It is a function of the attempts so far, so a search resumes by being replayed.

An attempt's *excess* is its error over the tolerance. Along a series that falls about as a power of the parameters,
which predicts the size at which it reaches 1. Each round tries the series for which that size is smallest.
"""

import collections
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from uat.finding.space import Series, Size
from uat.records.record import Record
from uat.report.groups import value
from uat.trial import Trial

_STEPS = (100, 300, 1000)
"""Of `precise`: for a series' first trial, for later ones, and where one of those was still improving."""
_USUAL_EXPONENT = 4.0
_LEAST_GROWTH, _MOST_GROWTH = 1.2, 2.5
_SHRINKING, _SHRINKING_IF_EASY = 0.8, 0.5
"""From a size that passed to the next. A trial stops at its goal, so only its steps show how much it has to spare."""
_EASY_STEPS = 25
_FAR_BELOW = 0.7
_MOST_SEEDS = 3
_COST_OF_A_FAILURE = 1.07
"""On a series' predicted size, for each seed that has failed at the size that it would try."""
_CLEARLY_LOWER = 0.9


class _Habits(NamedTuple):
    """Networks' errors scatter and their trials are costly. A classical method's are regular and cheap."""

    exponents: tuple[float, float]
    """The least and the most that are believed."""
    luck: float
    """A size is tried if its predicted excess is below this."""
    behind: float
    """A family is followed up to so many times the size of the smallest model that has passed."""


_NETWORK = _Habits(exponents=(2.0, 8.0), luck=4.0, behind=2.0)
_CLASSICAL = _Habits(exponents=(0.5, 40.0), luck=1.5, behind=8.0)
_PATIENCE, _PATIENCE_WHEN_BEHIND = 3, 2
"""Rounds that bring a family neither a smaller model nor, before any has passed, a clearly lower error."""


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
            round(value(self.record, "params")) if self.record and self.record.results else self.candidate.size.params
        )

    @property
    def was_cut_short(self) -> bool:
        return bool(self.record and self.record.results.get("ended") == "still_improving")

    @property
    def was_easy(self) -> bool:
        return bool(self.record and value(self.record, "steps") <= _EASY_STEPS)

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
    def through(cls, failures: Sequence[Attempt], habits: _Habits) -> _Line:
        lowest: dict[int, float] = {}
        for each in sorted(failures, key=lambda each: each.candidate.size.params):
            params = each.candidate.size.params
            lowest[params] = min(each.excess, lowest.get(params, math.inf), 1e30)
        *smaller, (params, excess) = lowest.items()
        exponent = _USUAL_EXPONENT
        if clearly_smaller := [pair for pair in smaller if pair[0] < 0.8 * params]:
            other_params, other_excess = clearly_smaller[-1]
            least, most = habits.exponents
            exponent = min(max(math.log(other_excess / excess) / math.log(params / other_params), least), most)
        return cls(params, excess, exponent)

    def excess_at(self, params: float) -> float:
        return self.excess * math.exp(min(self.exponent * math.log(self.params / params), 100))

    @property
    def crossing(self) -> float:
        return self.params * self.excess ** (1 / self.exponent)


class _History(NamedTuple):
    """What one series has shown."""

    passed: Attempt | None
    """Its smallest."""
    ceiling: float
    """The least size that has passed, or cannot exist."""
    failures: list[Attempt]
    """Those below that."""
    tries: collections.Counter[int]

    @classmethod
    def of(cls, series: Series, attempts: Sequence[Attempt]) -> _History:
        own = [each for each in attempts if each.candidate.series is series]
        ceiling = min((each.candidate.size.params for each in own if each.passed or not each.trial), default=math.inf)
        failures = [each for each in own if each.candidate.size.params < ceiling]
        return cls(smallest(own), ceiling, failures, collections.Counter(each.candidate.size.params for each in own))


type Proposal = tuple[float, Candidate]
"""A series' predicted size, and its next trial."""


def _towards_the_crossing(habits: _Habits, line: _Line, sizes: Sequence[Size], bound: float) -> Size | None:
    """None if even the largest that is allowed has no chance."""
    wanted = min(line.crossing, _MOST_GROWTH * line.params)
    is_near_the_bound = _LEAST_GROWTH**2 * line.params > bound  # elsewhere, small steps would only use up rounds
    size = _nearest(sizes, wanted if is_near_the_bound else max(wanted, _LEAST_GROWTH * line.params))
    has_room_to_grow = size.params > line.params and (math.isinf(bound) or size is not sizes[-1])
    return size if has_room_to_grow or line.excess_at(size.params) < habits.luck else None


def _classical_proposal(series: Series, history: _History, bound: float) -> Proposal | None:
    """It would fail at any size below one at which it has failed, so once it has passed this is bisection."""
    failed_at = max((each.candidate.size.params for each in history.failures), default=0)
    sizes = [size for size in series.sizes if failed_at < size.params < min(bound, history.ceiling)]
    if not sizes:
        return None
    size: Size | None = sizes[len(sizes) // 2]
    if history.failures and not history.passed:
        size = _towards_the_crossing(_CLASSICAL, _Line.through(history.failures, _CLASSICAL), sizes, bound)
    return (size.params, Candidate(series, size, 0, 0)) if size else None


def _network_proposal(series: Series, history: _History, bound: float) -> Proposal | None:
    limit, passed = min(bound, history.ceiling), history.passed
    sizes = [size for size in series.sizes if size.params < limit and history.tries[size.params] < _MOST_SEEDS]
    if not sizes:
        return None
    if not history.failures:
        predicted = history.ceiling * (_SHRINKING_IF_EASY if passed and passed.was_easy else _SHRINKING)
        smaller = _nearest(sizes, min(predicted, _SHRINKING * limit))
        is_far_below_the_best = bound < history.ceiling and smaller.params < min(predicted, _FAR_BELOW * bound)
        return None if is_far_below_the_best else (predicted, Candidate(series, smaller, 0, _STEPS[1]))

    line = _Line.through(history.failures, _NETWORK)
    if passed:  # it falls at least steeply enough to have passed there
        line = line._replace(
            exponent=max(line.exponent, math.log(line.excess) / math.log(history.ceiling / line.params))
        )
    size = _towards_the_crossing(_NETWORK, line, sizes, bound)
    if not size and history.ceiling == bound and history.tries[sizes[-1].params] < 2:
        size = sizes[-1]  # the leader may only have had an unlucky seed
    if not size:
        return None
    repeat = history.tries[size.params]
    at_this_size = [each for each in history.failures if each.candidate.size is size]
    needs_longer = any(each.was_cut_short and each.candidate.steps > _STEPS[0] for each in at_this_size)
    return line.crossing * _COST_OF_A_FAILURE**repeat, Candidate(series, size, repeat, _STEPS[2 if needs_longer else 1])


def _has_stalled(own: Sequence[Attempt], patience: int) -> bool:
    """Whether a family's last rounds have brought nothing."""
    rounds = sorted({each.round for each in own})
    if len(rounds) <= patience:
        return False
    earlier = [each for each in own if each.round < rounds[-patience]]
    if smallest(own):
        return _fewest_params(own) >= _fewest_params(earlier)
    return min(each.excess for each in own) > _CLEARLY_LOWER * min(each.excess for each in earlier)


def _for_family(its_series: Sequence[Series], attempts: Sequence[Attempt]) -> list[Proposal]:
    own = [each for each in attempts if each.candidate.series in its_series]
    fewest, its_fewest = _fewest_params(attempts), _fewest_params(own)
    has_stalled = _has_stalled(own, _PATIENCE if its_fewest <= fewest else _PATIENCE_WHEN_BEHIND)
    if its_series[0].is_trained:
        propose, bound = _network_proposal, _NETWORK.behind * fewest
    else:
        # While the networks are growing, they set the pace. A bisection is always finished.
        largest_network = max((each.params for each in attempts if each.candidate.series.is_trained), default=math.inf)
        are_growing = not _has_stalled([each for each in attempts if each.candidate.series.is_trained], _PATIENCE)
        propose, bound = (
            _classical_proposal,
            _CLASSICAL.behind * min(fewest, largest_network if are_growing else math.inf),
        )
        has_stalled = has_stalled and not smallest(own)
    proposed = (propose(series, _History.of(series, own), min(bound, its_fewest)) for series in its_series)
    return [] if has_stalled else sorted(filter(None, proposed), key=lambda proposal: proposal[0])


def next_round(all_series: Sequence[Series], attempts: Sequence[Attempt], workers: int) -> list[Candidate]:
    """Empty once the search has ended."""
    candidates: list[Candidate] = []
    for family in dict.fromkeys(series.family for series in all_series):
        proposals = _for_family([series for series in all_series if series.family == family], attempts)
        candidates += [candidate for _, candidate in proposals[: max(2 * workers, 4)]]
    return candidates
