import csv
import io

import numpy as np
import pandas as pd
import pytest
from helpers import SHARED, command, dataset_of, needs_public_data, opened
from hypothesis import given
from hypothesis import strategies as st

from uat.data.dataset import Column, value_names
from uat.data.tables import splits
from uat.data.tables.new_rows import read_inputs
from uat.errors import UatError
from uat.settings import DataSettings, TargetSettings

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"größe": RNG.normal(0, 2, 30).round(2), "load (kN)": RNG.uniform(0, 5000, 30).round(1)})
FRAME["y"] = (3 * FRAME["größe"] - FRAME["load (kN)"] / 100).round(4)
CLEAN = FRAME.to_csv(index=False)


def grouped(mark, group, delimiter):
    def spell(value):
        return f"{value:,}".replace(",", "_").replace(".", mark).replace("_", group)

    return FRAME.map(spell).to_csv(index=False, sep=delimiter)


SAVED = {
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "bars": FRAME.to_csv(index=False, sep="|"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands": grouped(".", ",", ","),
    "european thousands": grouped(",", ".", ";"),
    "spaced thousands": grouped(",", "\N{NO-BREAK SPACE}", "\t"),
    "blanks": FRAME.to_csv(index=False, sep=" ").replace("\n", "\n  ").replace("0 ", "0 \t "),
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Beam tests, spring\n\nExported:,2024,3\n" + CLEAN,
    "padded title": "Beam tests,,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "empty rows": CLEAN.replace("1\n", "1\n\n,,\n  \n") + "\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "index": FRAME.to_csv(),
    "r row names": FRAME.to_csv(index_label=False),
    "id": FRAME.assign(ID=RNG.permutation(300)[:30]).to_csv(index=False),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "minus signs": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "missing rows": CLEAN + "?,1,2\n3,NA,4\n5,6,\n1,inf,2\n",
    "comments": "# made by hand\n# " + CLEAN + "# the end\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    table = opened(tmp_path / "t.csv", SAVED[form])
    assert value_names(table.inputs) == ["größe", "load (kN)"]
    np.testing.assert_array_equal(np.hstack([table.x.array, table.y.array]), FRAME)


def test_excel_and_parquet(tmp_path):
    FRAME.to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1)
    FRAME.sample(frac=1, random_state=0).sort_index().set_axis(np.arange(30) ** 2).to_parquet(tmp_path / "t.parquet")
    for name in ("t.xlsx", "t.parquet"):
        table = opened(tmp_path / name)
        np.testing.assert_array_equal(np.hstack([table.x.array, table.y.array]), FRAME)
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        FRAME.to_excel(book, sheet_name="all")
        FRAME[:9].to_excel(book, sheet_name="few")
    with pd.ExcelWriter(tmp_path / "notes.xlsx") as book:
        pd.DataFrame({"Read me": ["Loads are static."]}).to_excel(book, sheet_name="about")
        FRAME.to_excel(book, sheet_name="all")
    assert "the sheet 'about'" in opened(tmp_path / "notes.xlsx").account[1]
    with pytest.raises(UatError, match="several sheets: all, few"):
        opened(tmp_path / "two.xlsx")
    assert len(opened(tmp_path / "two.xlsx", sheet="few").x.array) == 9


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,y\n", "no rows"),
        ("a,Y1\n1,2\n", "no column 'y'.*'a', 'Y1'"),
        ("1,2\n3,4\n", "'column1', 'column2'"),
        ("a,a,y\n1,2,3\n", "two columns named 'a'"),
        ("a,y\n1,2\n2,3\n3 kg,4\n", "line 4, column 'a': '3 kg' is not a number"),
        ("a,y\n1,2\n2,3\n3,4,5\n", "has 3: '3,4,5'"),
        ("a;y\n1,234;2\n2,500;3\n", "decimal mark or a thousands separator"),
        ("a;y\n1.5;2,5\n2.5;3,5\n", "mixes decimal points and commas"),
        ("a,y\n1,?\n2,NA\n", "no complete rows"),
        ("a,y\n1,red\n2,green\n3,blue\n", "text with 3 values"),
        ("a,y\n1,2\n1,3\n", r"no column to use.*'a' \(constant\)"),
        ("n,a,y\nu,1,2\nv,2,3\nTotal,3,5\n", "labelled 'Total'"),
        ("n,a,y\nu,1,2\nv,2,3\nMean,1.5,2.5\nSD,1,1\n", "labelled 'Mean'"),
        (b"PK\x03\x04\x00\x00\x81\x8d" * 9, "not (a )?text"),
    ],
)
def test_a_bad_table_names_its_cause(tmp_path, content, message):
    with pytest.raises(UatError, match=message):
        opened(tmp_path / "t.csv", content)


