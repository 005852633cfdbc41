"""Intervals over seeds. All are t-intervals on one number for each seed: a log ratio, or a slope."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from uat.records.record import Record
from uat.report.groups import Repeat, is_table, value

ALPHA = 0.05
TINY = 1e-300


@dataclass(frozen=True)
class SharedLuck:
    """The luck in the data that all seeds share, which their spread does not show and more of them do not remove."""

    overlap: float = 0.0
    """Test rows over training rows, where the seeds re-split one table. Nadeau and Bengio's correction adds it to
    the 1/n in the variance of the mean."""
    test_variance: float = 0.0
    """Where the seeds have the same test rows, the variance of the mean over other such rows."""
    test_dof: float = math.inf

    @classmethod
    def of_splits(cls, record: Record) -> "SharedLuck":
        """For a quantity that is no ratio of test errors."""
        is_resplit = record.rows and is_table(record) and "target.test_path" not in record.settings
        return cls(record.rows[2] / record.rows[0]) if record.rows and is_resplit else cls()

    @classmethod
    def of_test_ratio(
        cls, above: Mapping[Repeat, Record], below: Mapping[Repeat, Record], output: int | None
    ) -> "SharedLuck":
        """`output` says which of the records' `test_shares` belong to the error, if any do."""
        pairs = [(above[seed], below[seed]) for seed in above if seed in below]
        pairs = [pair for pair in pairs if all(record.status == "ok" for record in pair)]
        if not pairs or not (rows := pairs[0][0].rows) or not rows[2]:
            return cls()
        if "target.test_path" not in pairs[0][0].settings and len({data_seed for _, data_seed in above}) > 1:
            return cls.of_splits(pairs[0][0])
        if output is None or rows[2] < 2 or not all(record.test_shares for pair in pairs for record in pair):
            return cls(test_variance=1 / rows[2])  # as for errors that are normal, and unrelated between the models
        # To first order, a block of rows moves a log RMSE by half its share in the squared error.
        moves = np.mean([np.subtract(a.test_shares[output], b.test_shares[output]) / 2 for a, b in pairs], axis=0)
        return cls(test_variance=float(len(moves) * np.var(moves, ddof=1)), test_dof=len(moves) - 1)


@dataclass(frozen=True)
class Estimate:
    mean: float
    variance: float
    """From seed to seed. Infinite if the seeds do not show it."""
    seeds: int
    """How many independent repeats it rests on."""
    lost: int
    """How many seeds gave no number, as their trials diverged or failed."""
    luck: SharedLuck

    @classmethod
    def of(cls, samples: Mapping[Repeat, float], luck: SharedLuck) -> "Estimate | None":
        """Seeds on one of several samples count as one."""
        finite = {repeat: sample for repeat, sample in sorted(samples.items()) if math.isfinite(sample)}
        by_sample: dict[int, list[float]] = {}
        for (_, data_seed), sample in finite.items():
            by_sample.setdefault(data_seed, []).append(sample)
        values = [sum(each) / len(each) for each in by_sample.values()] if len(by_sample) > 1 else list(finite.values())
        if not values:
            return None
        mean = math.fsum(values) / len(values)
        repeat_one_result = len(by_sample) == 1 and max(values) == min(values) and not luck.test_variance
        if len(values) == 1 or repeat_one_result:
            variance = math.inf
        else:
            variance = math.fsum((each - mean) ** 2 for each in values) / (len(values) - 1)
        return cls(mean, variance, len(values), len(samples) - len(finite), luck)

    @classmethod
    def of_ratio(
        cls, above: Mapping[Repeat, float], below: Mapping[Repeat, float], luck: SharedLuck
    ) -> "Estimate | None":
        """From two logarithms for each seed."""
        return cls.of({seed: above[seed] - below[seed] for seed in above.keys() & below.keys()}, luck)

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        from scipy.special import stdtrit

        if self.variance == math.inf:
            return -math.inf, math.inf
        of_seeds = self.variance * (1 / self.seeds + self.luck.overlap)
        total = of_seeds + self.luck.test_variance
        if not total:
            return self.mean, self.mean
        # Welch and Satterthwaite's degrees of freedom
        inverse_dof = (of_seeds / total) ** 2 / (self.seeds - 1) + (1 - of_seeds / total) ** 2 / self.luck.test_dof
        half = math.sqrt(total) * float(stdtrit(1 / max(inverse_dof, 1e-9), 1 - alpha / 2))
        return self.mean - half, self.mean + half

    def scaled(self, factor: float) -> "Estimate":
        luck = replace(self.luck, test_variance=self.luck.test_variance * factor**2)
        return replace(self, mean=self.mean * factor, variance=self.variance * factor**2, luck=luck)

    def text(self, interval: tuple[float, float], shown: Callable[[float], str], unit: str = "") -> str:
        mean, low, high = map(shown, (self.mean, *interval))
        spread = f"interval {low} to {high}, {self.seeds} seeds"
        if self.variance == math.inf:
            spread = f"{f'the same on all {self.seeds} seeds' if self.seeds > 1 else '1 seed'}, so no interval"
        lost = f"; {self.lost} more diverged or failed" if self.lost else ""
        return f"{mean}{unit} ({spread}{lost})"


def logs(records: Mapping[Repeat, Record], column: str) -> dict[Repeat, float]:
    return {seed: math.log(max(value(record, column), TINY)) for seed, record in records.items()}


def as_ratio(log_ratio: float) -> float:
    return math.exp(log_ratio) if log_ratio < 700 else math.inf


def times(ratio: float) -> str:
    if 0.8 < ratio < 1.25:
        return f"{ratio:#.3g}"
    rounded = float(f"{ratio:.2g}")
    return f"{rounded:,.0f}" if 10 <= rounded < 1e7 else f"{rounded:g}"


def slope(sizes: Sequence[float], log_errors: Sequence[Mapping[Repeat, float]], luck: SharedLuck) -> Estimate | None:
    """Of log error against log size, from the seeds that have every size."""
    x = np.log(sizes) - np.log(sizes).mean()
    if not x.any():
        return None
    seeds = set.intersection(*map(set, log_errors))
    with np.errstate(invalid="ignore"):
        return Estimate.of({seed: float(x @ [each[seed] for each in log_errors] / (x @ x)) for seed in seeds}, luck)
