"""Intervals over seeds. All are t-intervals on one number for each seed: a log ratio, or a slope."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from uat.records.record import Record
from uat.report.groups import Repeat, has, is_table, value

ALPHA = 0.05
TINY = 1e-300
_ROUNDING = 1e-17
"""Of an output's standard deviation."""


_TEST_VARIANCE = 4.0
"""Rows times the variance of a log ratio of RMSEs, for unrelated errors with the tails of Student's t at 5 degrees."""


def share_test_rows(chosen: Mapping[Repeat, Record]) -> bool:
    has_a_test_file = "target.test_path" in next(iter(chosen.values())).settings
    return has_a_test_file or len({data_seed for _, data_seed in chosen}) == 1


def _depends_on_seed(record: Record) -> bool:
    return record.uses_optimizer or record.settings["model.name"] == "random_features"


@dataclass(frozen=True)
class SharedVariance:
    """The chance that all seeds share, which their spread does not show and more of them do not remove."""

    overlap: float = 0.0
    """Test rows over training rows, where the seeds re-split one table. Nadeau and Bengio's correction adds it to
    the 1/n in the variance of the mean."""
    test_variance: float = 0.0
    """Where the seeds have the same test rows, the variance of the mean over other such rows."""
    test_dof: float = math.inf
    least_variance: float = 0.0
    """From seed to seed. Counts of wrong rows often agree by chance."""
    seed_matters: bool = False
    """Whether samples that reuse a seed share its initial weights."""

    @classmethod
    def of_splits(cls, records: Sequence[Record]) -> SharedVariance:
        """For a quantity that is no ratio of test errors."""
        record = next((each for each in records if each.rows), records[0])
        is_resplit = is_table(record) and "target.test_path" not in record.settings
        overlap = record.rows[2] / record.rows[0] if record.rows and is_resplit else 0.0
        return cls(overlap, seed_matters=any(map(_depends_on_seed, records)))

    @classmethod
    def of_test_ratio(
        cls, above: Mapping[Repeat, Record], below: Mapping[Repeat, Record], output: int | None, columns: Sequence[str]
    ) -> SharedVariance:
        """`output` says which of the records' `test_shares` belong to the error, if any do. Each side has a column."""
        of_splits = cls.of_splits([*above.values(), *below.values()])
        pairs = [(above[seed], below[seed]) for seed in above if seed in below]
        pairs = [pair for pair in pairs if all(record.status == "ok" for record in pair)]
        if not (pairs and (rows := pairs[0][0].rows) and rows[2]):
            return of_splits
        if columns[0].endswith("_error_rate"):
            rates = np.array([list(map(_error_rate, pair, columns)) for pair in pairs])  # (seeds, 2)
            return of_splits._of_odds(rates, rows[2], share_test_rows(above))
        if not share_test_rows(above):
            return of_splits
        blocks = {len(record.test_shares[0]) if record.test_shares else 0 for pair in pairs for record in pair}
        if output is None or len(blocks) > 1 or max(blocks) < 2:
            return replace(of_splits, overlap=0.0, test_variance=_TEST_VARIANCE / rows[2])
        # To first order, a block of rows moves a log RMSE by half its share in the squared error.
        moves = np.mean([np.subtract(a.test_shares[output], b.test_shares[output]) / 2 for a, b in pairs], axis=0)
        variance = float(len(moves) * np.var(moves, ddof=1))
        return replace(of_splits, overlap=0.0, test_variance=variance, test_dof=len(moves) - 1)

    def _of_odds(self, rates: np.ndarray, rows: int, on_the_same_rows: bool) -> SharedVariance:
        """The log odds of a rate p on n rows have the variance 1 / (n p (1 - p)).

        On the same rows, two models are taken to err independently, which widens the interval if they err alike.
        Otherwise they differ at least on as many rows as their counts do, and on one.
        """
        if on_the_same_rows:
            mean_rates = rates.mean(axis=0)
            return replace(self, overlap=0.0, test_variance=float(np.sum(1 / (rows * mean_rates * (1 - mean_rates)))))
        differing_rows = max(rows * float(np.abs(np.diff(rates)).mean()), 1.0)
        return replace(self, least_variance=differing_rows / float(rows * rates.mean() * (1 - rates.mean())) ** 2)


