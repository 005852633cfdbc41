"""An activation, a loss, an elementwise optimiser and a logged quantity are each one definition.

Each test adds one to its table, with no more than torch needs, and holds the result against the built-in twin.
"""

import numpy as np
import pytest
import torch
from helpers import SMALL
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import uat
from uat.fitting import metrics
from uat.losses import LOSSES, Loss
from uat.models.activations import ACTIVATIONS, Activation
from uat.optim.rules import RULES

QUICK = f"{SMALL} model.width=5 train.steps=30 dtype=float64 workers=1"


def engines(table):
    return [uat.load(folder).record.environment["backend"] for folder in table.folder]


def test_an_activation_without_a_formula_trains_through_torch(run, monkeypatch):
    monkeypatch.setitem(ACTIVATIONS, "twin", Activation("Softplus", ACTIVATIONS["softplus"].gain))
    table = run(f"{QUICK} model.activation=softplus,twin")
    assert engines(table) == ["kernel", "torch"] and table.test_rmse[0] == pytest.approx(table.test_rmse[1], rel=1e-9)


def test_a_loss_without_a_formula_trains_through_torch(run, monkeypatch):
    monkeypatch.setitem(LOSSES, "twin", Loss(torch.nn.HuberLoss(reduction="none")))
    table = run(f"{QUICK} train.loss=huber,twin")
    assert engines(table) == ["kernel", "torch"] and table.test_rmse[0] == pytest.approx(table.test_rmse[1], rel=1e-9)
    statuses = run(f"{QUICK} train.loss=twin optim=lbfgs,lm").set_index("optim").status
    assert statuses.to_dict() == {"lbfgs": "ok", "lm": "skipped"}


@pytest.mark.parametrize("name", RULES)
def test_every_rule_gives_the_same_on_both_engines(run, name):
    table = run(f"{QUICK} optim={name} optim.weight_decay=0.01 model.activation=tanh backend=auto,torch")
    assert engines(table) == ["kernel", "torch"] and table.test_rmse[0] == pytest.approx(table.test_rmse[1], rel=1e-9)


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_every_metric_is_logged_and_a_new_one_is_one_line(run, monkeypatch, backend):
    monkeypatch.setitem(metrics.PER_LAYER, "square", lambda trainer: trainer.sum_of_squares(trainer.weights, True))
    folder = run(f"{QUICK} seed=0,1 backend={backend}").folder[1]
    events, model = EventAccumulator(str(folder)).Reload(), uat.load(folder).core
    assert {*metrics.PER_NETWORK, *(f"{name}/layer_3" for name in metrics.PER_LAYER)} <= set(events.Tags()["scalars"])
    weights = np.concatenate([parameter.numpy().ravel() for parameter in model.parameters()])
    assert events.Scalars("weight_norm")[-1].value == pytest.approx(np.linalg.norm(weights), rel=1e-6)
    assert events.Scalars("square/layer_3")[-1].value == pytest.approx(np.square(weights[-6:]).sum(), rel=1e-6)
