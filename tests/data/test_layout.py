"""Finding the table in a file, and accounting for every other line."""

import csv
import gzip
import io
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import opened
from hypothesis import given, settings
from hypothesis import strategies as st

from uat.data.dataset import value_names
from uat.data.tables import formats
from uat.data.tables.cells import Wanted
from uat.data.tables.lines import Lines
from uat.errors import UatError

ROWS = [[1.5 * row, 2.25 - row] for row in range(8)]


def body(delimiter=",", rows=ROWS):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def numbers(table):
    return np.hstack([table.x.array, table.y.array]).tolist()


AROUND = {
    "rule": (f"Wing test\n\n  x    y\n  --- ---\n{body('   ')}", r"line 1 \('Wing test'\), line 4 .*1 empty line"),
    "units": (f"x,y\nkN,mm\n{body()}", r"line 2 \('kN,mm'\)"),
    "one unit": (f"x,y\n-,mm\n{body()}", "line 2"),
    "no units": (f"x,y\n-,-\n{body()}", "line 2"),
    "notes": (f"x,y\n{body()}\nx: load in kN\nmeasured twice, by hand\n", "lines 11 to 12"),
    "padded notes": (f"x,y\n{body()},\nSource: the lab,\n", "line 11"),
    "comments": (f"# bench run\n# Rig: left\n#\n# Data: x y\n{body(' ')}", "lines 1 to 3"),
    "a comment among the rows": (f"x y\n{body(' ', ROWS[:4])}# second day\n{body(' ', ROWS[4:])}", "line 6"),
    "a comment without a space": (f"x y\n{body(' ', ROWS[:4])}\n#second day\n{body(' ', ROWS[4:])}", "line 7"),
    "long preamble": ("a b c\nd e\n" * 400 + "x\ty\n" + body("\t"), "lines 1 to 800"),
    "numbers in the preamble": (f"Gain,2\nOffset,0.5\nx,y\n{body()}", "lines 1 to 2"),
    "a quote in the title": (f'"Bench test\nx,y\n{body()}', "line 1"),
    "two-row header": (f"input,output\nx,y\n{body()}", "line 1"),
    "table above": ("REST\nt,u,v\n" + "1,2,3\n" * 20 + f"SCAN\nx,y\n{body()}", "lines 1 to 23"),
    "table below": (f"x,y\n{body()}t,u,v\n" + "1,2,3\n" * 20, "lines 10 to 30"),
    "a note among the rows": (f"x,y\n{body(rows=ROWS[:4])}\nrestarted\n{body(rows=ROWS[4:])}", "line 7"),
    "a padded note among the rows": (f"x,y\n{body(rows=ROWS[:4])}restarted,\n{body(rows=ROWS[4:])}", "line 6"),
    "markdown": ("| x | y |\n|---|---|\n" + "".join(f"| {x} | {y} |\n" for x, y in ROWS), "line 2"),
}


@pytest.mark.parametrize("form", AROUND)
def test_what_surrounds_the_table_is_passed_over_and_listed(tmp_path, form):
    content, listed = AROUND[form]
    table = opened(tmp_path / "t.txt", content)
    assert numbers(table) == ROWS and value_names(table.inputs) == ["x"]
    assert re.search(f"Passed over in .*: .*{listed}", table.account[1])


