"""Which columns become inputs, and how their cells are read."""

import numpy as np
import pandas as pd
import pytest
from helpers import dataset_of, opened

from uat.data.dataset import value_names
from uat.errors import UatError

RNG = np.random.default_rng(0)
BASE = pd.DataFrame({"a": RNG.normal(size=40).round(3), "y": RNG.normal(size=40).round(3)})


def with_columns(tmp_path, columns, **target):
    return opened(tmp_path / "t.csv", BASE.assign(**columns).to_csv(index=False), **target)


@pytest.mark.parametrize(
    ("name", "values", "is_input"),
    [
        ("day", range(40), True),
        ("Reynolds number", RNG.permutation(9000)[:40], True),
        ("Reynolds No", RNG.permutation(9000)[:40], True),
        ("ID (mm)", [25, 50] * 20, True),
        ("...1", range(40), False),
        ("acid", range(40), True),
        ("Start date", range(45_292, 45_332), False),
        ("date", range(40), True),
        ("pipe_id", RNG.uniform(1, 2, 40), True),
        ("index", RNG.uniform(1, 2, 40), True),
        ("row", [1, 5, 3, 9] * 10, True),
        ("id", [*range(39), 38], False),
        ("PatientID", [101, 102, 107, 120] * 10, False),
        ("site_id", ["a", "b", "c", "d"] * 10, False),
        ("id", [*range(39), "7b"], False),
        ("Unnamed: 0", [*range(20)] * 2, False),
        ("Sample No.", range(1, 41), False),
        ("", RNG.permutation(40), False),
    ],
)
def test_real_inputs_stay_in_and_ids_stay_out(tmp_path, name, values, is_input):
    assert value_names(with_columns(tmp_path, {name: list(values)}).inputs) == ["a", name][: 1 + is_input]


def test_only_columns_named_as_outputs_are_left_out_beside_one(tmp_path):
    columns = {name: RNG.normal(size=40) for name in ("week1", "week3", "Y1", "Y2", "b", "c")}
    assert "week1" in value_names(with_columns(tmp_path, columns, y="week3").inputs)
    assert "Y2" not in value_names(with_columns(tmp_path, columns, y="Y1").inputs)


def test_without_a_header_every_column_is_an_input(tmp_path):
    content = "".join(f"{row + 1} {row * 7919 % 100} {row % 3}.5\n" for row in range(12))
    assert opened(tmp_path / "t.txt", content, y="column3").x.array[2].tolist() == [3, 38]


def test_an_id_is_never_the_last_resort(tmp_path):
    with pytest.raises(UatError, match=r"no column to use.*'id' \(an ID\)"):
        opened(tmp_path / "t.csv", "id,y\n" + "".join(f"{row},{row}\n" for row in range(9)))


def test_a_repeating_id_groups_the_split(run, tmp_path):
    patients = np.repeat(np.arange(101, 121), 10)
    frame = pd.DataFrame({"patient_id": patients, "a": RNG.normal(size=200), "y": np.sin(patients)})
    frame.to_csv(tmp_path / "t.csv", index=False)

    def shared_patients(overrides):
        data = dataset_of(
            run(f"target=table target.path={tmp_path}/t.csv target.y=y model=linear {overrides}").folder[0]
        )
        return len(set(patients[data.train]) & set(patients[data.test])), len(data.test)

    assert shared_patients("") == shared_patients("target.x=a") == shared_patients("target.drop=patient_id") == (0, 30)
    assert shared_patients("data.split=random")[0] > 10 and shared_patients("target.x=[a,patient_id]")[0] > 10


def test_codes_are_text_and_na_is_a_level(tmp_path):
    booking = [f"QX {row}" if row % 4 == 0 else 70000 + row for row in range(40)]
    columns = {"layout": ["1bed", "2bed", "3bed", "1bed"] * 10, "porch": ["NA", "small"] * 20, "booking": booking}
    table = with_columns(tmp_path, columns)
    assert [column.levels for column in table.inputs] == [(), ("1bed", "2bed", "3bed"), ("NA", "small")]
    assert len(table.x.array) == 40 and "'booking' (text with 40 values)" in table.account[-1]


@pytest.mark.parametrize(
    "cells", [[f"{row} kg" for row in range(40)], ["ND"] * 25 + [*range(15)], ["<1", 2, 3, 4] * 10]
)
def test_measurements_with_words_are_an_error_not_a_category(tmp_path, cells):
    with pytest.raises(UatError, match=r"line 2, column 'b'.* is not a number.*target.text"):
        with_columns(tmp_path, {"b": cells})
    assert value_names(with_columns(tmp_path, {"b": cells}, drop="b").inputs) == ["a"]


def test_numbers_can_be_read_as_categories(tmp_path):
    table = with_columns(tmp_path, {"zip": [10, 20, 30, 10] * 10}, text="zip")
    assert table.x.array[:2, 1:].tolist() == [[1, 0, 0], [0, 1, 0]]
    with pytest.raises(UatError, match="no column 'zipp'"):
        opened(tmp_path / "t.csv", drop="zipp")


@pytest.mark.parametrize("codes", [[-200, -200], [-999], [500, 500], [-999, 999], [-998, -998, -999]])
def test_a_far_value_that_recurs_stops_the_run(tmp_path, codes):
    cells = [*codes, *RNG.uniform(10, 55, 40 - len(codes)).round(1)]
    with pytest.raises(UatError, match=rf"target.missing=\[{','.join(map(str, sorted(set(codes))))}\]"):
        with_columns(tmp_path, {"b": cells})
    assert len(opened(tmp_path / "t.csv", missing=tuple(codes)).x.array) == 40 - len(codes)


@pytest.mark.parametrize(
    "cells", [[10**power for power in range(8)] * 5, [0] * 20 + [*range(220, 240)], [1, 1000] * 20]
)
def test_designed_levels_and_zeros_are_no_codes(tmp_path, cells):
    assert with_columns(tmp_path, {"b": cells}).x.array[:, 1].tolist() == cells


@pytest.mark.parametrize("rows", [10, 40, 200])
def test_an_outlier_is_seen_in_a_table_of_any_size(tmp_path, rows):
    content = "x,y\n" + "".join(f"{row / 2},{1e9 if row == 7 else 3 * row}\n" for row in range(rows))
    assert "line 9, column 'y': 1e+09 is used" in opened(tmp_path / "t.csv", content).account[1]
