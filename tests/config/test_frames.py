"""`uat.run(data=...)`"""

import inspect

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
        ([], (X, Y[1:]), "40 rows, but y has 39"),
        ([], X, "a DataFrame or a pair"),
        ([], (X[None], Y), "1 rows, but y has 40"),
        ([], (X * 1j, Y), "real numbers or text"),
        ([], ([[1, 2], [3]], [1, 2]), "rows of one shape"),
        ([], (pd.DataFrame(X), pd.Series(Y, np.arange(40) + 1)), "cannot be paired by their index"),
        (["target.y=y"], pd.DataFrame({"a": [*Y[1:], "?"], "y": Y}), "typed as text, but holds numbers"),
        ([], (X, pd.DataFrame(X, columns=["u", "u"])), "two columns named 'u'"),
        ([], (np.array([[1.5, "a"]] * 40, object), Y), "mixes numbers and text"),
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


@pytest.mark.parametrize("convert", [pd.Series.copy, pd.Series.to_numpy, pd.Series.tolist])
def test_a_missing_label_is_no_class(tmp_path, convert):
    labels = pd.Series(["cat", "dog", "cat", np.nan] * 10)
    assert record_of(tmp_path, (X, convert(labels)), "train.loss=cross_entropy").outputs[0].levels == ("cat", "dog")


def test_the_levels_of_an_index_pair_by_name(tmp_path):
    index = pd.MultiIndex.from_product([range(6), range(6)], names=["p", "q"])
    data = pd.DataFrame(X[:36], index), pd.Series(Y[:36], index).swaplevel()
    assert record_of(tmp_path, data).results["train_rmse"] < 1e-9


def test_the_loaded_model_heeds_names_and_masks_and_dates_are_no_inputs(tmp_path):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y})
    dated = frame.assign(
        day=pd.to_datetime(["2020-01-01", "2020-01-02"] * 20), month=pd.period_range("2020", periods=40, freq="M")
    )
    model = uat.load(tmp_path / record_of(tmp_path, dated, "target.y=y").trial)
    np.testing.assert_allclose(model(frame[["y", "b", "a"]])[:, 0], Y)
    assert model(np.ma.masked_array(X[:2], [[1, 0], [0, 0]])).isnan()[:, 0].tolist() == [True, False]
    with pytest.raises(uat.UatError, match="has the columns"):
        model(frame[["b", "y"]])


def test_every_public_function_shows_its_signature():
    functions = [value for name in uat.__all__ if inspect.isfunction(value := getattr(uat, name))]
    assert all(inspect.signature(function).parameters for function in functions)
    assert uat.find in functions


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
