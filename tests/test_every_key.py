"""For each definition and each key of a trial's hash, two values give two results, or else the same trial."""

import contextlib
import typing
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import ROOT, choices

import uat
from uat.errors import UatError
from uat.fitting.fit import Fit
from uat.losses import LOSSES
from uat.models.activations import ACTIVATIONS
from uat.models.constructed import RECIPES
from uat.models.init import SCHEMES
from uat.settings import KEY_TYPES, LOGGING_KEYS, OPTION_KEYS, flatten
from uat.sweep.trials.build import build_sweep
from uat.trial import Job

OWN_CODE = """
import numpy as np
from torch import nn

def wave(x):
    return np.sin(3 * x[:, 0])

def bowl(x):
    return x[:, 0] ** 2

def net(inputs, outputs, width, depth, slope=0.1):
    layers = [part for size in [inputs] + [width] * (depth - 1) for part in (nn.Linear(size, width), nn.ELU(slope))]
    return nn.Sequential(*layers, nn.Linear(width, outputs))

def other_net(inputs, outputs, width, depth):
    return nn.Sequential(net(inputs, outputs, width, depth), nn.Tanh())
"""

SMALL = {"target.name": "sine", "data.n_train": 40, "data.n_val": 20, "data.n_test": 20}
TRAINED = {"train.steps": 6, "optim.lr": 0.01, "model.width": 4, "model.depth": 2, "optim.weight_decay": 0.0}
OVERFITS = {"data.noise": 30.0, "data.n_train": 8, "train.steps": 60, "train.log_every": 1, "optim.lr": 0.1}

# Keys whose type does not say which values to try: any settings that it takes to see their effect, and two values.
PAIRS = {
    "target.expr": ({}, "x^2", "x^3"),
    "target.fn": ({}, "own.wave", "own.bowl"),
    "target.domain": ({}, [0.1, 0.5], [0.2, 0.6]),
    "target.dim": ({}, 5, 6),
    "target.hidden": ({}, [2], [3]),
    "target.path": ({}, "table.csv", "other.csv"),
    "target.test_path": ({}, None, "other.csv"),
    "target.y": ({}, "y", "a"),
    "target.x": ({}, "a", "b"),
    "target.text": ({}, None, "level"),
    "target.drop": ({}, None, "b"),
    "target.sheet": ({"target.path": "book.xlsx"}, "first", "second"),
    "target.header": ({"target.path": "two_headers.csv", "target.y": "y"}, 1, 2),
    "target.rows": ({}, [2, 41], [2, 51]),
    "target.decimal": ({"target.path": "commas.csv"}, "point", "comma"),
    "target.missing": ({}, None, [2]),
    "data.log": ({"target.domain": [0.1, 0.5]}, None, "x0"),
    "data.group": ({}, None, "batch"),
    "data.split": ({}, "random", "ordered"),
    "data.sampling": ({}, "uniform", "sobol"),
    "data.n_train": ({}, 40, 80),
    "data.val_fraction": ({}, 0.1, 0.3),
    "data.test_fraction": ({}, 0.1, 0.3),
    "model.params": ({}, 20, 90),
    "model.aspect": ({}, 2, 4),
    "model.activation": ({}, "relu", "tanh"),
    "model.activation_args": ({"model.activation": "torch.nn.ELU"}, {"alpha": 1}, {"alpha": 2}),
    "model.init": ({}, "he", "glorot"),
    "model.factory": ({}, "own.net", "own.other_net"),
    "model.factory_args": ({}, {"slope": 0.1}, {"slope": 0.5}),
    "model.construction": ({}, "interpolant", "sawtooth"),
    "model.weights": ({}, "[[[1,-1],[0,0]], [[1,1],[0]]]", "[[[1,-1],[0,0]], [[2,1],[0]]]"),
    "model.knots": ({}, 5, 7),
    "model.start": ({}, "start0", "start1"),
    "optim.lr": ({}, 0.01, 0.02),
    "optim.cls": ({}, "torch.optim.Adam", "torch.optim.NAdam"),
    "optim.args": ({}, {"eps": 1e-8}, {"eps": 0.1}),
    "train.loss": ({}, "mse", "huber"),
    "train.keep_best": (OVERFITS, False, True),
    "train.patience": (OVERFITS | {"train.keep_best": False}, 1, 30),
    "train.goal": ({}, 1e-9, 10.0),
    "train.goal_max": ({}, 1e-9, 100.0),
    "train.goal_relative": ({"target.name": "runge"}, 1e-9, 1000.0),
    "train.matmul": ({}, None, "bfloat16"),  # tf32 is refused without a GPU
}
NAMES = {"target.name", "model.name", "optim.name", "backend"}
"""The first three choose the definition, and `backend` a way to compute the same result."""
KEYS = sorted(KEY_TYPES.keys() - OPTION_KEYS - set(LOGGING_KEYS) - NAMES)
DATA_KEYS = [key for key in KEYS if key.startswith(("target.", "data.")) or key == "seed"]
OTHER_KEYS = [key for key in KEYS if not key.startswith(("target.", "data."))]


def from_conf(group, name):
    text = (ROOT / "conf" / group / f"{name}.yaml").read_text()
    values = yaml.safe_load(text)
    return flatten(values if "@package _global_" in text else {group: values})


