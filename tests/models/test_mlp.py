import numpy as np
import pytest
import torch
from helpers import SMALL, dataset_of
from hypothesis import given
from hypothesis import strategies as st

import uat
from uat.errors import InfeasibleError
from uat.models.activations import ACTIVATIONS
from uat.models.families import FAMILIES
from uat.models.init import SCHEMES
from uat.settings import ModelSettings

activations = st.sampled_from(list(ACTIVATIONS))


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


@given(st.integers(1, 6), st.integers(1, 4), st.integers(1, 5), activations, st.integers(1, 3000))
def test_a_budget_gives_the_widest_network_that_fits(inputs, outputs, depth, activation, budget):
    def built(width):
        return count(uat.MLP(inputs, outputs, width=width, depth=depth, activation=activation))

    settings = ModelSettings(depth=depth, activation=activation, params=budget)
    if built(1) > budget:
        with pytest.raises(InfeasibleError, match=f"has {built(1)} parameters"):
            FAMILIES["mlp"].design(settings, inputs, outputs)
        return
    net = FAMILIES["mlp"].design(settings, inputs, outputs)
    assert net.params == built(net.widths[0]) <= budget < built(net.widths[0] + 1)


def test_known_parameter_counts():
    assert count(uat.MLP(2, 1, width=8, depth=2)) == 24 + 72 + 9
    assert count(uat.MLP(2, 3, width=[4, 5], activation="swiglu")) == 2 * 12 + 2 * 25 + 18


def test_swiglu_is_silu_of_a_gate_times_its_partner():
    model, x = uat.MLP(3, 1, width=4, depth=1, activation="swiglu"), torch.randn(5, 3)
    z = model.hidden[0].linear(x)
    torch.testing.assert_close(model(x), model.output(z[:, :4] * torch.sigmoid(z[:, :4]) * z[:, 4:]))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_default_initialisation_carries_a_signal_through_eight_layers(activation):
    x = torch.rand(500, 4, generator=torch.Generator().manual_seed(0)) * 3.4 - 1.7
    spreads = [uat.MLP(4, 1, width=64, depth=8, activation=activation, seed=seed)(x).std().item() for seed in range(5)]
    assert 0.01 < np.median(spreads) < 3


@pytest.mark.parametrize(
    ("init", "variance"), [("he", 2 / 300), ("glorot", 2 / 500), ("lecun", 1 / 300), ("torch", 1 / 900)]
)
def test_initialisations_have_their_textbook_variance(init, variance):
    weight = uat.MLP(1, 1, width=[300, 200], init=init, seed=0).hidden[1].linear.weight
    assert weight.var().item() == pytest.approx(variance, rel=0.03)


def test_orthogonal_initialisation():
    weight = uat.MLP(1, 1, width=[9, 4], activation="tanh", init="orthogonal").hidden[1].linear.weight
    torch.testing.assert_close(weight @ weight.T, torch.eye(4))


@pytest.mark.parametrize("init", SCHEMES)
def test_initial_weights_follow_the_torch_seed(init):
    def weights(seed):
        torch.manual_seed(seed)
        return torch.nn.utils.parameters_to_vector(uat.MLP(2, 1, width=3, init=init).parameters())

    assert torch.equal(weights(0), weights(0)) and not torch.equal(weights(0), weights(1))


@pytest.mark.parametrize("bad", [{"width": 0}, {"depth": 0}, {"activation": "rleu"}, {"width": [2, 3], "depth": 3}])
def test_bad_arguments_are_named(bad):
    with pytest.raises(uat.UatError, match=next(iter(bad))):
        uat.MLP(1, 1, **bad)


@pytest.mark.parametrize(
    "overrides",
    [
        "model.activation=relu,swiglu,sigmoid dtype=float32,float64 backend=auto,torch",
        "target=formula target.expr=[1e6+x0*x1,sin(x1)/1000] target.domain=[[100,101],[0,3]] data.noise=1e-4",
        "target=ball train.loss=logistic train.patience=10",
    ],
)
def test_reloaded_weights_give_the_recorded_scores(run, overrides):
    for row in run(f"{SMALL} train.steps=100 model.width=6 {overrides}").itertuples():
        model, data = uat.load(row.folder), dataset_of(row.folder)
        assert count(model) == row.params
        errors = model(torch.tensor(data.x)).numpy() - data.y
        for split in ("train", "val", "test"):
            rmse = np.sqrt(np.mean(errors[getattr(data, split)] ** 2))
            assert rmse == pytest.approx(getattr(row, f"{split}_rmse"), rel=2e-5)
        assert np.abs(errors[np.r_[data.test, data.extremes]]).max() == pytest.approx(row.test_max_error, rel=2e-5)


def test_loading_names_what_is_wrong(run):
    folder = run(f"{SMALL} train.steps=1 seed=0,1").folder[0]
    with pytest.raises(uat.UatError, match=r"\(rows, 2\), got \(3,\)"):
        uat.load(folder)(torch.zeros(3))
    with pytest.raises(uat.UatError, match=r"holds trials, such as .*exp_sin-relu"):
        uat.load(folder.parent)
