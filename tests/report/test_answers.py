import itertools
import math
import re

import msgspec
import numpy as np
import pytest
from synthetic import power_laws, record

from uat.report import tables
from uat.report.answers import exponent, statements_on
from uat.report.checks.table import doubts_about
from uat.report.comparisons import comparisons
from uat.report.groups import panels
from uat.report.judge import judge

TUNE = ["optim.lr"]
UNTRIED = {(1, 400), (4, 200)}
"""So that one layer is interpolated at 400 parameters."""


def panel_of(records):
    (panel,) = panels(records, TUNE)
    return panel


def said(records, tolerance=None):
    panel = panel_of(records)
    return " ".join(each.text for each in statements_on(panel, judge([panel]).verdicts, tolerance))


@pytest.mark.parametrize("seeds", [3, 5, 20])
def test_intervals_cover_the_truth(seeds):
    rng, hits, slopes = np.random.default_rng(seeds), [], []
    for _ in range(400):
        records = power_laws(rng, {1: (10, -1), 4: (100, -2)}, seeds, (50, 200, 400, 800))
        panel = panel_of([each for each in records if (each.results["depth"], each.results["params"]) not in UNTRIED])
        fit, points = exponent(panel, panel.series[1])
        (ratio,) = (each.estimate for each in comparisons(panel) if each.params == 400)
        slopes.append(fit.mean)
        hits.append(
            [each.interval()[0] < truth < each.interval()[1] for each, truth in ((fit, -2), (ratio, math.log(40)))]
        )
    assert [point.params for point in points] == [50, 400, 800] and np.mean(slopes) == pytest.approx(-2, abs=0.01)
    assert all(0.9 <= share <= 0.99 for share in np.mean(hits, axis=0))


def test_test_errors_never_change_a_choice():
    rng = np.random.default_rng(0)
    records = [
        record(depth, params, seed, *rng.lognormal(size=2) / params, lr=lr)
        for depth in (1, 2, 3)
        for params in (10, 40, 90)
        for seed in range(3)
        for lr in (0.1, 0.2)
    ]

    def choices(records):
        panel, text = panel_of(records), said(records) + said(records, 0.03)
        named = re.findall(
            r"error is that of (.*?), with|RMSE ([\d.]+) is reached on validation by (.*?), with|Use the trial (\S+)|At (\d+) parameters",
            text,
        )
        return (
            [point.name for point in panel.front],
            [each.trial for point in panel.points for each in point.chosen.values()],
            named,
            tables.levels(panel),
            [(each.first.name, each.second.name, each.params) for each in comparisons(panel)],
        )

    for _ in range(20):
        others = [
            msgspec.structs.replace(each, results=each.results | {"test_rmse": rng.lognormal(-3, 2)})
            for each in records
        ]
        assert choices(others) == choices(records)


def test_rates_are_chosen_within_each_seed_and_other_keys_are_kept_apart():
    records = [
        record(
            1,
            10,
            seed,
            1.0 + (lr == (0.1, 0.2)[seed]),
            5 * lr,
            lr=lr,
            settings={"train.steps": steps, "data.noise": noise},
        )
        for seed in (0, 1)
        for lr in (0.1, 0.2)
        for steps in (10, 20)
        for noise in (0.0, 0.5)
    ]
    found = panels(records, TUNE)
    assert [panel.title for panel in found] == ["runge, noise=0", "runge, noise=0.5"]
    assert [series.name for series in found[0].series] == ["relu, depth 1, steps=10", "relu, depth 1, steps=20"]
    assert found[0].points[0].values("test_rmse").tolist() == [1.0, 0.5]


def test_without_validation_rows_nothing_is_chosen():
    records = [record(1, 10, 0, None, lr, lr=lr) for lr in (0.1, 0.2)]
    assert "nothing is chosen" in said(records) and len(panel_of(records).series) == 2


def test_a_level_is_reached_only_by_most_seeds():
    errors = {10: (0.05, 0.9, 0.9), 20: (0.09, 0.09, 0.9), 40: (0.009, 0.009, 0.009)}
    records = [record(1, size, seed, each[seed], each[seed]) for size, each in errors.items() for seed in range(3)]
    records += [record(2, 10, seed, errors[10][seed], 1.0) for seed in range(3)]
    assert "with the fewest parameters, 20." in said(records, 0.1)
    assert "not reached. No model of up to 40 parameters" in said(records, 1e-9)
    table = tables.levels(panel_of(records))
    assert table.header == ["series", "0.3", "0.1", "0.03", "0.01"]
    assert table.rows == [("relu, depth 1", 20, 20, 40, 40), ("relu, depth 2", *["none up to 10"] * 4)]


def test_only_what_had_a_choice_is_said_to_be_chosen():
    one_rate = [record(1, 10, 0, 1.0, 1.0, lr=0.1), record(2, 10, 0, 1.0, 1.0, lr=0.2)]
    assert tables.chosen_keys(panel_of(one_rate), TUNE) == []
    assert tables.chosen_keys(panel_of([*one_rate, record(1, 10, 0, 1.0, 1.0, lr=0.2)]), TUNE) == ["optim.lr"]


def test_diverged_trials_count():
    records = [record(1, 10, seed, 0.1, 0.1, status="diverged" if seed else "ok") for seed in range(3)]
    records += [record(1, 20, seed, 0.5, 0.5) for seed in range(3)]
    assert [point.params for point in panel_of(records).front] == [20] and "2 diverged" in " ".join(
        doubts_about(panel_of(records))
    )


def test_seeds_that_repeat_one_result_or_share_a_sample_are_not_independent():
    same = panel_of(
        [record(depth, 9, seed, 1.0, depth, settings={"data.seed": 0}) for depth in (1, 2) for seed in range(5)]
    )
    assert judge([same]).verdicts[0].outcome == "undecided" and "share one sample" in " ".join(doubts_about(same))
    rng = np.random.default_rng(0)
    grid = itertools.product((1, 2), range(5), (0, 1))
    two = panel_of(
        [record(depth, 9, seed, 1.0, rng.random(), settings={"data.seed": data}) for depth, seed, data in grid]
    )
    assert next(comparisons(two)).estimate.seeds == 2


def test_flags():
    records = [
        record(1, params, seed, error / lr, error, lr=lr, ended="still_improving", settings={"data.noise": 0.1})
        for params, error in ((10, 0.9), (20, 0.1))
        for seed in (0, 1)
        for lr in (0.5, 1.0)
    ]
    text = " ".join(doubts_about(panel_of(records)))
    for part in (
        "edge of its grid (the highest tried, 1)",
        "no weight decay",
        "4 of the 4",
        'noise floor for "relu, depth 1, width 20".',
        "Too few seeds: 2",
    ):
        assert part in text
    assert "rounding floor" in " ".join(doubts_about(panel_of([record(1, 5, 0, 1e-15, 1e-15)])))