def test_the_decimal_mark_can_be_given(tmp_path):
    content = "a;y\n1,234;2\n2,500;3\n"
    assert opened(tmp_path / "t.csv", content, decimal="comma").x.array[0, 0] == 1.234
    assert opened(tmp_path / "t.csv", content, decimal="point").x.array[0, 0] == 1234


def test_it_says_what_it_used_left_out_and_dropped(tmp_path):
    frame = FRAME.assign(
        colour=["red", "Red ", "green", "blue", "?"] * 6,
        wet=["no", "yes"] * 15,
        remark=[f"note {n}" for n in range(30)],
        day=pd.date_range("2024-01-01", periods=30).strftime("%d.%m.%Y"),
        index=range(1, 31),
        same=7,
    )
    table = opened(tmp_path / "t.csv", frame.to_csv(index=False))
    assert value_names(table.inputs)[2:] == ["colour=blue", "colour=green", "colour=red", "wet"]
    assert table.x.array[:4, 2:].tolist() == [[0, 0, 1, 0], [0, 0, 1, 1], [0, 1, 0, 0], [1, 0, 0, 1]]
    notes = " ".join(table.account)
    for fact in (
        "24 rows used",
        "6 in 'colour'",
        "'remark' (text",
        "'day' (text",
        "'index' (row number)",
        "'same' (const",
    ):
        assert fact in notes


def test_short_codes_keep_their_case(tmp_path):
    table = opened(tmp_path / "t.csv", "gas,y\n" + "Co,0\nCO,1\nNa,2\nNA,3\n" * 3)
    assert table.inputs[0].levels == ("CO", "Co", "NA", "Na") and len(table.x.array) == 12


