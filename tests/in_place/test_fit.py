import copy

import numpy as np
import own_activations
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import uat
from uat.in_place.recognition import as_mlp
from uat.models.activations import ACTIVATIONS


@pytest.fixture(autouse=True)
def _seeded_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    yield
    assert not list(tmp_path.iterdir())


def mlp(inputs=1, outputs=1, activation=nn.Tanh):
    return nn.Sequential(nn.Linear(inputs, 12), activation(), nn.Linear(12, outputs))


def rmse(module, x, y):
    like = next(module.parameters())
    return (module(x.to(like)).detach().cpu().double().reshape(y.shape) - y).square().mean().sqrt().item()


X = torch.linspace(-1, 1, 101, dtype=torch.float64)[:, None]
Y = torch.sin(3 * X)
BETWEEN = (X[1:] + X[:-1]) / 2


class Functional(nn.Module):
    def __init__(self, last=lambda y: y):
        super().__init__()
        self.first, self.second, self.last = nn.Linear(1, 12), nn.Linear(12, 1), last

    def forward(self, x):
        return self.last(self.second(torch.tanh(self.first(x))))


@pytest.mark.parametrize(
    "make",
    [mlp, lambda: mlp(activation=nn.Mish), lambda: Functional(lambda y: y * 2)],
    ids=["built in", "traced", "through torch"],
)
def test_precise_takes_a_module_to_many_digits(make):
    module = make().double()
    result = uat.fit(module, X.numpy(), Y[:, 0].numpy(), steps=150, progress=False)
    assert rmse(module, BETWEEN, torch.sin(3 * BETWEEN)) < 1e-7
    assert result.rmse == pytest.approx(rmse(module, X, Y), rel=1e-3) == result.history.train_rmse.min()


@settings(max_examples=8)
@given(x_scale=st.sampled_from([1e-4, 1, 1e5]), y_scale=st.sampled_from([1e-9, 1, 1e9]), seed=st.integers(0, 99))
def test_a_linear_layer_ends_at_least_squares_in_any_units(x_scale, y_scale, seed):
    rng = np.random.default_rng(seed)
    x, y = x_scale * rng.standard_normal((40, 3)), y_scale * rng.standard_normal((40, 2))
    module = nn.Linear(3, 2).double()
    uat.fit(module, x, y, progress=False)
    design = np.column_stack([x, np.ones(40)])
    np.testing.assert_allclose(
        module(torch.tensor(x)).detach(), design @ np.linalg.lstsq(design, y)[0], atol=1e-6 * y_scale
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_an_mlp_is_recognised_by_what_it_computes(activation):
    module = uat.MLP(1, 2, [3, 4], activation=activation).double()
    assert as_mlp(module, X, may_trace=True).net == module.architecture
    assert as_mlp(Functional().double(), X, may_trace=True).net.activation == "tanh"


@pytest.mark.parametrize(
    "make",
    [
        lambda: Functional(lambda y: y.clamp(-100, 100)),
        lambda: Functional(lambda y: y * (1 + 1e-8)),
        lambda: mlp(activation=nn.ReLU6),
        lambda: mlp(activation=lambda: nn.GELU("tanh")),
        lambda: mlp(activation=nn.PReLU),
    ],
)
def test_what_is_nearly_an_mlp_is_not_taken_for_one(make):
    assert as_mlp(make().double(), X, may_trace=False) is None


@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))],
)
@pytest.mark.parametrize("optim", ["precise", "adam", torch.optim.NAdam])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_module_comes_back_as_it_went_in(device, optim, frozen):
    module = mlp().to(device)
    module[0].requires_grad_(not frozen)
    module[1].eval()
    before, tensors, stream = copy.deepcopy(module), list(module.parameters()), torch.get_rng_state()
    result = uat.fit(module, X, Y, optim=optim, steps=60, lr=None if optim == "precise" else 0.03, progress=False)
    assert result.rmse == pytest.approx(rmse(module, X, Y), rel=1e-3) and result.rmse < 0.8 * rmse(before, X, Y)
    assert [part.training for part in module.modules()] == [part.training for part in before.modules()]
    for now, same, old in zip(module.parameters(), tensors, before.parameters(), strict=True):
        assert now is same and now.grad is None
        assert (now.dtype, now.device, now.requires_grad) == (old.dtype, old.device, old.requires_grad)
        assert torch.equal(now, old) != now.requires_grad
    assert torch.equal(torch.get_rng_state(), stream)


def test_a_difference_on_one_row_is_enough():
    module = mlp().double()
    module.register_forward_pre_hook(lambda _, arguments: arguments[0].clamp(max=0.999))
    assert as_mlp(module, X[:-1], may_trace=True) and not as_mlp(module, X, may_trace=True)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_a_module_that_keeps_a_tensor_with_a_graph_and_a_frame_of_mixed_types():
    module = nn.Sequential(nn.utils.weight_norm(nn.Linear(2, 8)), nn.Tanh(), nn.Linear(8, 1))
    frame = pd.DataFrame({"x": X[:, 0], "is_right": X[:, 0] > 0})
    assert uat.fit(module, frame, Y + (X > 0), steps=30, progress=False).rmse < 1e-3


def test_float32_gets_about_six_digits_and_says_that_rounding_ended_it():
    module = mlp()
    result = uat.fit(module, X, Y, progress=False)
    assert result.ended == "at_rounding" and 1e-8 < rmse(module, X, Y) < 1e-5


