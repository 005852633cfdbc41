"""`uat.run(data=...)`"""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import command

import uat
from uat.records.store import read_record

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


def record_of(tmp_path, data, *overrides):
    return read_record(tmp_path / uat.run([*QUIET, *overrides], tmp_path, data=data).trial[0])


def test_text_in_a_frame_is_as_it_is(tmp_path):
    words = ["Total", "total", "NA", "?", "null", " red", "red", "007", "7", "Min"]
    frame = pd.DataFrame({"word": [*words * 3, *words[:9], None], "a": X[:, 1], "y": Y})
    record = record_of(tmp_path, frame, "target.y=y")
    assert sorted(record.inputs[0].levels) == sorted(words)
    assert sum(record.rows) == 39


def test_an_index_labels_the_rows_and_is_no_input(tmp_path):
    patients = pd.Index(2**60 + np.arange(40) // 4, name="patient_id")  # as floats they would all be equal
    record = record_of(tmp_path, pd.DataFrame({"a": X[:, 1], "y": Y}, patients), "target.y=y")
    assert [column.name for column in record.inputs] == ["a"]
    assert record.settings["data.split"] == "group"
    assert [count % 4 for count in record.rows] == [0, 0, 0]
    coded = pd.DataFrame({"a": [-999, *X[1:, 1]], "y": Y}, [f"run {row}" for row in range(40)])
    with pytest.raises(uat.UatError, match="index run 0, column 'a'"):
        record_of(tmp_path, coded, "target.y=y")


@pytest.mark.parametrize(
    "data",
    [
        (np.ma.masked_array(X, np.eye(40, 2)), Y),
        (X, np.ma.masked_array(np.r_[0, 0, Y[2:]], np.arange(40) < 2)),
        (X, pd.Series([None, None, *Y[2:]], dtype="Float64")),
        (pd.DataFrame(X), np.ma.masked_array(np.r_[0, 0, Y[2:]], np.arange(40) < 2)),
        (torch.tensor(np.where(np.eye(40, 2), np.nan, X)), Y),
    ],
)
def test_masked_and_missing_rows_are_dropped_and_counted(tmp_path, data):
    record = record_of(tmp_path, data)
    assert record.results["train_rmse"] < 1e-9
    assert "38 rows used; 2 dropped" in record.notes[0]


def test_no_rule_for_columns_touches_an_array(tmp_path):
    x = np.c_[X, np.ones(40), np.where(np.arange(40) % 9, X[:, 1] ** 2, -999)]
    assert [column.name for column in record_of(tmp_path, (x, Y)).inputs] == ["x0", "x1", "x2", "x3"]
    assert [column.name for column in record_of(tmp_path, (x, Y), "target.x=[x1,x0]").inputs] == ["x1", "x0"]
    assert sum(record_of(tmp_path, (x, Y), "target.missing=[-999]").rows) == 35


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_an_arrays_dtype_changes_no_result_and_its_file_gives_the_same(tmp_path, backend):
    x = np.random.default_rng(0).integers(0, 256, (60, 3))
    words = "model=mlp", "train.steps=5", "optim.lr=0.01", f"backend={backend}"
    dtypes = np.uint8, np.int16, np.float16, np.float32, np.int64, np.float64
    records = [record_of(tmp_path, (x.astype(dtype), x.sum(axis=1)), *words) for dtype in dtypes]
    assert len({record.weights_crc32c for record in records}) == 1
    assert "identical" in command("rerun", tmp_path / records[0].trial, cwd="/").stdout


@pytest.mark.parametrize("name", ["cost ${k}", r"a\${k}", "file", "it's [m/s], or"])
def test_a_name_is_text(tmp_path, name):
    for x in (X, pd.DataFrame(X)):
        assert record_of(tmp_path / "${out}", (x, pd.Series(Y, name=name))).outputs[0].name == name
