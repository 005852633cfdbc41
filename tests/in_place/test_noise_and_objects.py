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
@pytest.mark.parametrize("loss", [nn.MSELoss(), nn.HuberLoss(delta=0.2), lambda a, b: (a - b).cosh().log().mean()])
def test_a_loss_object_with_a_rate_trains_as_a_torch_loop_does(loss, optim):
    x, y = rows(0, 0)
    x, y, ours, theirs = 2 * x + 1, 3 * y + 2, net(), net()
    result = uat.fit(ours, x, y, loss=loss, optim=optim, lr=0.01, steps=40, progress=False)
    optimizer = optim(theirs.parameters(), lr=0.01)
    for _ in range(result.step):
        optimizer.zero_grad()
        loss(theirs(x), y).backward()
        optimizer.step()
    assert result.step > 30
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