def test_a_module_that_insists_on_float32_is_trained_in_it():
    module = Functional(lambda y: y.float() @ torch.ones(1, 1))
    assert uat.fit(module, X, Y, steps=40, progress=False).rmse < 1e-3


def test_validation_rows_keep_noise_out():
    noisy = Y + 0.3 * torch.randn_like(Y)
    module = nn.Sequential(nn.Linear(1, 40), nn.Mish(), nn.Linear(40, 1)).double()
    result = uat.fit(module, X[::2], noisy[::2], validation=(X[1::2], noisy[1::2]), steps=60, progress=False)
    assert rmse(module, X[1::2], noisy[1::2]) == pytest.approx(result.history.val_rmse.min())
    assert rmse(module, X, Y) < 0.2 and result.rmse > result.history.train_rmse.min()


def test_images_indices_and_classes():
    images = torch.randn(60, 1, 4, 4)
    labels = images.mean(dim=(1, 2, 3)).gt(0).long()
    convolution = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(8, 2))
    uat.fit(convolution, images, labels, loss="cross_entropy", optim="lm", steps=30, progress=False)
    assert (convolution(images).argmax(1) == labels).float().mean() > 0.95
    table = nn.Embedding(5, 1).double()
    uat.fit(table, np.arange(20) % 5, np.arange(20.0), progress=False)
    np.testing.assert_allclose(table.weight.detach()[:, 0], np.arange(5) + 7.5)


def test_batch_statistics_are_trained_by_adam_and_refused_by_a_solver():
    module = nn.Sequential(nn.Linear(1, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 1))
    with pytest.raises(uat.UatError, match=r"call its eval\(\) first"):
        uat.fit(module, X, Y)
    assert module[1].num_batches_tracked == 0
    result = uat.fit(module, X, Y, optim="adam", steps=100, lr=0.03, progress=False)
    assert module[1].num_batches_tracked == result.step and result.rmse == pytest.approx(rmse(module.eval(), X, Y))
    assert uat.fit(module, X, Y, steps=20, progress=False).rmse < result.rmse / 10


def test_the_rate_is_searched_and_progress_is_shown(capsys):
    searched, at_one_rate = (uat.fit(mlp(), X, Y, optim="adam", steps=400, lr=lr) for lr in (None, 1e-3))
    assert searched.rmse < at_one_rate.rmse / 3 and "400/400" in capsys.readouterr().err


def test_time_runs_out_and_no_grad_does_not_matter():
    with torch.no_grad():
        module = mlp(activation=nn.Mish)
        assert uat.fit(module, X, Y, optim="adam", steps=10**6, seconds=1, progress=False).ended == "out_of_time"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y[1:]}, "x has 101 rows, but y has 100"),
        ({"y": Y.repeat(1, 2)}, r"gives shape \(101, 1\) for x, but y has shape \(101, 2\)"),
        ({"x": X.repeat(1, 3)}, r"given x of shape \(101, 3\)"),
        ({"y": Y.index_fill(0, torch.tensor([7]), torch.nan)}, "y is nan in row 7"),
        ({"x": ["a"] * 101}, "array of numbers"),
        ({"validation": (X.repeat(1, 2), Y)}, "the validation's has"),
        ({"optim": "presice"}, "Did you mean 'precise'"),
        ({"lr": 0.1}, "takes no lr"),
        ({"steps": -1}, "steps=-1"),
        ({"loss": "l1"}, "needs the loss's curvature"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_weights(arguments, message):
    module = mlp()
    before = copy.deepcopy(module.state_dict())
    with pytest.raises(uat.UatError, match=message):
        uat.fit(module, **{"x": X, "y": Y} | arguments)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


def behind_a_layer_at_zero():
    module = mlp(activation=lambda: nn.BatchNorm1d(12))
    nn.init.zeros_(module[2].weight)
    return module


def with_a_settled_spectral_norm():
    module = mlp(activation=lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(12, 12)))
    for _ in range(300):
        module(X.float())
    return module


def with_a_gradient_hook():
    module = mlp()
    module[0].weight.register_hook(torch.zeros_like)
    return module


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (behind_a_layer_at_zero, "differently in training"),
        (with_a_settled_spectral_norm, "differently in training"),
        (with_a_gradient_hook, "0.weight has a gradient hook"),
        (lambda: mlp(activation=own_activations.ThroughALambda), "parameter 1.a through a lambda"),
    ],
)
def test_a_module_that_would_be_trained_as_another_is_refused(make, message):
    with pytest.raises(uat.UatError, match=message):
        uat.fit(make(), X, Y)


def test_frames_pair_by_their_labels_and_names_and_a_mask_is_not_ignored():
    x = pd.DataFrame(np.random.default_rng(0).random((60, 2)), columns=["a", "b"])
    y, module = x.a + 5 * x.b, torch.nn.Linear(2, 1).double()
    result = uat.fit(module, x[:40].sort_values("a"), y[:40], validation=(x[40:][["b", "a"]], y[40:]), progress=False)
    assert result.history.val_rmse.min() < 1e-9
    with pytest.raises(uat.UatError, match="has the columns"):
        uat.fit(module, x, y, validation=(x.rename(columns={"b": "c"}), y))
    with pytest.raises(uat.UatError, match=r"in row 7.*masked"):
        uat.fit(module, x, np.ma.masked_array(y, np.arange(60) == 7))
