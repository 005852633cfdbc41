"""`uat.fit` on noisy rows, and with losses and optimisers that are given as objects."""

import numpy as np
import pytest
import torch
from torch import nn

import uat

GRID = torch.linspace(-0.9, 0.9, 500, dtype=torch.float64)[:, None]


def net(outputs=1):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, outputs)).double()


def rows(noise, seed):
    rng = np.random.default_rng(seed)
    x = torch.tensor(rng.uniform(-1, 1, (50, 1)))
    return x, torch.sin(3 * x) + noise * torch.tensor(rng.standard_normal((50, 1)))


def true_error(module):
    return (module(GRID) - torch.sin(3 * GRID)).square().mean().sqrt().item()


@pytest.mark.slow
@pytest.mark.parametrize("optim", ["precise", "lm", "lbfgs"])
@pytest.mark.parametrize(("noise", "seed"), [(0.3, 0), (0.1, 1), (0.03, 2)])
def test_the_default_ends_nearer_the_function_than_its_rows_are(optim, noise, seed):
    module = net()
    result = uat.fit(module, *rows(noise, seed), optim=optim, progress=False)
    assert result.ended == "cross_validated"
    assert true_error(module) < 0.7 * noise


def test_without_validation_it_fits_the_noise_as_asked():
    result = uat.fit(net(), *rows(0.1, 1), validation=False, steps=400, progress=False)
    assert result.rmse < 0.06


@pytest.mark.parametrize("seed", range(3))
def test_exact_rows_are_fitted_as_if_there_were_no_cross_validation(seed):
    checked, unchecked = net(), net()
    uat.fit(checked, *rows(0, seed), steps=200, progress=False)
    uat.fit(unchecked, *rows(0, seed), steps=200, validation=False, progress=False)
    torch.testing.assert_close(checked.state_dict(), unchecked.state_dict(), rtol=0, atol=0)


class Local(torch.optim.SGD):
    pass


@pytest.mark.parametrize("optim", [Local, torch.optim.Adam])
@pytest.mark.parametrize(
    "loss",
    [nn.MSELoss(), nn.L1Loss(reduction="sum"), nn.HuberLoss(delta=0.2), lambda a, b: (a - b).cosh().log().mean()],
)
def test_a_loss_object_with_a_rate_trains_as_a_torch_loop_does(loss, optim):
    x, y = rows(0, 0)
    x, y, ours, theirs = 2 * x + 1, 3 * y + 2, net(), net()
    result = uat.fit(ours, x, y, loss=loss, optim=optim, lr=0.01, steps=40, progress=False)
    optimizer = optim(theirs.parameters(), lr=0.01)
    for _ in range(result.step):
        optimizer.zero_grad()
        loss(theirs(x), y).backward()
        optimizer.step()
    assert result.step > 0
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-9, atol=1e-11)


def test_a_loss_object_gets_the_outputs_in_their_own_units():
    y = 1000 + 50 * torch.arange(101, dtype=torch.float64)[:, None]
    module = nn.Linear(1, 1).double()

    def pinball(outputs, y):
        return torch.maximum(0.9 * (y - outputs), 0.1 * (outputs - y)).mean()

    uat.fit(module, torch.zeros_like(y), y, loss=pinball, optim="lbfgs", validation=False, progress=False)
    assert module.bias.item() == pytest.approx(y.quantile(0.9).item(), abs=1)


def test_class_weights_are_honoured():
    x, y, module = torch.zeros(40, 1).double(), torch.arange(40) % 2, nn.Linear(1, 2).double()
    loss = nn.CrossEntropyLoss(weight=torch.tensor([3.0, 1.0]))
    uat.fit(module, x, y, loss=loss, optim="lbfgs", validation=False, progress=False)
    assert module.bias.softmax(0)[0].item() == pytest.approx(0.75, abs=1e-6)


def test_cross_entropy_of_one_logit_is_refused():
    x, y = rows(0, 0)
    with pytest.raises(uat.UatError, match="loss='logistic'"):
        uat.fit(net(), x, (y > 0).double(), loss="cross_entropy", progress=False)


def test_a_module_that_is_worse_than_a_constant_says_so(capsys):
    module = net()
    module[2].bias.data += 100
    result = uat.fit(module, *rows(0, 0), optim="sgd", lr=1e-9, steps=2, progress=False)
    assert "worse than a constant" in result.reason
    assert "worse than a constant" in capsys.readouterr().err


class OfVectors(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.slopes, self.shifts, self.heights = (nn.Parameter(torch.randn(10).double()) for _ in range(3))

    def forward(self, x):
        return (self.heights * torch.tanh(self.slopes * x + self.shifts)).sum(1, keepdim=True)


def test_a_network_without_matrices_is_safe_from_noise_too():
    module = OfVectors()
    uat.fit(module, *rows(0.1, 1), steps=120, progress=False)
    assert true_error(module) < 0.1


@pytest.mark.slow
def test_a_constant_added_to_the_loss_does_not_hide_the_noise():
    def negative(outputs, y):
        return (outputs - y).square().mean() - 5

    result = uat.fit(net(), *rows(0.3, 0), loss=negative, optim="lbfgs", steps=1000, progress=False)
    assert result.ended == "cross_validated"


def test_a_loss_object_is_never_broadcast():
    x, y = rows(0, 0)
    options = {"optim": "lbfgs", "steps": 200, "validation": False, "progress": False}
    assert uat.fit(net(), x, y[:, 0], loss=nn.HuberLoss(), **options).rmse < 0.01
    with pytest.raises(uat.UatError, match="broadcast"):
        uat.fit(net(), x, y[:, 0], loss=lambda outputs, y: (outputs - y).square(), **options)


def test_a_loss_may_hold_float32_tensors():
    mixing, (x, y) = torch.ones(1, 3), rows(0, 0)
    result = uat.fit(
        net(), x, y, loss=lambda a, b: ((a - b) @ mixing).square(), optim="adam", progress=False, steps=400
    )
    assert result.rmse < 0.1


def test_a_loss_with_parameters_is_refused():
    with pytest.raises(uat.UatError, match="would not be trained"):
        uat.fit(net(), *rows(0, 0), loss=nn.Bilinear(1, 1, 1), optim="adam", progress=False)


@pytest.mark.parametrize(
    ("loss", "message"),
    [(lambda a, b: torch.ones(50, 1) * (a - b) ** 2, "40 of the 50 rows"), (lambda a, b: 1.0, "must return a tensor")],
)
def test_a_loss_that_does_not_work_is_named(loss, message):
    with pytest.raises(uat.UatError, match=message):
        uat.fit(net(), *rows(0, 0), loss=loss, optim="lbfgs", progress=False)