def test_no_row_goes_unnoticed(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\n1,2\n\n,\n3,4\n,\n")
    np.testing.assert_array_equal(read_inputs(path, [Column("a")], TargetSettings())[0][:, 0], [1, np.nan, 3])
    path.write_text("1,,,\n" + "2,3,4,5\n" * 3)
    assert len(read_inputs(path, [Column("column1")], TargetSettings())[0]) == 4
    table = opened(path, "x,y\n" + "".join(f"{n % 90 * 2},{n}\n" for n in range(100)))
    assert "10 later rows are not used" in table.notes(DataSettings(split="ordered"))[-1]


def test_a_code_for_missing_values_must_be_settled(tmp_path):
    content = CLEAN + "-999,1,2\n"
    with pytest.raises(UatError, match=r"target.missing=\[-999\]"):
        opened(tmp_path / "t.csv", content)
    assert [len(opened(tmp_path / "t.csv", missing=codes).x.array) for codes in ((-999,), ())] == [30, 31]


def test_a_lone_counting_column_is_the_input(tmp_path):
    assert opened(tmp_path / "t.csv", "x,y\n" + "".join(f"{n},{n * n}\n" for n in range(9))).x.array.shape == (9, 1)


@given(
    st.integers(8, 200),
    st.integers(4, 60),
    st.sampled_from([0, 0.1, 0.3]),
    st.sampled_from([0, 0.2]),
    st.integers(0, 99),
)
def test_equal_inputs_never_straddle_a_split(rows, distinct, val, test, seed):
    x = np.random.default_rng(seed).integers(0, distinct, (rows, 1)) * [0.5, -1.0]
    labels = splits.twins(splits.row_hashes(x))
    assert len(set(labels)) == len(np.unique(x, axis=0))
    anywhere = np.full(rows, splits.TEST)
    shuffled, ordered = splits.at_random(labels, None, val, test, seed, anywhere), splits.in_order(labels, val, test)
    assert sorted(np.concatenate(shuffled)) == list(range(rows)) and len(shuffled[0])
    assert np.all(np.diff(np.concatenate(ordered)) > 0)
    for parts in (shuffled, ordered):
        assert sum(len(set(x[part, 0])) for part in parts) == len(set(x[np.concatenate(parts), 0]))


def test_groups_stay_whole_and_are_no_input(tmp_path):
    table = opened(tmp_path / "t.csv", FRAME.assign(beam=np.arange(30) % 10 * 7).to_csv(index=False), group="beam")
    data = table.draw(DataSettings(split="group", group="beam", seed=0, val_fraction=0.2, test_fraction=0.2))
    assert len(table.inputs) == 2 and [len(set(part % 10)) for part in (data.train, data.val, data.test)] == [6, 2, 2]


def test_a_rare_class_reaches_every_split(run, tmp_path):
    x = np.random.default_rng(0).normal(size=400)
    pd.DataFrame({"x": x, "sick": np.where(x > np.sort(x)[-5], "yes", "no")}).to_csv(tmp_path / "t.csv", index=False)
    table = run(
        f"target=table target.path={tmp_path}/t.csv target.y=sick model=linear train.loss=logistic seed=range(8)"
    )
    for folder in table.folder:
        data = dataset_of(folder)
        assert [data.y[part].sum() for part in (data.train, data.val, data.test)] == [2, 1, 1]
    assert table.test_accuracy.min() > 0.97


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_extreme_magnitudes_change_nothing_but_the_units(run, tmp_path, unit):
    FRAME.assign(same=1).to_csv(tmp_path / "a.csv", index=False)
    (FRAME.assign(same=1) * unit).to_csv(tmp_path / "b.csv", index=False)
    common = "target=table target.y=y model=mlp,polynomial,boosted_trees train.steps=20 target.x=[größe,same]"
    plain, scaled = (run(f"{common} target.path={tmp_path}/{name}.csv") for name in "ab")
    np.testing.assert_allclose(scaled.test_rmse / unit, plain.test_rmse, rtol=1e-3)


def test_an_own_test_file_and_too_few_rows(run, tmp_path):
    FRAME[:20].to_csv(tmp_path / "a.csv", index=False)
    FRAME[20:][["y", "load (kN)", "größe"]].to_csv(tmp_path / "b.csv", index=False, sep=";")
    FRAME[:3].to_csv(tmp_path / "c.csv", index=False)
    common = f"target=table target.y=y model=linear target.path={tmp_path}"
    table = run(f"{common}/a.csv target.test_path={tmp_path}/b.csv")
    data = dataset_of(table.folder[0])
    assert data.y[data.test, 0].tolist() == FRAME.y[20:].tolist() and table.test_rmse[0] < 1e-3
    with pytest.raises(UatError, match="too few rows: 3"):
        run(f"{common}/c.csv")


def test_a_changed_file_is_a_new_trial(run, tmp_path):
    overrides = f"target=table target.path={tmp_path}/t.csv target.y=y model=linear"
    trials = set()
    for frame in (FRAME, FRAME * 2, FRAME):
        frame.to_csv(tmp_path / "t.csv", index=False)
        trials.add(run(overrides, out=tmp_path / "out").trial[0])
    assert len(trials) == 2 == pd.read_csv(tmp_path / "out" / "results.csv").fingerprint.nunique()


def test_workers_map_a_large_table_from_one_file(run, tmp_path, monkeypatch):
    pd.DataFrame(np.random.default_rng(0).random((50_000, 4)), columns=list("abcy")).to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr("uat.sweep.executors.local._WORTH_A_POOL", 0)
    monkeypatch.setattr("uat.sweep.plan._SMALLEST_SHARE", 0)
    sweep = f"target=table target.path={tmp_path}/t.parquet target.y=y train.batch_size=32 train.steps=20 seed=0,1"
    assert run(f"{sweep} workers=2").test_rmse.tolist() == run(f"{sweep} workers=1").test_rmse.tolist()


def test_predict_matches_columns_by_name_and_keeps_every_row(run, tmp_path):
    frame = FRAME.assign(kind=["a", "b", "c"] * 10).rename(columns={"y": "=1.10"})
    frame.to_csv(tmp_path / "données.csv", index=False)
    folder = run(f"target=table target.path={tmp_path}/données.csv target.y==1.10 model=linear").folder[0]
    new = frame[["kind", "load (kN)", "größe"]][::-1].assign(extra="x")
    new.iloc[4, 1] = None
    new.to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    result = command("predict", folder, "new.csv", cwd=tmp_path)
    predicted = pd.read_csv(io.StringIO(result.stdout), skip_blank_lines=False)
    assert list(predicted) == ["'=1.10"] and "1 rows have a missing input" in result.stderr
    np.testing.assert_allclose(predicted.iloc[:, 0], FRAME.y[::-1].mask(new.isna().any(axis=1)), atol=1e-3)
    new.assign(kind="d").to_csv(tmp_path / "new.csv", index=False)
    assert "has not seen 'd'" in command("predict", folder, "new.csv", cwd=tmp_path).stderr


@needs_public_data
@pytest.mark.parametrize(
    ("name", "y", "shape", "note"),
    [
        ("concrete", "strength", (1030, 8), "38 rows repeat"),
        ("winequality-red", "quality", (1599, 11), "'fixed acidity'"),
        ("ENB2012_data", "Y1", (768, 8), "'Y2' (named like an output), 'column1' (row number)"),
        ("ENB2012_data", ("Y1", "Y2"), (768, 8), "6366 is used"),
    ],
)
def test_public_tables_load_as_they_are(name, y, shape, note):
    table = opened(SHARED / "tables" / f"{name}.csv", y=y)
    assert table.x.array.shape == shape and note in " ".join(table.account)
