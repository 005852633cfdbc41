"""`model.start` finds its inputs by name, and is never tested on a row that it has seen."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uat
from uat.data.tables.splits import row_hashes
from uat.inspection.subject import Subject

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"a": np.arange(300) * 0.5, "wood": RNG.choice(["oak", "pine", "teak"], 300), "b": RNG.random(300)})
ROWS["y"] = np.sin(ROWS.a / 50) + ROWS.b + (ROWS.wood == "oak")


@pytest.fixture
def train(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def on(frame, start=None, more="", name=None):
        name = name or f"{len(list(Path().glob('*.csv')))}.csv"
        frame.to_csv(name, index=False)
        first = "target=table target.y=y model.width=4 optim.lr=0.01 optim.weight_decay=0 train.steps=20"
        return run(f"{f'model.start={start} train.steps=0' if start else first} target.path={name} {more}").iloc[0]

    return on


def splits_of(trial):
    """The values of `a`, which name the rows. The model must give its recorded error on those that test it."""
    subject = Subject.open(trial.folder, trust=False)
    data = subject.data
    errors = subject.predict(data.x[data.test]) - data.y[data.test]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(trial.test_rmse, rel=1e-5)
    return [set(data.x[rows, 0]) for rows in (data.train, data.val, data.test)]


def test_a_file_that_is_sorted_in_place_keeps_its_split(train):
    first = train(ROWS, name="t.csv")
    before = splits_of(first)
    assert splits_of(train(ROWS.sort_values("b"), first.folder, name="t.csv")) == before


@pytest.mark.parametrize("more", ["", "data.split=ordered"])
def test_no_row_that_any_earlier_trial_saw_is_tested_on(train, more):
    trial, trained, validated = None, set(), set()
    for rows in (ROWS[:100], ROWS[100:200], ROWS.sample(frac=1, random_state=0)):
        trial = train(rows, trial is not None and trial.folder, more)
        train_rows, val_rows, test_rows = splits_of(trial)
        assert len(test_rows) >= 15
        assert not test_rows & (trained | validated)
        assert not val_rows & trained
        trained, validated = trained | train_rows, validated | val_rows


@pytest.mark.parametrize("saved", [lambda value: float(f"{value:.15g}"), lambda value: float(np.float32(value))])
def test_rows_are_known_after_a_spreadsheet_or_float32(train, saved):
    first = train(ROWS)
    assert splits_of(train(ROWS.assign(b=ROWS.b.map(saved))[::-1], first.folder)) == splits_of(first)


def test_rows_that_float32_cannot_tell_apart_keep_their_split(train):
    seconds = ROWS[["a", "y"]].assign(a=1.7e9 + ROWS.a)
    first = train(seconds)
    assert splits_of(train(seconds[::-1], first.folder)) == splits_of(first)


def test_new_rows_of_a_group_that_it_has_seen_do_not_test_it(train):
    patients = ROWS.assign(patient_id=np.arange(300) % 30)
    first = train(patients[:150])
    trained, validated, _ = ({2 * a % 30 for a in rows} for rows in splits_of(first))
    tested = {2 * a % 30 for a in splits_of(train(patients[150:][::-1], first.folder))[2]}
    assert tested
    assert not tested & (trained | validated)


def test_a_test_file_that_shares_rows_with_the_table_stays_whole(train):
    ROWS[150:250].to_csv("test.txt", index=False)
    first = train(ROWS[:200], more="target.test_path=test.txt")
    assert len(splits_of(first)[2]) == len(splits_of(train(ROWS[:200][::-1], first.folder))[2]) == 100


def test_lost_per_cent_signs_are_refused(train):
    first = train(ROWS.assign(b=[f"{100 * b:.1f}%" for b in ROWS.b]))
    with pytest.raises(uat.UatError, match="add the per cent signs"):
        train(ROWS.assign(b=(100 * ROWS.b).round(1)), first.folder)


def test_a_large_table_is_read_again_to_tell(train, monkeypatch):
    monkeypatch.setattr("uat.data.tables.seen_rows.MOST_ROWS", 10)
    first = train(ROWS)
    assert splits_of(train(ROWS[::-1], first.folder)) == splits_of(first)


def test_with_only_rows_that_it_trained_on_it_is_refused(train):
    first = train(ROWS)
    with pytest.raises(uat.UatError, match=r"no validation rows: model.start has seen all"):
        train(ROWS[ROWS.a.isin(splits_of(first)[0])], first.folder)


def test_columns_in_another_order_or_with_fewer_levels_are_the_same_function(train):
    first = train(ROWS)
    shuffled = ROWS[["y", "b", "wood", "a"]].assign(extra=RNG.random(300))
    for more in ("", "target.x=[b,wood,a]"):
        assert train(shuffled, first.folder, more).test_rmse == first.test_rmse
    only_pine = Subject.open(train(ROWS[ROWS.wood == "pine"], first.folder).folder, trust=False)
    assert only_pine.data.x[0, 1:4].tolist() == [0, 1, 0]


def test_other_names_must_be_given_in_order(train):
    first, renamed = train(ROWS), ROWS.rename(columns={"a": "time"})
    for more in ("", "target.x=[b,wood,time]"):
        with pytest.raises(uat.UatError, match="takes the inputs 'a', 'wood', 'b'"):
            train(renamed, first.folder, more)
    assert train(renamed, first.folder, "target.x=[time,wood,b]").test_rmse == first.test_rmse


def test_other_classes_are_refused(train):
    first = train(ROWS.assign(y=np.arange(300) % 3), more="train.loss=cross_entropy")
    with pytest.raises(uat.UatError, match="other classes"):
        train(ROWS.assign(y=np.arange(300) % 3 + 1), first.folder)


def test_the_stored_hashes_of_rows_never_change_and_tell_similar_rows_apart():
    assert row_hashes(np.array([[0.0, 1.0], [1.5, -2.0]])).tolist() == [17093961619416783880, 15609985545440491862]
    bits = (np.arange(2**18)[:, None] >> np.arange(18)) & 1
    for rows in (bits.astype(np.uint8), 2.0 * bits - 1):
        assert len(np.unique(row_hashes(rows))) == len(rows)
