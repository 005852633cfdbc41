import copy

import own_activations
import pytest
import torch
from torch import nn
from torch.nn import functional

import uat
from uat.in_place.recognition import as_mlp

X = torch.linspace(-2, 3, 120, dtype=torch.float64).reshape(60, 2).sin() * 4 + 1
Y = X[:, :1].cos() * X[:, 1:] + 7


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


class Written(nn.Module):
    """Its layers are defined in another order than they are called."""

    def __init__(self, forward):
        super().__init__()
        self.last, self.first, self.middle = nn.Linear(5, 1), nn.Linear(2, 5), nn.Linear(5, 5)
        self.register_buffer("frequency", torch.linspace(1, 2, 5))
        self.a = nn.Parameter(torch.ones(5))
        self._forward = forward

    def forward(self, x):
        return self._forward(self, x)


def in_series(first, second):
    return nn.Sequential(nn.Linear(2, 6), first, nn.Linear(6, 4), second, nn.Linear(4, 1))


def frozen(module, name):
    module.get_parameter(name).requires_grad_(False)
    return module


def straight_through(z):
    return z.relu().detach() + z - z.detach()


TRACED = {
    "a module": lambda: in_series(nn.Mish(), nn.Mish()),
    "learnable, and mixed": lambda: in_series(own_activations.Snake(6), nn.PReLU()),
    "a frozen parameter": lambda: frozen(in_series(nn.PReLU(), nn.ELU(inplace=True)), "1.weight"),
    "lines of forward": lambda: Written(
        lambda m, x: m.last(functional.silu(m.a * m.middle(torch.sin(m.frequency * m.first(x)))))
    ),
    "another gradient": lambda: frozen(Written(lambda m, x: m.last(m.middle(straight_through(m.first(x))))), "a"),
}


BUILT_IN = {
    "layer norms": lambda: in_series(*(nn.Sequential(nn.LayerNorm(width), nn.GELU()) for width in (6, 4))),
    "skips and norms": lambda: uat.MLP(2, 1, 5, 3, "swiglu", residual=True, norm="rms"),
}


@pytest.mark.parametrize("kind", TRACED | BUILT_IN)
def test_recognised_modules_train_as_in_a_torch_loop(kind):
    """On standardised rows, where `fit` rescales nothing."""
    x, y = ((each - each.mean(0)) / each.std(0, correction=0) for each in (X, Y))
    module = (TRACED | BUILT_IN)[kind]().double()
    assert bool(as_mlp(module, x, may_trace=True).net.traced) == (kind in TRACED)
    by_hand = copy.deepcopy(module)
    result = uat.fit(module, x, y, optim="sgd", lr=0.01, steps=1, progress=False)
    functional.mse_loss(by_hand(x), y).backward()
    torch.optim.SGD(by_hand.parameters(), lr=0.01).step()
    assert (result.step, result.backend) == (1, "kernel")
    torch.testing.assert_close(module.state_dict(), by_hand.state_dict(), rtol=0, atol=1e-12)


@pytest.mark.parametrize("make", [TRACED["learnable, and mixed"], BUILT_IN["layer norms"]], ids=["traced", "norms"])
def test_in_the_datas_own_units_precise_fits_and_trains_every_parameter(make):
    module = make().double()
    before = copy.deepcopy(module[1].state_dict())
    result = uat.fit(module, X, Y, steps=100, progress=False)
    assert result.rmse == pytest.approx((module(X) - Y).square().mean().sqrt().item()) and result.rmse < 1e-3
    assert all(not torch.equal(before[name], tensor) for name, tensor in module[1].state_dict().items())


def skipping(m, x):
    h = (m.a * m.first(x)).tanh()
    return m.last(h + m.middle(h).tanh())


NOT_TRACED = {
    "a skip": lambda: Written(skipping),
    "a norm": lambda: in_series(nn.LayerNorm(6), nn.Mish()),
    "one parameter in two layers": lambda: in_series(*[nn.PReLU()] * 2),
    "a layer called twice": lambda: Written(lambda m, x: m.last(m.middle(m.middle(m.a * m.first(x)).sin()).sin())),
    "a parameter after the layers": lambda: Written(lambda m, x: m.last(m.middle(m.a * m.first(x)).sin()) * m.a[0]),
    "a parameter that is not used": lambda: Written(lambda m, x: m.last(m.middle(m.first(x).sin()).sin())),
    "scaled inputs": lambda: Written(lambda m, x: m.last(m.middle(m.a * m.first(2 * x)).sin())),
    "a frozen layer": lambda: frozen(in_series(nn.Mish(), nn.Mish()), "2.bias"),
    "a far clamp after the layers": lambda: nn.Sequential(in_series(nn.Mish(), nn.Mish()), nn.Hardtanh(-1e6, 1e6)),
    "the same, on one side": lambda: nn.Sequential(in_series(nn.Tanh(), nn.Tanh()), nn.Hardtanh(-torch.inf, 1e6)),
    "no bias": lambda: nn.Sequential(nn.Linear(2, 4, bias=False), nn.Mish(), nn.Linear(4, 1)),
}


@pytest.mark.parametrize("make", NOT_TRACED.values(), ids=NOT_TRACED)
def test_other_modules_are_left_to_torch(make):
    assert as_mlp(make().double(), X, may_trace=True) is None


def test_a_built_in_activation_with_another_gradient_is_not_taken_for_it():
    class StraightThrough(nn.Module):
        def forward(self, z):
            return straight_through(z)

    assert as_mlp(in_series(nn.ReLU(), nn.ReLU()).double(), X, may_trace=False).net.activation == "relu"
    assert as_mlp(in_series(StraightThrough(), StraightThrough()).double(), X, may_trace=False) is None


def test_with_a_loss_of_ones_own_it_trains_through_torch():
    module = in_series(nn.Mish(), nn.Mish())
    result = uat.fit(module, X, Y, loss="torch.nn.SmoothL1Loss", optim="adam", lr=0.03, steps=30, progress=False)
    assert result.backend == "torch" and result.rmse < result.history.train_rmse[0] / 2


def test_a_module_that_autograd_cannot_follow_is_recognised_by_its_outputs():
    class InPlaceSilu(nn.Module):
        def forward(self, z):
            return z.sigmoid().mul_(z)

    module = in_series(InPlaceSilu(), InPlaceSilu())
    assert uat.fit(module, X, Y, steps=2, progress=False).backend == "kernel"
