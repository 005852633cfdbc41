"""What `auto` stands for."""

import re

import pytest
from helpers import ROOT, SMALL, choices

import uat
from uat.records.store import read_record, read_records
from uat.report.groups import panels
from uat.sweep.trials.build import build_sweep
from uat.trial import Job

KEYS = "data.n_train", "train.batch_size", "train.steps", "optim.lr", "optim.weight_decay", "train.keep_best"


def trial(**changes):
    return build_sweep([Job.from_defaults({key.replace("__", "."): value for key, value in changes.items()})]).trials[0]


@pytest.mark.parametrize(
    ("changes", "values"),
    [
        ({"target__name": "runge"}, (4096, 128, 8000, "auto", 0, None)),
        ({"target__name": "compositional"}, (65536, 128, 8000, "auto", 0, None)),
        ({"target__name": "product", "target__dim": 1000}, (8388, 128, 8000, "auto", 0, None)),
        ({"data__noise": 0.1}, (65536, 128, 8000, "auto", "auto", True)),
        ({"data__n_train": 1024}, (1024, None, 2000, "auto", 0, None)),
        ({"train__batch_size": None}, (2048, None, 2000, "auto", 0, None)),
        ({"optim__name": "precise", "data__noise": 0.1}, (8192, None, 1000, None, 0, None)),
        ({"optim__name": "lbfgs", "target__name": "diabetes"}, (None, None, 5000, None, "auto", True)),
        ({"target__name": "diabetes", "optim__lr": 0.1}, (None, 128, 8000, 0.1, "auto", True)),
        ({"target__name": "diabetes", "data__val_fraction": 0}, (None, 128, 8000, 0.01, 0, None)),
        ({"data__n_val": 0, "data__noise": 0.1}, (65536, 128, 8000, 0.01, 0, None)),
        (
            {"target__name": "python", "target__fn": "numpy.sin", "target__domain": [0, 1]},
            (1024, None, 2000, "auto", 0, None),
        ),
    ],
)
def test_values(changes, values, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert tuple(map(trial(**changes).to_dict().get, KEYS)) == values


@pytest.mark.parametrize("optim", ["adam", "precise"])
def test_every_model_sees_the_same_points(optim):
    models = set(choices("model")) - {"custom", "construction"}
    assert len({trial(optim__name=optim, model__name=model).settings.data for model in models}) == 1


def test_optimisers_with_their_own_points_share_a_section(run, tmp_path):
    run("target=runge model.width=3 optim=adam,lm train.steps=3 data.n_train=auto,20", out=tmp_path)
    found = panels(read_records(tmp_path)[0], [])
    assert [(panel.title, len(panel.series)) for panel in found] == [
        ("runge, n_train=20", 2),
        ("runge, n_train=auto", 2),
    ]


def test_a_mistyped_auto():
    with pytest.raises(uat.UatError, match=r"optim.lr=atuo is not valid.*may also be auto"):
        trial(optim__lr="atuo")


@pytest.mark.parametrize(("schedule", "ended"), [("cosine", "schedule_ended"), ("constant", "plateau")])
def test_a_rate_that_has_run_down_shows_no_plateau(run, schedule, ended):
    assert run(f"{SMALL} model=linear_stack optim.lr=0.01 train.steps=400 optim.schedule={schedule}").ended[0] == ended


def test_going_on_from_a_trial_keeps_what_was_unset_and_what_was_automatic(run):
    whole = run("target=runge data.n_train=3000 train.batch_size=null train.steps=2").folder[0]
    assert "train.batch_size" not in read_record(run(f"model.start={whole}").folder[0]).settings
    ample = run("target=runge train.steps=2").folder[0]
    assert read_record(run(f"model.start={ample} optim=lm train.steps=1").folder[0]).rows[0] == 1024


def test_the_changelogs_keys_ask_for_the_trials_of_release_0_1(run):
    """That release gave these names to the sweep without the keys. A trial is resumed by the hash that ends its name."""
    keys = re.search(r"```\n(data.n_train=1024 .*)\n```", (ROOT / "CHANGELOG.md").read_text())[1]
    sweep = "target=runge model=mlp,piecewise_linear model.width=2 model.knots=2 data.noise=0,0.1"
    assert sorted(re.sub(r"-lr0.01|-noise_[\d.]+", "", name) for name in run(f"{sweep} {keys}").trial) == [
        "runge-piecewise_linear-2-s0-cacd32c336e6",
        "runge-piecewise_linear-2-s0-ccd1622ed444",
        "runge-relu-2x2-adam-s0-34fb841ae007",
        "runge-relu-2x2-adam-s0-67e51c7a79b3",
    ]
