"""The error rates of verdicts, by simulation."""

import itertools

import msgspec
import numpy as np
import pytest
from synthetic import power_laws, record

from uat.fitting.scores import _error_shares
from uat.report.groups import panels
from uat.report.judge import judge

WINNERS = {"first", "second"}
RUNS = 1000
"""A test then fails from a share of 6.3%, and so would catch a true rate of 8% 49 times in 50."""
pytestmark = pytest.mark.slow


def verdicts(records):
    return judge(panels(records, ["optim.lr"])).verdicts


def outcomes(records):
    return {verdict.outcome for verdict in verdicts(records)}


def rate(happens):
    """A lower confidence bound, so that a test fails only if the rate is above its limit by more than chance."""
    share = np.mean([happens() for _ in range(RUNS)])
    return share - 1.64 * np.sqrt(share * (1 - share) / RUNS)


@pytest.mark.parametrize(
    ("ratio", "noise", "outcome"),
    [(0.5, 0.1, "first"), (2, 0.1, "second"), (1.03, 0.005, "equivalent"), (1.05, 0.3, "undecided")],
)
def test_each_of_the_four(ratio, noise, outcome):
    (verdict,) = verdicts(power_laws(np.random.default_rng(1), {1: (ratio, -1), 4: (1, -1)}, 5, [100], noise))
    row = dict(
        zip(
            ["problem", "output", "first", "second", "params", "ratio", "low", "high", "verdict", "why"],
            verdict.row(),
            strict=True,
        )
    )
    assert (row["first"], row["second"], row["params"], row["verdict"]) == (
        "relu, depth 1",
        "relu, depth 4",
        100,
        outcome,
    )
    assert row["low"] < ratio < row["high"] and "adam" in row["why"]
    assert ("To settle it: uat train -m" in row["why"]) == (outcome == "undecided")


@pytest.mark.parametrize(("seeds", "rivals"), [(3, 2), (5, 2), (20, 2), (5, 4), (5, 12)])
def test_equal_models_rarely_get_a_winner_even_the_best_of_many(seeds, rivals):
    rng, laws = np.random.default_rng(rivals), dict.fromkeys(range(1, rivals + 1), (10, -1))
    assert rate(lambda: bool(WINNERS & outcomes(power_laws(rng, laws, seeds, (50, 200), 0.3)))) <= 0.05


def test_clear_differences_elsewhere_do_not_bring_false_winners():
    rng, laws = np.random.default_rng(0), {1: (10, -1), 2: (10, -1), 3: (1, -1), 4: (1, -1)}

    def errs():
        found = verdicts(power_laws(rng, laws, 5, (50, 200)))
        depths = [
            {side.example.results["depth"] for side in (each.comparison.first, each.comparison.second)}
            for each in found
        ]
        assert all(
            each.outcome == "second" for each, pair in zip(found, depths, strict=True) if pair not in ({1, 2}, {3, 4})
        )
        return any(
            each.outcome in WINNERS for each, pair in zip(found, depths, strict=True) if pair in ({1, 2}, {3, 4})
        )

    assert rate(errs) <= 0.05


@pytest.mark.parametrize("seeds", [3, 5, 20])
def test_models_at_the_margin_are_rarely_called_equivalent(seeds):
    rng, laws = np.random.default_rng(seeds), {1: (1.1001, -1), 2: (1, -1)}
    assert rate(lambda: "equivalent" in outcomes(power_laws(rng, laws, seeds, (50, 200, 800), 0.01))) <= 0.05


def scored(depth, seed, errors, rows, **settings):
    rmse = float(np.sqrt(np.mean(errors**2)))
    plain = record(depth, 100, seed, 1.0, rmse, rows=rows, settings=settings)
    return msgspec.structs.replace(plain, test_shares=[_error_shares(errors[:, None], "random")])


@pytest.mark.parametrize(("ratio", "false"), [(1.0, WINNERS), (1.1001, {"equivalent"})])
def test_splits_of_one_table(ratio, false):
    """Each model has its own luck on each row, and they are scored on random tenths of the rows."""
    rng = np.random.default_rng(0)

    def errs(rows):
        errors = rng.normal(size=(2, 1000)) * [[ratio], [1]]
        splits = [errors[:, rng.permutation(1000)[:100]] for _ in range(20)]
        records = [scored(depth, seed, each[depth - 1], rows) for seed, each in enumerate(splits) for depth in (1, 2)]
        return bool(false & outcomes(records))

    assert rate(lambda: errs((800, 100, 100))) <= 0.05 < rate(lambda: errs(None))


