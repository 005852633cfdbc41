"""An untidy file gives its clean twin's rows and levels, or a stop that names the line and the key that settles it."""

import collections
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import opened
from hypothesis import given, settings
from hypothesis import strategies as st

from uat.errors import UatError

NOTES = ["sensor swapped", "restarted at 10:30", "# new batch", "-----", "Paused, lamp changed", "see the log"]
TITLES = ["Beam tests", "Beam tests, spring 2024", "# rig 4", "Operator: shift B"]
LEVELS = {
    "words": [["red", "Red", "RED"], ["white oak", "White Oak", "White oak"], ["pine", "Pine", "pine."]],
    "genotypes": [["AABB"], ["AaBb"], ["aabb"]],
    "parents": [["RRYY"], ["rryy"], ["RRyy"]],
    "ratings": [["AAA"], ["Aaa"], ["BBB"]],
    "units": [["mW"], ["MW"], ["kW"]],
}
"""Each level's spellings."""


@st.composite
def untidy_tables(draw):
    """The file, its rows with the index of each level, and the numbers of its first and last row's lines."""
    rng = np.random.default_rng(draw(st.integers(0, 9999)))
    count, delimiter = draw(st.integers(9, 40)), draw(st.sampled_from([",", ";", "\t"]))
    levels = LEVELS[draw(st.sampled_from(list(LEVELS)))]
    frame = pd.DataFrame({"kind": rng.permutation(count) % 3, "y": rng.normal(0, 50, count).round(2)})
    for name in ("a", "b")[: draw(st.integers(0, 2))]:
        frame[name] = rng.normal(size=count).round(2)
    frame = frame[draw(st.permutations(list(frame)))]
    written = frame.assign(kind=[rng.choice(levels[kind]) for kind in frame.kind])
    header, *rows = written.to_csv(index=False, sep=delimiter).splitlines()

    is_padded = draw(st.booleans())  # as a spreadsheet saves it

    def some(texts):
        chosen = draw(st.lists(st.sampled_from([*texts, "", ""]), max_size=2))
        return [text + delimiter * max(frame.shape[1] - 1 - text.count(delimiter), 0) * is_padded for text in chosen]

    lines, row_numbers = [*some(TITLES), header], []
    noted = draw(st.sets(st.integers(0, count), max_size=3))
    for place, row in enumerate([*rows, None]):
        lines += some(NOTES) if place in noted else []
        if row:
            lines.append(row)
            row_numbers.append(len(lines))
    return lines, frame, row_numbers


def test_notes_titles_and_spellings_anywhere(tmp_path):
    outcomes = collections.Counter()

    @settings(max_examples=400)
    @given(untidy_tables())
    def check(case):
        lines, frame, row_numbers = case
        try:
            table = opened(tmp_path / "t.csv", "\n".join(lines) + "\n")
        except UatError as error:
            named = int(re.search(r"line (\d+)", str(error))[1])
            assert named not in row_numbers, error
            assert lines[named - 1].startswith(tuple(NOTES)), error
            outcomes["stop"] += 1
            return
        assert [column.name for column in table.inputs] == list(frame.drop(columns="y"))
        assert table.y.array[:, 0].tolist() == frame.y.tolist()
        start = list(frame.drop(columns="y")).index("kind")
        found_levels = table.x.array[:, start : start + 3].argmax(axis=1)
        assert len(table.inputs[start].levels) == 3
        assert len(set(zip(found_levels, frame.kind, strict=True))) == len(set(found_levels)) == 3
        numbers = np.delete(table.x.array, range(start, start + 3), axis=1)
        assert numbers.tolist() == frame.drop(columns=["kind", "y"]).to_numpy().tolist()
        outcomes["rows"] += 1

    check()
    assert outcomes["rows"] > 0.85 * outcomes.total()


TWO_PARTS = "load,y\n" + "1.5,2\n2.5,3\n3.5,4\n" + "\nsensor swapped,recalibrated\n" + "500.5,7\n501.5,8\n"


@pytest.mark.parametrize(
    ("content", "above", "all_rows"),
    [
        (TWO_PARTS, [2, 3, 4], [2, 3, 4, 7, 8]),
        (TWO_PARTS.replace("sensor swapped,recalibrated", "load,y"), [2, 3, 4], [2, 3, 4, 7, 8]),
        ("who,a,y\nu,1,2\nv,2,3\nw,3,4\nMin,4,7\n", [2, 3, 4], [2, 3, 4, 7]),
    ],
)
def test_each_setting_that_a_stop_offers_works(tmp_path, content, above, all_rows):
    with pytest.raises(UatError) as stop:
        opened(tmp_path / "t.csv", content)
    offered = re.findall(r"target.rows=\[(\d+),(\d+)\]", str(stop.value))
    tables = [opened(tmp_path / "t.csv", rows=(int(first), int(last))) for first, last in offered]
    assert [table.y.array[:, 0].tolist() for table in tables] == [above, all_rows]


