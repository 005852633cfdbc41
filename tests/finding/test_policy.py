"""The search on made-up error curves, where the right answer is known."""

from hypothesis import example, given
from hypothesis import strategies as st

from uat.finding.policy import Attempt, first_round, next_round, smallest
from uat.finding.space import Series, Size
from uat.settings import ModelSettings, Settings

SIZES = [Size(params, {}) for params in sorted({round(4 * 1.1**power) for power in range(76)})]


def search(curves, family):
    config = {"optim.name": "precise"} if family == "mlp" else {}
    all_series = {Series(None, Settings(model=ModelSettings(family)), config, SIZES): curve for curve in curves}
    attempts, candidates, rounds = [], first_round(list(all_series), inputs=2), 0
    while candidates:
        attempts += [
            Attempt(each, "a trial", None, all_series[each.series](each.size.params), rounds) for each in candidates
        ]
        candidates, rounds = next_round(list(all_series), attempts, workers=2), rounds + 1
        assert rounds < 40
    return attempts


def power_law(crossing, exponent):
    return lambda params: (crossing / params) ** exponent


CURVES = st.builds(power_law, st.floats(5, 3000), st.floats(1, 10))


@given(curve=CURVES)
def test_a_classical_family_ends_at_exactly_its_smallest_size(curve):
    attempts = search([curve], "polynomial")
    assert smallest(attempts).params == min(size.params for size in SIZES if curve(size.params) <= 1)
    assert len(attempts) <= 12


@given(curves=st.lists(CURVES, min_size=1, max_size=15))
@example(curves=[power_law(125, 1), power_law(408, 2)])  # the slow one must not creep while the other passes
def test_networks_end_near_the_smallest_of_any_series(curves):
    fewest = min(size.params for size in SIZES for curve in curves if curve(size.params) <= 1)
    assert smallest(search(curves, "mlp")).params <= 1.25 * fewest


@given(floor=st.floats(1.01, 1e6), family=st.sampled_from(["mlp", "spline"]))
def test_it_gives_up_on_a_floor(floor, family):
    assert len(search([lambda params: floor], family)) <= 6
