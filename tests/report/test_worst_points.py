import re

import numpy as np
import pytest
from helpers import command

import uat
from uat.data.extremes import worst_points


def largest_on_a_grid(folder):
    x = np.stack(np.meshgrid(*[np.linspace(-1, 1, 700)] * 2), axis=-1).reshape(-1, 2)
    return np.abs(uat.load(folder)(x).numpy()[:, 0] - np.exp(np.sin(np.pi * x[:, 0]) + x[:, 1] ** 2)).max()


@pytest.mark.slow
def test_the_largest_error_holds_on_a_dense_grid(run, tmp_path):
    sweep = "target=exp_sin data.n_train=300 model=mlp,polynomial,spline model.activation=gelu model.params=60,150"
    table = run(f"{sweep} optim=precise train.steps=60", out=tmp_path)
    true = np.array([largest_on_a_grid(folder) for folder in table.folder])
    assert (table.test_max_error > 0.9 * true).all() and (table.val_max_error > 0.9 * true).all()

    for tolerance in (table.val_max_error.median(), table.val_max_error.min() * 1.0001):
        output = command("report", tmp_path, "--metric=max", f"--tolerance={tolerance}", cwd=tmp_path).stdout
        named = re.search(r"Use the trial (\S+)", output)
        assert largest_on_a_grid(tmp_path / named[1]) <= tolerance if named else true.min() > 0.999 * tolerance


@pytest.mark.parametrize("inputs", [1, 3, 6])
def test_the_hunt_climbs_a_narrow_peak(inputs):
    peak = np.random.default_rng(inputs).random(inputs)
    assert worst_points(lambda x: 1 / (1 + 30 * np.linalg.norm(x - peak, axis=1)), inputs)[1].max() == pytest.approx(
        1, abs=0.03
    )