def on_one_test_file(rng, rows, ratio=1.0, freedom=np.inf, shared=0.0):
    """Every seed makes nearly the same error on each row. `shared` is the size of the noise that both models meet."""

    def draw(*shape):
        return rng.standard_t(freedom, shape) if np.isfinite(freedom) else rng.normal(size=shape)

    errors = (draw(2, rows) + shared * draw(rows)) * [[ratio], [1]]
    return [
        scored(
            depth,
            seed,
            errors[depth - 1] + 0.1 * rng.normal(size=rows),
            (800, 100, rows),
            **{"target.test_path": "t.csv"},
        )
        for depth, seed in itertools.product((1, 2), range(5))
    ]


@pytest.mark.parametrize(("rows", "freedom", "shared"), [(30, np.inf, 0), (300, 5, 0), (3000, np.inf, 3)])
@pytest.mark.parametrize(("ratio", "false"), [(1.0, WINNERS), (1.1015, {"equivalent"})])
def test_a_fixed_test_file(rows, freedom, shared, ratio, false):
    rng = np.random.default_rng(rows)
    assert rate(lambda: bool(false & outcomes(on_one_test_file(rng, rows, ratio, freedom, shared)))) <= 0.05


def test_a_fixed_test_file_in_records_without_blocks():
    rng = np.random.default_rng(0)

    def errs():
        records = [msgspec.structs.replace(each, test_shares=[]) for each in on_one_test_file(rng, 500, freedom=5)]
        return bool(WINNERS & outcomes(records))

    assert rate(errs) <= 0.05


@pytest.mark.parametrize("has_shares", [True, False])
def test_a_larger_test_file_narrows_the_interval(has_shares):
    rng, widths = np.random.default_rng(0), []
    for rows in (100, 10_000):
        records = on_one_test_file(rng, rows)
        (verdict,) = verdicts(
            records if has_shares else [msgspec.structs.replace(each, test_shares=[]) for each in records]
        )
        widths.append(np.ptp(verdict.interval))
    assert 6 < widths[0] / widths[1] < 16 and verdict.outcome == "equivalent"


def test_the_seeds_that_are_asked_for_settle_it():
    rng, laws, settled = np.random.default_rng(0), {1: (1.4, -1), 2: (1, -1)}, []
    for _ in range(100):
        (verdict,) = verdicts(power_laws(rng, laws, 5, [100], 0.3))
        if verdict.outcome == "undecided":
            seeds = len(verdict.caveat.remedy["seed"])
            settled.append(outcomes(power_laws(rng, laws, seeds, [100], 0.3)) == {"second"})
    assert len(settled) > 30 and np.mean(settled) > 0.8


def classified(depth, seed, is_wrong, rows, **settings):
    accuracy = 1 - float(np.mean(is_wrong))
    scores = {f"{split}_accuracy": accuracy for split in ("train", "val", "test")}
    return record(depth, 100, seed, 1.0, 1.0, rows=rows, settings=settings, **scores)


def classifiers(rng, design, test_rows, error_rate, odds_ratio, seeds=5):
    """Each model errs on its own rows, and mostly on the same ones whatever its seed."""
    odds = error_rate / (1 - error_rate) * np.array([[odds_ratio], [1]])
    all_rows = test_rows * (1 if design == "one test file" else 7)
    is_wrong = rng.random((2, all_rows)) < odds / (1 + odds)
    settings = {"target.test_path": "t.csv"} if design == "one test file" else {}
    records = []
    for seed in range(seeds):
        anew = rng.random(is_wrong.shape) < (1 if design == "new rows" else 0.2)
        own = np.where(anew, rng.random(is_wrong.shape) < odds / (1 + odds), is_wrong)
        tested = own[:, rng.permutation(all_rows)[:test_rows]]
        rows = (10**9 if design == "new rows" else 5 * test_rows, test_rows, test_rows)
        records += [classified(depth, seed, tested[depth - 1], rows, **settings) for depth in (1, 2)]
    return records


@pytest.mark.parametrize("design", ["new rows", "splits of one table", "one test file"])
@pytest.mark.parametrize(("test_rows", "error_rate"), [(25, 0.02), (300, 0.1), (5000, 0.6)])
@pytest.mark.parametrize(("odds_ratio", "false"), [(1.0, WINNERS), (1.1001, {"equivalent"})])
def test_false_verdicts_by_accuracy_are_rare(design, test_rows, error_rate, odds_ratio, false):
    rng = np.random.default_rng(test_rows)
    assert rate(lambda: bool(false & outcomes(classifiers(rng, design, test_rows, error_rate, odds_ratio)))) <= 0.05


@pytest.mark.parametrize("design", ["new rows", "splits of one table", "one test file"])
def test_a_classifier_that_is_right_far_more_often_wins(design):
    assert outcomes(classifiers(np.random.default_rng(0), design, 450, 0.52, 2.26)) == {"second"}


def test_two_classifiers_that_are_perfect_on_a_few_rows_are_not_equivalent():
    assert outcomes(classifiers(np.random.default_rng(0), "new rows", 20, 1e-9, 1)) == {"undecided"}