BODY = "".join(f"{row}.5,{row * row},{row % 7}.25\n" for row in range(1, 9))
SUMS = "40,204,24\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"a,b,y\n{BODY}{BODY.replace(',', ';')}", "line 10: the table has 3 columns"),
        (f"a,b,y\n3 mm,20 kg,17 N\n{BODY}", "line 2, column 'y'"),
        (f"a,b,y\n{BODY}\na,b,y,c\n1,2,3,4\n", r"line 11.*names its columns anew.*target.header=11"),
        (f"a,b,y\n{BODY}{SUMS}{BODY}", "line 10.*the sum of others"),
        (f"a,b,y\n{SUMS}{BODY}", "line 2.*the sum of others"),
    ],
)
def test_other_doubtful_lines(tmp_path, content, message):
    with pytest.raises(UatError, match=message):
        opened(tmp_path / "t.csv", content)


def test_columns_in_another_order_are_never_joined(tmp_path):
    with pytest.raises(UatError, match="names its columns anew"):
        opened(tmp_path / "t.csv", f"a,b,y\n{BODY}b,a,y\n{BODY}", rows=(2, 18))


@pytest.mark.parametrize(("first", "line"), [("1.5", "#8.3,1"), ("1.5", "# 8.3,1"), ("oak", "# oak,1")])
def test_a_row_can_be_commented_out(tmp_path, first, line):
    rows = "".join(f"{first}{row % 2},{row}\n" for row in range(6))
    assert len(opened(tmp_path / "t.csv", f"a,y\n{rows}{line}\n{rows}").x.array) == 12


def test_short_codes_keep_no_words_apart(tmp_path):
    levels = opened(tmp_path / "t.csv", "sex,y\n" + "M,1\nm,2\nMale,3\nmale,4\nmale,5\n" * 3).inputs[0].levels
    assert levels == ("M", "m", "male")


def test_the_second_table_can_be_chosen(run, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,2\n2,3\n\nx,y\n" + "".join(f"{row},{5 * row}\n" for row in range(9)))
    for keys in ("target.header=5", "target.rows=[6,14]", "target.header=1 target.rows=[6,14]"):
        table = run(f"target=table target.path={tmp_path}/t.csv target.y=y model=linear {keys}")
        assert table.train_rmse[0] < 1e-9


def test_a_first_line_that_may_be_a_header_or_a_row(run, tmp_path):
    (tmp_path / "t.csv").write_text("odd,red,keep\n" + "low,red,keep\nhigh,blue,drop\nlow,blue,keep\n" * 4)
    words = f"target=table target.path={tmp_path}/t.csv target.y=column3 model=linear"
    with pytest.raises(UatError, match=r"If line 1 is not its header, set target.header"):
        run(words)
    assert len(opened(tmp_path / "t.csv", y="column3", header=0).x.array) == 13
    assert run(f"{words} target.header=false data.val_fraction=0").status[0] == "ok"


def test_a_value_that_equals_the_wanted_name_is_no_header(tmp_path):
    with pytest.raises(UatError, match="no column '3'"):
        opened(tmp_path / "t.csv", "0.5,1\n1.5,2\n2.5,3\n3.5,4\n4.5,5\n", y="3")


def test_each_merge_is_listed_and_can_be_refused(tmp_path):
    content = "colour,y\n" + "red,1\nred,2\nRed,3\nRED,4\nblue,5\n" * 3
    assert "reads 'Red' as 'red', 'RED' as 'red'" in " ".join(opened(tmp_path / "t.csv", content).account)
    assert len(opened(tmp_path / "t.csv", text="colour").inputs[0].levels) == 4


def test_a_level_of_dropped_rows_alone_is_no_input(tmp_path):
    assert opened(tmp_path / "t.csv", "kind,y\n" + "u,1\nv,2\n" * 4 + "w,NA\nu,3\n").inputs[0].levels == ("u", "v")


def test_a_spreadsheets_numbers_are_never_parsed(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Test"], ["x", "y"], [1.125, 1], ["2,5", 2], [0.1 + 0.2, 3], ["NA", 4], [1e-7, 5]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert opened(tmp_path / "t.xlsx").x.array[:, 0] == pytest.approx([1.125, 2.5, 0.3, 1e-7], rel=1e-15)


def test_the_hash_is_of_the_values(tmp_path):
    clean = "x,y\n1.5,2\n2.5,3\n4.5,4\n"
    same, other = "Title\nx;y\n1,5;2\n2,5;3\n4,5;4\n", clean.replace("4.5", "4.6")
    first, *others = (opened(tmp_path / "t.csv", content).fingerprint for content in (clean, same, other))
    assert [first == each for each in others] == [True, False]