@pytest.mark.parametrize("form", [form for form in AROUND if "table" not in form and "two-row" not in form])
def test_the_header_is_also_found_when_no_column_is_named(tmp_path, form):
    (path := tmp_path / "t.txt").write_text(AROUND[form][0])
    cells = formats.read_cells(path, Wanted())
    assert list(cells.columns) == ["x", "y"] and len(cells.row_names) == 8


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"x,y\n{body()}sensor,fault\n{body()}", "two tables: line 10.*may be a note"),
        (f"x,y\n{body()}\nERR,ERR\n{body()}", "two tables: line 11"),
        (f"x,y\n{body()}sensor,fault\nstill,down\n{body()}", "two tables: line 10"),
        (f"x,y\n{body()}sensor,fault\n{body()}".replace("\n", "\n\n"), "two tables: line 19"),
        (f"x,y\n{body()}\nt,u\n" + "100,2\n" * 20, r"line 11 \('t,u'\).*=\[2,10\].*=\[2,31\]"),
        (f"x,y\n{body()}t,u,v\n1,2,3\n{body()}", r"line 10 \('t,u,v'\).*target.rows=\[2,9\]"),
        (f"# x y\n{body(' ')}# t u\n{body(' ')}", r"line 10 \('# t u'\)"),
        (f"x,y\n{body()}\nPaused, lamp changed\n{body()}", "two tables: line 11"),
        ("x,y\n1,2,51\n2,4,13\n3,6,72\n", "2 names in line 1, but 3 cells"),
        ("n,x,y\nu,1,2\nv,2,4\n\nMin,1,2\nMax,2,4\n", "labelled 'Min'"),
        (f"x,y\n1,oops\n{body()}", "line 2, column 'y'"),
        (f"x,y\n{body()}1,oops\n", "line 10, column 'y'"),
        (f"x,y\n{body()}7\n", "line 10: the table has 2 columns"),
        ("who,y\n" + "a,1\nb,2\n" * 4 + "c,oops\n", "line 10, column 'y'"),
        (f"x,y\n{body()}\nx,y\n{body()}", "line 11.*repeats the header"),
        (f"x,y\n{body()}x,y\n{body()}", "line 10.*repeats the header"),
        ("x,y\n" + "1.5,2.5,3.5\n" * 5, "2 names in line 1, but 3 cells"),
    ],
)
def test_a_bad_line_inside_the_data_is_an_error(tmp_path, content, message):
    with pytest.raises(UatError, match=message):
        opened(tmp_path / "t.csv", content)


def with_notes(notes):
    return "x,y,note\n" + "".join(f"{row},{row * row},{notes.get(row, 'fine')}\n" for row in range(40))


@pytest.mark.parametrize("notes", [{30: '"odd run'}, {30: '"', 31: '"'}, {30: '"odd', 35: 'pipe 5"'}])
def test_a_stray_quote_is_named_by_its_line(tmp_path, notes):
    with pytest.raises(UatError, match="line 32: a quote opens"):
        opened(tmp_path / "t.csv", with_notes(notes))


def test_cells_may_hold_line_breaks_and_inches(tmp_path):
    content = with_notes({3: '"two, or\nthree, or, four\n\nlines"', 5: '5" pipe', 7: '"a ""b"""'})
    assert numbers(opened(tmp_path / "t.csv", content, x="x")) == [[row, row * row] for row in range(40)]
    with pytest.raises(UatError, match="line 25, column 'y'"):
        opened(tmp_path / "t.csv", content.replace(",400,", ",4oo,"))
    table = opened(tmp_path / "t.csv", f'"Temp\r\n(C)",y\r\n{body()}')
    assert value_names(table.inputs) == ["Temp (C)"] and numbers(table) == ROWS


def test_a_repeated_name_takes_its_heading_and_matters_only_in_use(tmp_path):
    rows = "".join(f"{row / 2},{row * row},{row % 3},{row}\n" for row in range(8))
    table = opened(tmp_path / "t.csv", f"before,,after,\nrain,sun,rain,y\n{rows}")
    assert value_names(table.inputs) == ["before rain", "sun", "after rain"]
    assert len(opened(tmp_path / "t.csv", f"rain,sun,rain,y\n{rows}", x="sun").x.array) == 8
    assert len(opened(tmp_path / "t.csv", drop="rain").inputs) == 1


def test_valid_utf_8_is_utf_8(tmp_path):
    for name in ("ΔT", "é", "温度", "µm"):
        assert value_names(opened(tmp_path / "t.csv", f"{name},y\n1,2\n2,3\n").inputs) == [name]


def test_other_formats(tmp_path):
    x, y = np.array(ROWS).T
    fortran = "x y\n" + "".join(f"{a:.4E} {b:.4E}\n" for a, b in ROWS).replace("E", "D")
    assert numbers(opened(tmp_path / "t.dat", fortran)) == ROWS
    assert numbers(opened(tmp_path / "t.csv.gz", gzip.compress(f"x,y\n{body()}".encode()))) == ROWS

    np.savez(tmp_path / "t.npz", X=np.c_[x, x * x], y=y, gain=3.0, grid=np.arange(99), objects=np.array([{}] * 8))
    table = opened(tmp_path / "t.npz")
    assert value_names(table.inputs) == ["X0", "X1"] and numbers(table) == np.c_[x, x * x, y].tolist()
    assert "'grid' (99 rows, not 8)" in table.account[-1] and "not loaded" in table.account[-1]

    pd.DataFrame({"x": x, "tags": [[1, 2]] * 8, "y": y}).to_parquet(tmp_path / "t.parquet")
    assert numbers(opened(tmp_path / "t.parquet")) == ROWS
    with pytest.raises(UatError, match="'tags' cannot be used, as it holds lists"):
        opened(tmp_path / "t.parquet", x="tags")


