import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uat.analysis import piecewise_linear_limits
from uat.errors import UatError


def squares(x, y):
    design = np.c_[x, np.ones_like(x)]
    return np.sum((design @ np.linalg.lstsq(design, y)[0] - y) ** 2)


@given(st.integers(1, 9), st.integers(1, 4), st.integers(1, 2), st.integers(0, 999))
def test_the_limit_equals_a_search_of_every_partition(rows, pieces, outputs, seed):
    rng = np.random.default_rng(seed)
    x, y = np.sort(rng.integers(0, 12, rows)).astype(float), rng.standard_normal((rows, outputs))
    cuts = [i for i in range(1, rows) if x[i] != x[i - 1]]
    best = min(
        sum(squares(x[a:b], y[a:b]) for a, b in itertools.pairwise((0, *chosen, rows)))
        for count in range(pieces)
        for chosen in itertools.combinations(cuts, count)
    )
    order = rng.permutation(rows)
    assert piecewise_linear_limits(x[order], y[order], pieces)[-1] ** 2 * y.size == pytest.approx(best, abs=1e-10)


def test_the_limit_for_a_parabola_has_its_closed_form():
    x, pieces = np.linspace(0, 1, 4000), np.arange(1, 51)
    np.testing.assert_allclose(piecewise_linear_limits(x, x**2, 50), 1 / (pieces**2 * 180**0.5), rtol=0.01)


def test_it_keeps_its_digits_far_from_zero():
    x = np.linspace(0, 1, 500)
    far, near = piecewise_linear_limits(1e6 + x, 1e6 + x**2, 20), piecewise_linear_limits(x, x**2, 20)
    np.testing.assert_allclose(far, near, rtol=1e-4)


def test_bad_input_is_refused():
    for x, y in ((np.zeros((5, 2)), np.zeros(5)), ([0, np.nan], [0, 1]), (np.zeros(10**6), np.zeros(10**6))):
        with pytest.raises(UatError):
            piecewise_linear_limits(x, y, 3)