def definitions():
    needs = {
        "formula": {"target.expr": "x^2"},
        "python": {"target.fn": "own.wave", "target.domain": [0, 1]},
        "table": {"target.path": "table.csv", "target.y": "y"},
        "custom": {"model.factory": "own.net"},
    }
    for name in choices("target"):
        settings = SMALL | {"model.name": "linear"} | from_conf("target", name) | needs.get(name, {})
        yield pytest.param(settings, DATA_KEYS, id=f"target={name}")
    for group in ("model", "optim"):
        for name in choices(group):
            settings = SMALL | TRAINED | from_conf(group, name) | needs.get(name, {})
            yield pytest.param(settings, OTHER_KEYS, id=f"{group}={name}")
    model_keys = [key for key in KEYS if key.startswith("model.")]
    for key, names in {"model.init": SCHEMES, "model.activation": ACTIVATIONS}.items():
        for name in names:
            others = [other for other in model_keys if other != key]
            yield pytest.param(SMALL | TRAINED | {key: name}, others, id=f"{key}={name}")
    for name in RECIPES:
        settings = SMALL | TRAINED | {"model.name": "construction", "model.construction": name, "model.depth": None}
        settings |= {"target.name": "product"} if RECIPES[name].inputs > 1 else {}
        yield pytest.param(settings, model_keys, id=f"model.construction={name}")
    for name in LOSSES:
        settings = SMALL | TRAINED | {"target.name": "ball", "train.loss": name}
        yield pytest.param(settings, [key for key in OTHER_KEYS if key.startswith("train.")], id=f"train.loss={name}")


def leaves(kind):
    """The plain types and the literal values in a type."""
    kind = getattr(kind, "__value__", kind)
    if typing.get_origin(kind) is typing.Annotated:
        return leaves(typing.get_args(kind)[0])
    return [leaf for part in typing.get_args(kind) for leaf in leaves(part)] or [kind]


def values_to_try(key):
    if key in PAIRS:
        return PAIRS[key][0], PAIRS[key][1:]
    kinds = leaves(KEY_TYPES[key])
    for kind, values in {bool: (False, True), int: (2, 3), float: (0.2, 0.6)}.items():
        if kind in kinds:
            return {}, values
    assert str not in kinds, f"Add two values of {key} to PAIRS."
    return {}, [None if kind is type(None) else kind for kind in kinds]


@pytest.fixture(scope="module", autouse=True)
def in_a_folder_of_files(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("files")):
        write_files()
        yield


def write_files():
    Path("own.py").write_text(OWN_CODE)
    overrides = ["target=sine", "model.width=4", "train.steps=0", "seed=0,1", "report=false", "device=cpu"]
    for number, name in enumerate(uat.run(overrides, "starts").trial):
        Path("starts", name).rename(f"start{number}")
    rng = np.random.default_rng(0)
    first, second = (
        pd.DataFrame(rng.uniform(1, 2, (60, 3)), columns=["a", "b", "y"]).assign(
            level=np.arange(60) % 3, batch=np.arange(60) // 5
        )
        for _ in range(2)
    )
    first.to_csv("table.csv", index=False)
    second.to_csv("other.csv", index=False)
    Path("two_headers.csv").write_text("y,a\na,y\n" + "".join(f"{row % 7},{row % 11}\n" for row in range(60)))
    Path("commas.csv").write_text("a;y\n" + "".join(f"{row % 9 + 1},{100 + row};{row % 11}\n" for row in range(60)))
    with pd.ExcelWriter("book.xlsx") as book:
        first.to_excel(book, sheet_name="first", index=False)
        second.to_excel(book, sheet_name="second", index=False)


def built(settings):
    """None if it is refused or skipped, and so is not accepted."""
    try:
        return build_sweep([Job.from_defaults(settings)]).trials[0]
    except UatError:
        return None


def outcome(trial):
    """All that is stored, apart from the settings and the time."""
    with np.errstate(all="ignore"):
        ((record, weights),) = (result for event in Fit([trial]) for result in event.results)
    results = {name: value for name, value in record.results.items() if "seconds" not in name}
    measured = results, record.curve, record.profile, record.environment.get("backend")
    return msgspec.json.encode(measured), {name: array.tobytes() for name, array in weights.items()}


def distinct_trials(settings, key):
    setting, values = values_to_try(key)
    return {trial.name: trial for value in values if (trial := built(settings | setting | {key: value}))}.values()


@pytest.mark.slow
@pytest.mark.parametrize(("settings", "keys"), list(definitions()))
def test_a_key_that_renames_a_trial_changes_its_result(settings, keys):
    assert built(settings)
    trials = {key: distinct_trials(settings, key) for key in keys}
    outcomes = {key: [outcome(trial) for trial in trials[key]] for key in keys if len(trials[key]) > 1}
    assert outcomes
    assert [key for key, found in outcomes.items() if any(found.count(each) > 1 for each in found)] == []


@pytest.mark.slow
def test_every_key_is_tried_on_some_definition():
    cases = [case.values for case in definitions()]

    def is_tried(key):
        return any(key in keys and len(distinct_trials(settings, key)) > 1 for settings, keys in cases)

    assert [key for key in KEYS if not is_tried(key)] == []