@pytest.mark.parametrize(
    ("name", "content"),
    [("t.arff", f"@attribute x real\n@attribute y real\n@data\n{body()}"), ("t.mat", b"MATLAB 5.0\0\1IM\0\0" * 9)],
)
def test_a_format_that_is_not_read_gets_the_list_of_those_that_are(tmp_path, name, content):
    with pytest.raises(UatError, match=r"uat reads delimited text.*Parquet.*\.npz"):
        opened(tmp_path / name, content)


def test_damaged_and_oversized_archives_are_refused(tmp_path, monkeypatch):
    for name in ("t.csv.gz", "t.npz", "t.parquet", "t.xlsx"):
        with pytest.raises(UatError, match="cannot be read"):
            opened(tmp_path / name, f"x,y\n{body()}")
    monkeypatch.setattr(formats, "MAX_UNZIPPED_BYTES", 10)
    with pytest.raises(UatError, match="the limit"):
        opened(tmp_path / "t.csv.gz", gzip.compress(body().encode()))


WAYS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from([",", ";", "\t", " ", "|"]),
        "mark": st.sampled_from(".,"),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "newline": st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "above": st.sampled_from(
            ["", "Beam tests\n", "Beam tests, spring 2024\n\n", "# rig 4\n# run 12\n", "Rate: 5\n"]
        ),
        "under": st.sampled_from([None, ["kN", "", "mm"], ["-----"] * 3]),
        "below": st.sampled_from(["", "\n", "\nAll loads are static.\n", "# the end\n", "\nLOG\nt\n1\n2\n"]),
        "index": st.booleans(),
        "wrapped": st.booleans(),
        "zipped": st.booleans(),
    }
)


@settings(max_examples=400)
@given(WAYS, st.integers(6, 30), st.integers(0, 999))
def test_one_table_saved_in_many_ways_gives_the_same_rows(way, count, seed):
    rng = np.random.default_rng(seed)
    loads, kinds = rng.normal(0, 50, (2, count)).round(2), np.resize(["pine", "red oak"], count)
    rows = [
        [str(a).replace(".", way["mark"]), kind, str(b).replace(".", way["mark"])]
        for a, b, kind in zip(*loads, kinds, strict=True)
    ]
    top = [["größe\n(kN)" if way["wrapped"] else "größe (kN)", "wood", "y"], *filter(None, [way["under"]])]
    if way["index"]:
        top, rows = [["", *row] for row in top], [[number, *row] for number, row in enumerate(rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=way["delimiter"], quoting=way["quoting"], lineterminator="\n").writerows(top + rows)
    content = (way["above"] + text.getvalue() + way["below"]).replace("\n", way["newline"]).encode(way["encoding"])
    with tempfile.TemporaryDirectory() as folder:
        name, content = ("t.csv.gz", gzip.compress(content)) if way["zipped"] else ("t.csv", content)
        table = opened(Path(folder, name), content)
    assert value_names(table.inputs) == ["größe (kN)", "wood"]
    assert numbers(table) == np.c_[loads[0], kinds == "red oak", loads[1]].tolist()


@settings(max_examples=200)
@given(st.integers(0, 11), st.sampled_from(['"', '"x', "x", "1 2", "1,2", "--x", "1x"]), st.integers(0, 2))
def test_a_spoilt_cell_never_loses_rows_silently(row, junk, column):
    cells = [[f"{number}.5", f"{number * number}.25", f"{-number}.5"] for number in range(12)]
    cells[row][column] = junk
    with tempfile.TemporaryDirectory() as folder, pytest.raises(UatError, match=f"line {row + 2}"):
        opened(Path(folder, "t.csv"), "a,b,y\n" + body(rows=cells))


def test_trying_the_wrong_delimiters_does_not_read_the_rows_again_for_each_line(tmp_path, monkeypatch):
    x = np.random.default_rng(0).random(5000)
    pd.DataFrame({"x": x, "y": np.sin(6 * x)}).to_csv(tmp_path / "table.csv", index=False)
    lines_read, cells = [], Lines.cells
    monkeypatch.setattr(Lines, "cells", lambda lines, line: lines_read.append(line) or cells(lines, line))
    formats.read_cells(tmp_path / "table.csv", Wanted())
    assert 0 < len(lines_read) < 20 * len(x)
