import html
import re

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, command

import uat


def figures(page):
    names = {path.stem for path in page.with_suffix("").iterdir()}
    assert page.read_text().count("data:image/png") == len(names)
    return names


@pytest.mark.parametrize(
    ("overrides", "wanted"),
    [
        ("target=runge model.width=3 train.steps=50", "fit units layers diagram"),
        ("model.width=5 train.steps=5", "fit predicted slices units layers regions diagram"),
        (
            "target=ball target.dim=3 train.loss=logistic model.activation=swiglu train.steps=5",
            "predicted slices units diagram",
        ),
        ("target=runge model=spline", "fit"),
        ("target=runge model=boosted_trees", "fit"),
    ],
)
def test_the_page_shows_what_applies(run, overrides, wanted):
    row = run(f"{SMALL} {overrides}").iloc[0]
    page = uat.inspect(row.folder)
    assert figures(page) == set(wanted.split())
    if "pieces" in row:
        assert f"{row.pieces} distinct linear pieces" in page.read_text() and "more than 16." in page.read_text()
        assert f"{row.dead_units} of 6 units are dead" in page.read_text()


def test_a_linear_stack_is_shown_collapsed(run):
    page = uat.inspect(run(f"{SMALL} target=line model=linear_stack model.depth=3 optim=lm").folder[0]).read_text()
    assert "return 2*x + 1\n" in html.unescape(re.search("<pre>(.*)</pre>", page, re.DOTALL)[1])


def test_names_stay_text_and_a_lost_table_is_no_error(run, tmp_path):
    x = np.linspace(0, 1, 30)
    pd.DataFrame({"$x_1^{$": x, "<script>": x**2}).to_csv(tmp_path / "t.csv", index=False)
    folder = run(f"target=table target.path={tmp_path}/t.csv target.y=<script> model=polynomial").folder[0]
    assert "<script>" not in uat.inspect(folder).read_text()
    (tmp_path / "t.csv").unlink()
    assert command("inspect", folder, "-o", "page.html", cwd=tmp_path).returncode == 0
    assert "no data are shown" in (tmp_path / "page.html").read_text()