@dataclass(frozen=True)
class Estimate:
    mean: float
    variance: float
    """From seed to seed. Infinite if the seeds do not show it."""
    seeds: int
    """How many independent repeats it rests on."""
    lost: int
    """How many seeds gave no number, as their trials diverged or failed."""
    shared: SharedVariance

    @classmethod
    def of(cls, samples: Mapping[Repeat, float], shared: SharedVariance) -> Estimate | None:
        """Seeds on one of several samples count as one, and so do samples that reuse a seed."""
        finite = {repeat: sample for repeat, sample in sorted(samples.items()) if math.isfinite(sample)}
        if not finite:
            return None
        by_seed, by_sample = _means_by(finite, 0), _means_by(finite, 1)
        if len(by_sample) == 1:
            repeat_one_result = max(by_seed) == min(by_seed) and not shared.test_variance
            factors = [by_seed]
        else:
            repeat_one_result = False
            factors = [by_sample, by_seed] if shared.seed_matters and len(by_seed) < len(finite) else [by_sample]
        count = min(map(len, factors))
        variance = math.inf
        if count > 1 and not repeat_one_result:
            variance = max(count * sum(_variance(means) / len(means) for means in factors), shared.least_variance)
        return cls(math.fsum(factors[0]) / len(factors[0]), variance, count, len(samples) - len(finite), shared)

    @classmethod
    def of_ratio(
        cls, above: Mapping[Repeat, float], below: Mapping[Repeat, float], shared: SharedVariance
    ) -> Estimate | None:
        """From two logarithms for each seed."""
        return cls.of({seed: above[seed] - below[seed] for seed in above.keys() & below.keys()}, shared)

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        from scipy.special import stdtrit

        if self.variance == math.inf:
            return -math.inf, math.inf
        of_seeds = self.variance * (1 / self.seeds + self.shared.overlap)
        total = of_seeds + self.shared.test_variance
        if not total:
            return self.mean, self.mean
        # Welch and Satterthwaite's degrees of freedom
        inverse_dof = (of_seeds / total) ** 2 / (self.seeds - 1) + (1 - of_seeds / total) ** 2 / self.shared.test_dof
        half = math.sqrt(total) * float(stdtrit(1 / max(inverse_dof, 1e-9), 1 - alpha / 2))
        return self.mean - half, self.mean + half

    def scaled(self, factor: float) -> Estimate:
        shared = replace(self.shared, test_variance=self.shared.test_variance * factor**2)
        return replace(self, mean=self.mean * factor, variance=self.variance * factor**2, shared=shared)

    def text(self, interval: tuple[float, float], shown: Callable[[float], str], unit: str = "") -> str:
        mean, low, high = map(shown, (self.mean, *interval))
        spread = f"interval {low} to {high}, {self.seeds} seeds"
        if self.variance == math.inf:
            spread = f"{f'the same on all {self.seeds} seeds' if self.seeds > 1 else '1 seed'}, so no interval"
        lost = f"; {self.lost} more diverged or failed" if self.lost else ""
        return f"{mean}{unit} ({spread}{lost})"


def _means_by(samples: Mapping[Repeat, float], part: int) -> list[float]:
    groups: dict[int, list[float]] = {}
    for repeat, sample in samples.items():
        groups.setdefault(repeat[part], []).append(sample)
    return [math.fsum(group) / len(group) for group in groups.values()]


def _variance(values: Sequence[float]) -> float:
    mean = math.fsum(values) / len(values)
    return math.fsum((each - mean) ** 2 for each in values) / (len(values) - 1)


def _resolution(record: Record, column: str) -> float:
    """The least error that can be told from none. One seed far below it would swamp the spread of the logarithms."""
    if column == "test_log_loss" and record.rows:
        return math.log(2) / record.rows[2]  # as from one row that is half wrong
    if not (column.startswith("test_") and "rmse" in column):
        return TINY
    if record.rows and "test_accuracy" in record.results:
        return 0.5 / math.sqrt(record.rows[2])  # as from one row that is half wrong
    return max(_ROUNDING * min(record.spreads or [record.spread]), TINY)


def _error_rate(record: Record, column: str) -> float:
    """With half a row added to each outcome, so that a rate of 0 has odds too."""
    assert record.rows
    return (record.rows[2] * value(record, column) + 0.5) / (record.rows[2] + 1)


def _log(record: Record, column: str) -> float:
    if column.endswith("_error_rate") and has(record, column):
        rate = _error_rate(record, column)
        return math.log(rate / (1 - rate))
    return math.log(max(value(record, column), _resolution(record, column)))


def logs(records: Mapping[Repeat, Record], column: str) -> dict[Repeat, float]:
    """Of the errors, or for an error rate of its odds."""
    return {seed: _log(record, column) for seed, record in records.items()}


def as_ratio(log_ratio: float) -> float:
    return math.exp(log_ratio) if log_ratio < 700 else math.inf


def times(ratio: float) -> str:
    if 0.5 < ratio < 2:
        return f"{ratio:#.3g}"
    rounded = float(f"{ratio:.2g}")
    return f"{rounded:,.0f}" if 10 <= rounded < 1e7 else f"{rounded:g}"


def slope(
    sizes: Sequence[float], log_errors: Sequence[Mapping[Repeat, float]], shared: SharedVariance
) -> Estimate | None:
    """Of log error against log size, from the seeds that have every size."""
    x = np.log(sizes) - np.log(sizes).mean()
    if not x.any():
        return None
    seeds = set.intersection(*map(set, log_errors))
    with np.errstate(invalid="ignore"):
        return Estimate.of({seed: float(x @ [each[seed] for each in log_errors] / (x @ x)) for seed in seeds}, shared)
