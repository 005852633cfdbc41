import itertools
import math
import re

import msgspec
import numpy as np
import pytest
from synthetic import power_laws, record

from uat.report.answers import answer, at_equal_size, exponent
from uat.report.flags import flags
from uat.report.groups import panels

TUNE = ["optim.lr"]


def panel_of(records):
    (panel,) = panels(records, TUNE)
    return panel


def said(records, tolerance=None):
    return " ".join(claim.text for claim in answer(panel_of(records), tolerance))


@pytest.mark.parametrize("seeds", [3, 5, 20])
def test_intervals_cover_the_truth(seeds):
    rng, hits, slopes = np.random.default_rng(seeds), [], []
    for _ in range(400):
        panel = panel_of(power_laws(rng, {1: (10, -1), 4: (100, -2)}, seeds, (50, 200, 800)))
        fit, low, high = exponent(panel, panel.series[1])
        ratio = at_equal_size(panel, panel.series[1], panel.series[0], 400)
        slopes.append(fit.mean)
        hits.append(
            [each.interval()[0] < truth < each.interval()[1] for each, truth in ((fit, -2), (ratio, math.log(40)))]
        )
    assert (low, high) == (50, 800) and np.mean(slopes) == pytest.approx(-2, abs=0.01)
    assert all(0.9 <= share <= 0.99 for share in np.mean(hits, axis=0))


@pytest.mark.parametrize("seeds", [3, 5, 20])
def test_the_ratio_of_parameters_is_recovered(seeds):
    rng, hits = np.random.default_rng(seeds), []
    for _ in range(200):
        text = said(power_laws(rng, {1: (300, -1), 3: (100, -1)}, seeds, (10, 40, 160, 640, 2560), 0.3), 1.0)
        low, high = (
            float(each.replace(",", ""))
            for each in re.search(r"one-layer net needs .*?interval (\S+) to (\S+),", text).groups()
        )
        hits.append(low <= 3 <= high)
    assert 0.9 <= np.mean(hits) <= 0.99


@pytest.mark.parametrize(("seeds", "rivals"), [(3, 2), (5, 2), (20, 2), (5, 10), (20, 6)])
def test_equal_models_are_rarely_called_different_even_the_best_of_many(seeds, rivals):
    rng, laws = np.random.default_rng(rivals), dict.fromkeys(range(1, rivals + 1), (10, -1))
    false = [
        any(claim.different for claim in answer(panel_of(power_laws(rng, laws, seeds, noise=0.3))))
        for _ in range(1200 // rivals)
    ]
    assert np.mean(false) <= 0.05


def test_a_real_difference_is_found():
    assert any(
        claim.different
        for claim in answer(panel_of(power_laws(np.random.default_rng(0), {1: (10, -1), 2: (3, -1)}, 5)))
    )


def test_overlapping_splits_of_one_table_are_corrected_for():
    """Two models of equal skill, each with its own luck on each row, are scored on random tenths of one table."""
    rng, corrected, naive = np.random.default_rng(0), [], []
    for _ in range(300):
        squares = rng.normal(size=(2, 1000)) ** 2
        errors = [np.sqrt(squares[:, rng.permutation(1000)[:100]].mean(axis=1)) for _ in range(20)]
        for found, rows in ((corrected, (800, 100, 100)), (naive, None)):
            panel = panel_of(
                [
                    record(depth, 100, seed, 1.0, each[depth - 1], rows=rows)
                    for seed, each in enumerate(errors)
                    for depth in (1, 2)
                ]
            )
            found.append(at_equal_size(panel, panel.series[1], panel.series[0], 100).sign() != 0)
    assert np.mean(corrected) <= 0.06 and np.mean(naive) > 0.15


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
            r"validation is (.*?),|RMSE ([\d.]+): (.*?) gets|Use the trial (\S+)|At (\d+) parameters", text
        )
        return (
            [point.name for point in panel.front],
            [each.trial for point in panel.points for each in point.chosen.values()],
            named,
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


def test_a_level_that_is_never_reached_is_a_bound():
    records = power_laws(np.random.default_rng(0), {1: (1, -0.2), 4: (100, -2)}, 5)
    assert "does not get there within 800 parameters on 5 of 5 seeds, so it needs at least" in said(records, 0.003)
    assert "never reached with up to 800 parameters" in said(records, 1e-9)


def test_diverged_trials_count():
    records = [record(1, 10, seed, 0.1, 0.1, status="diverged" if seed else "ok") for seed in range(3)]
    records += [record(1, 20, seed, 0.5, 0.5) for seed in range(3)]
    assert [point.params for point in panel_of(records).front] == [20] and "2 diverged" in " ".join(
        flags(panel_of(records))
    )


def test_seeds_that_repeat_one_result_or_share_a_sample_are_not_independent():
    same = panel_of(
        [record(depth, 9, seed, 1.0, depth, settings={"data.seed": 0}) for depth in (1, 2) for seed in range(5)]
    )
    assert not any(claim.different for claim in answer(same)) and "share one sample" in " ".join(flags(same))
    rng = np.random.default_rng(0)
    grid = itertools.product((1, 2), range(5), (0, 1))
    two = panel_of(
        [record(depth, 9, seed, 1.0, rng.random(), settings={"data.seed": data}) for depth, seed, data in grid]
    )
    assert at_equal_size(two, two.series[1], two.series[0], 9).seeds == 2


def test_flags():
    records = [
        record(1, params, seed, error / lr, error, lr=lr, ended="still_improving", settings={"data.noise": 0.1})
        for params, error in ((10, 0.9), (20, 0.1))
        for seed in (0, 1)
        for lr in (0.5, 1.0)
    ]
    text = " ".join(flags(panel_of(records)))
    for part in (
        "edge of its grid (the highest tried, 1)",
        "no weight decay",
        "4 of the 4",
        "noise floor for relu 20 x 1.",
        "Too few seeds: 2",
    ):
        assert part in text
    assert "rounding floor" in " ".join(flags(panel_of([record(1, 5, 0, 1e-15, 1e-15)])))


def test_a_linear_model_that_does_as_well_is_said_to(run):
    from uat.records.store import read_records

    table = run(
        "target=line data.noise=0.3 data.n_train=50 model=mlp,linear model.width=4,8 train.steps=200 seed=range(4)"
    )
    assert "A linear model does as well" in said(read_records(table.folder[0].parent)[0])
