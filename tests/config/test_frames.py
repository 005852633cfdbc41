"""`uat.run(data=...)`"""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import command

import uat

X = np.c_[np.arange(40), np.random.default_rng(0).normal(size=40)]
Y = 1 + X @ [2, 3]
QUIET = ["model=linear", "report=false", "progress=false"]


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor, np.ndarray.tolist, pd.DataFrame])
def test_a_pair_of_arrays(tmp_path, convert):
    y = pd.Series(Y, name="yield")[::-1] if convert is pd.DataFrame else convert(Y)
    table = uat.run(QUIET, tmp_path, data=(convert(X), y))
    np.testing.assert_allclose(uat.load(tmp_path / table.trial[0]).coefficients, [1, 2, 3])


def test_a_frame_is_read_as_its_file_would_be_and_can_be_rerun(tmp_path):
    frame = pd.DataFrame(
        {"load (kN)": X[:, 1], "site": pd.Categorical([1, 2, 3, 1] * 10), "wood": ["a", "b"] * 20, "y": Y}
    )
    first, again, other = (
        uat.run([*QUIET, "target.y=y"], tmp_path, data=each) for each in (frame, frame.copy(), frame[1:])
    )
    assert first.trial[0] == again.trial[0] != other.trial[0] and first.params[0] == 1 + 1 + 3 + 1
    assert "identical" in command("rerun", tmp_path / first.trial[0], cwd="/").stdout


@pytest.mark.parametrize(
    ("overrides", "data", "message"),
    [
        ([], (X, Y[1:]), "40 rows, but its y has 39"),
        ([], X, "a DataFrame or a pair"),
        ([], (X[None], Y), "1 rows, but its y has 40"),
        ([], (X * 1j, Y), "real numbers or text"),
        ([], ([[1, 2], [3]], [1, 2]), "rows of one shape"),
        ([], (pd.DataFrame(X), pd.Series(Y, np.arange(40) + 1)), "cannot be paired by their index"),
        (["target.y=y"], pd.DataFrame({"a": [*Y[1:], "?"], "y": Y}), "typed as text, but holds numbers"),
        (["target.rows=[1,9]"], (X, Y), "no text file"),
        ([], pd.DataFrame({"a": Y, "b": Y}), "Set target.y"),
        (["target=runge"], (X, Y), "cannot have target=runge"),
    ],
)
def test_bad_data_is_refused_and_leaves_nothing(tmp_path, overrides, data, message):
    with pytest.raises(uat.UatError, match=message):
        uat.run(overrides, tmp_path / "out", data=data)
    assert not (tmp_path / "out").exists()
