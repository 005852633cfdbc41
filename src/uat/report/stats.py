"""Intervals over seeds. All are t-intervals on one number for each seed: a log ratio, or a slope."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from uat.records.record import Record
from uat.report.groups import Point, Repeat, value

ALPHA = 0.05
TINY = 1e-300

ErrorBySize = tuple[np.ndarray, np.ndarray]
"""Log parameters, rising, and log errors."""


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float
    """Its standard error. Infinite from one seed."""
    seeds: int
    """How many independent repeats it rests on."""
    lost: int
    """How many seeds gave no number, as their trials diverged or failed."""

    @classmethod
    def of(cls, samples: Mapping[Repeat, float], overlap: float) -> "Estimate | None":
        """`overlap` is test rows over training rows, where the seeds are splits of one table.

        Such splits share rows, so their results vary less than new data would. Nadeau and Bengio's correction
        adds that ratio to the 1/n in the variance of the mean. Seeds on one of several samples count as one.
        """
        finite = {repeat: sample for repeat, sample in sorted(samples.items()) if math.isfinite(sample)}
        by_sample: dict[int, list[float]] = {}
        for (_, data_seed), sample in finite.items():
            by_sample.setdefault(data_seed, []).append(sample)
        values = [sum(each) / len(each) for each in by_sample.values()] if len(by_sample) > 1 else list(finite.values())
        if not values:
            return None
        varied = max(values) > min(values)  # or else nothing is random, and the seeds repeat one result
        error = math.sqrt(np.var(values, ddof=1) * (1 / len(values) + overlap)) if varied else math.inf
        return cls(float(np.mean(values)), error, len(values), len(samples) - len(finite))

    @classmethod
    def of_ratio(
        cls, above: Mapping[Repeat, float], below: Mapping[Repeat, float], overlap: float
    ) -> "Estimate | None":
        """From two logarithms for each seed."""
        return cls.of({seed: above[seed] - below[seed] for seed in above.keys() & below.keys()}, overlap)

    def interval(self, comparisons: int = 1) -> tuple[float, float]:
        """At 95%, or so much wider that all of several `comparisons` hold at 95% together."""
        from scipy.special import stdtrit

        half = self.error * stdtrit(self.seeds - 1, 1 - ALPHA / 2 / comparisons) if self.seeds > 1 else math.inf
        return self.mean - half, self.mean + half

    def sign(self, comparisons: int = 1) -> int:
        """1 or -1 if it differs from 0 by more than chance and rounding, else 0."""
        low, high = self.interval(comparisons)
        return 1 if low > 1e-9 else -1 if high < -1e-9 else 0

    def text(self, ratio: bool) -> str:
        """A log ratio is shown as the ratio."""
        shown = [times(math.exp(min(each, 700))) if ratio else f"{each:.2f}" for each in (self.mean, *self.interval())]
        spread = f"95% interval {shown[1]} to {shown[2]}, {self.seeds} seeds"
        if self.error == math.inf:
            spread = f"{f'the same on all {self.seeds} seeds' if self.seeds > 1 else '1 seed'}, so no interval"
        lost = f"; {self.lost} more diverged or failed" if self.lost else ""
        return f"{shown[0]}{' times' * ratio} ({spread}{lost})"


def logs(records: Mapping[Repeat, Record], column: str) -> dict[Repeat, float]:
    return {seed: math.log(max(value(record, column), TINY)) for seed, record in records.items()}


def times(ratio: float) -> str:
    rounded = float(f"{ratio:.3g}" if 0.8 < ratio < 1.25 else f"{ratio:.2g}")
    return f"{rounded:,.0f}" if 10 <= rounded < 1e7 else f"{rounded:g}"


def curves(points: Sequence[Point], column: str) -> dict[Repeat, ErrorBySize]:
    """For each seed, its errors by size. A size at which it diverged has an infinite error."""
    pairs: dict[Repeat, list[tuple[float, float]]] = {}
    for point in points:
        for repeat, record in point.chosen.items():
            pairs.setdefault(repeat, []).append((value(record, "params"), max(value(record, column), TINY)))
    return {repeat: tuple(np.log(sorted(points)).T) for repeat, points in pairs.items()}


def needed(curve: ErrorBySize, level: float) -> tuple[float, int]:
    """The log parameters at which the error first falls to `level`, interpolated and never extrapolated.

    The second value is -1 if the smallest size is there already, 1 if the largest is not, and else 0.
    """
    sizes, errors = curve
    reached = np.flatnonzero(errors <= math.log(level))
    if not len(reached):
        return float(sizes[-1]), 1
    if not (at := reached[0]):
        return float(sizes[0]), -1
    share = (errors[at] - math.log(level)) / (errors[at] - errors[at - 1])
    return float(sizes[at] + share * (sizes[at - 1] - sizes[at])), 0


def error_at(curve: ErrorBySize, params: float) -> float:
    """The log error at a size within the curve's range."""
    with np.errstate(invalid="ignore"):
        found = float(np.interp(math.log(params), *curve))
    return math.inf if math.isnan(found) else found


def slope(curve: ErrorBySize) -> float:
    x = curve[0] - curve[0].mean()
    return float(x @ curve[1] / (x @ x))
