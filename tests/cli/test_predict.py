"""A model reads new rows as it read its own."""

import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import sklearn.datasets
from helpers import dataset_of

import uat
from uat.cli.predict import main

EUROPEAN = "area\tprice\n" + "".join(f"{a:,}".replace(",", ".") + f"\t{2 * a},5\n" for a in range(800, 3000, 70))
PER_CENT = "rate,y\n" + "".join(f"{a}%,{2 * a}\n" for a in range(5, 95, 3))


@pytest.fixture
def fitted(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def fit(content, overrides="target.y=y"):
        Path("train.txt").write_text(content)
        return run(f"target=table target.path=train.txt model=linear {overrides}").folder[0]

    return fit


@pytest.fixture
def predict(capfd):
    def predictions(trial, content, *options, name="new.txt"):
        if content:
            Path(name).write_text(content)
        capfd.readouterr()
        main([str(trial), name, *options])
        output, predictions.notes = capfd.readouterr()
        return pytest.approx(pd.read_csv(io.StringIO(output), skip_blank_lines=False).iloc[:, 0].tolist(), nan_ok=True)

    return predictions


def test_the_decimal_mark_is_kept(fitted, predict):
    trial = fitted(EUROPEAN, "target.y=price")
    assert predict(trial, "area\n1.500\n950\n") == [3000.5, 1900.5]
    assert predict(trial, "area\n1500.25\n") == [3001.0]
    with pytest.raises(uat.UatError, match="--decimal"):
        predict(trial, "area,other\n1.500,2\n")  # from another kind of program
    pd.DataFrame({"area": [900.125]}).to_excel("new.xlsx", index=False)
    assert predict(trial, None, name="new.xlsx") == [1800.75]
    Path("test.txt").write_text("area\tprice\n1.500\t3.000\n")
    data = dataset_of(fitted(EUROPEAN, "target.y=price target.test_path=test.txt"))
    assert (data.x[data.test].item(), data.y[data.test].item()) == (1500, 3000)


def test_a_per_cent_is_the_same_from_text_and_from_excel(fitted, predict):
    trial = fitted(PER_CENT)
    book = openpyxl.Workbook()
    book.active.append(["rate"])
    book.active.cell(2, 1, 0.5).number_format = "0%"
    book.save("new.xlsx")
    assert predict(trial, None, name="new.xlsx") == [100] and predict(trial, "rate\n50 %\n") == [100]
    with pytest.raises(uat.UatError, match=r"line 2.*100 times larger.*add the per cent signs"):
        predict(trial, "rate\n50\n")
    with pytest.raises(uat.UatError, match="remove the per cent signs"):
        predict(fitted(PER_CENT.replace("%", "")), "rate\n50%\n")


def test_missing_codes_and_the_training_range(fitted, predict):
    content = "x,y\n" + "".join(f"{a},{2 * a}\n" for a in range(40))
    trial = fitted(content, "target.y=y data.val_fraction=0 data.test_fraction=0")
    assert predict(trial, "x\n5\n50\n-1\n39\n") == [10, 100, -2, 78]
    assert "2 of 4 rows lie outside the training range (2 in 'x', fitted from 0 to 39)" in predict.notes
    with pytest.raises(uat.UatError, match="line 2, column 'x': -999 looks like a code"):
        predict(trial, "x\n-999\n")
    assert predict(trial, "x\n-999\n", "--missing", "[]") == [-1998]
    assert predict(fitted(content, "target.y=y target.missing=[-200]"), "x\n-200\n3\n") == [np.nan, 6]


def test_levels_are_read_as_in_training(fitted, predict):
    content = "zip,porch,y\n" + "10,NA,1\n20,NA,2\n10,big,11\n20,big,12\n30,big,13\n30,NA,3\n"
    trial = fitted(content, "target.y=y target.text=zip data.val_fraction=0 data.test_fraction=0")
    assert predict(trial, "porch,zip\nNA,20\nbig,30\n,10\n") == [2, 13, np.nan]


def test_diabetes_is_in_its_own_units(run):
    row = run("target=diabetes model=linear data.val_fraction=0 data.test_fraction=0").iloc[0]
    x, y = sklearn.datasets.load_diabetes(return_X_y=True, scaled=False)
    with_constant = np.c_[np.ones(len(x)), x]
    np.testing.assert_allclose(uat.load(row.folder)(x)[:, 0], with_constant @ np.linalg.lstsq(with_constant, y)[0])


def test_predictions_stay_beside_their_rows(fitted, predict):
    trial = fitted("x,y\nmm,kg\n" + "".join(f"{a},{2 * a}\n" for a in range(9)))
    assert predict(trial, "who,x\nfirst,\nnext,1\nlast,\n") == [np.nan, 2, np.nan]
    assert predict(trial, 'x\n""\n1\n-\n""\n') == [np.nan, 2, np.nan, np.nan]
    assert predict(trial, "x\nmm\n1\n") == [2]
    for doubtful in ("ND", "-"):
        with pytest.raises(uat.UatError, match="may be a unit or a missing value"):
            predict(trial, f"x\n{doubtful}\n1\n2\n")


def test_a_spoilt_row_among_new_ones_is_never_passed_over(fitted, predict):
    trial = fitted("a,b,y\n" + "".join(f"{a},{a * a},{2 * a}\n" for a in range(9)))
    with pytest.raises(uat.UatError, match="line 3: the table has 2 columns"):
        predict(trial, "a,b\n1,1\nsensor swapped\n2,4\n")
    assert predict(trial, None, "--rows", "[2,4]") == [2, 4]
    with pytest.raises(uat.UatError, match=r"line 3, column 'a': 'ND' is not a number.*outside --rows"):
        predict(trial, "a,b\n1,1\nND,\n2,4\n")
    assert predict(trial, "a,b\n1,1\n\na,b\n2,4\n", "--header", "4") == [4]
    assert predict(trial, "a,b\n1,1\n2,4\n3,9\n", "--rows", "[2,3]") == [2, 4]


def test_a_new_spelling_is_matched_only_where_case_means_nothing(fitted, predict):
    trial = fitted(
        "c,g,y\n" + "red,AABB,1\nblue,AABB,2\nred,aabb,3\nblue,AaBb,5\n" * 3,
        "target.y=y data.val_fraction=0 data.test_fraction=0",
    )
    assert predict(trial, "c,g\nRED,aabb\nBlue,AABB\n") == [3, 2]
    assert "'RED' as 'red'" in predict.notes
    with pytest.raises(uat.UatError, match="has not seen 'AAbb'"):
        predict(trial, "c,g\nred,AAbb\n")
