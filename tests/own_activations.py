"""Activations as researchers write them."""

import math
import random

import numpy as np
import torch
from torch import nn
from torch.nn import functional


def gaussian(z):
    return z * torch.exp(-z * z)


def root_of_relu(z):
    """The root's slope is infinite wherever the ReLU is off."""
    return z.relu().sqrt()


def straight_through(z):
    return z + (z.round() - z).detach()


def in_place(z):
    out = z.clone()
    out.mul_(2).add_(z, alpha=0.5)
    return functional.leaky_relu_(out.t()).t()


def masks(z):
    return (z > 0).float() * z + ((z <= 0) & ~(z < -1)) * z**2 + torch.where((z == 0) | (z >= 3), 0.25, z.sign())


def every_operation(z):
    size = z.abs() + 0.5
    smooth = z.sin() * z.cos() + z.atan() + z.erf() + z.tanh() / size.sqrt() + size.log() + size.log1p()
    units = z.sigmoid() + functional.gelu(z) + functional.silu(z) + functional.softplus(z) + functional.elu(z)
    return (smooth + units - (-size).exp() + size ** z.tanh() + z.floor()) / 4


class Snake(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.a = nn.Parameter(torch.ones(width))

    def forward(self, z):
        return z + torch.sin(self.a * z) ** 2 / self.a


class RandomSnake(Snake):
    def __init__(self, width):
        super().__init__(width)
        nn.init.uniform_(self.a, 0.5, 2)


class RandomCap(nn.Module):
    """Each layer has its own, and no parameter or buffer holds it."""

    def __init__(self):
        super().__init__()
        self.cap = random.uniform(0.2, 0.8)

    def forward(self, z):
        return z.clamp(max=self.cap)


class OwnGenerator(Snake):
    def __init__(self, width):
        super().__init__(width)
        self.a.data += torch.tensor(np.random.default_rng().random(width))


def undefined_at_zero(z):
    return z.sin() / z


class Rational(nn.Module):
    def __init__(self):
        super().__init__()
        self.above = nn.Parameter(torch.tensor([0.02, 0.5, 1.6, 0.1]))
        self.below = nn.Parameter(torch.tensor([2.4, 0.0]))
        self.unused = nn.Parameter(torch.ones(3))

    def forward(self, z):
        powers = torch.stack([z**power for power in range(4)], dim=-1)
        return powers @ self.above / (1 + (self.below[0] * z + self.below[1] * z * z).abs())


class Mixture(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(width, 3))

    def forward(self, z):
        return (torch.stack([z.relu(), z.tanh(), z], dim=-1) * self.logits.softmax(-1)).sum(-1)


class SReLU(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.threshold = nn.Parameter(torch.full((width,), -0.5))

    def forward(self, z):
        return torch.where(z < self.threshold, self.threshold + 0.1 * z, z).relu_()


class TinyNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(1, 3), nn.Parameter(torch.ones(3))

    def forward(self, z):
        return torch.einsum("...k,k->...", self.first(z[..., None]).tanh(), self.second)


class Grouped(nn.Module):
    """Neighbouring units have a slope in common, and the first slope scales them all."""

    def __init__(self, width):
        super().__init__()
        self.slopes = nn.Parameter(torch.linspace(0.5, 1.5, width // 2))

    def forward(self, z):
        return (z.view(len(z), -1, 2) * self.slopes[:, None]).tanh().flatten(1) * self.slopes[0]


class Frozen(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.register_buffer("phases", torch.rand(width))
        self.register_buffer("is_on", torch.arange(width) % 3 > 0)
        self.gain = nn.Parameter(torch.tensor(1.5), requires_grad=False)
        self.frequencies = torch.linspace(1, 2, width)
        self.offset = nn.Parameter(torch.zeros(1))

    def forward(self, z):
        return torch.where(self.is_on, self.gain * torch.sin(self.frequencies * z + self.phases), z) + self.offset


class Everything(Frozen):
    def forward(self, z):
        return every_operation(super().forward(z))


class _LeanSwish(torch.autograd.Function):
    @staticmethod
    def forward(context, z):
        context.save_for_backward(z)
        return z * z.sigmoid()

    @staticmethod
    def backward(context, upstream):
        (z,) = context.saved_tensors
        return upstream * z.sigmoid() * (1 + z * (1 - z.sigmoid()))


lean_swish = _LeanSwish.apply

# None of these is a fixed function of one unit.


class _Surrogate(_LeanSwish):
    @staticmethod
    def backward(context, upstream):
        return upstream


class _Clipping(_LeanSwish):
    @staticmethod
    def backward(context, upstream):
        return _LeanSwish.backward(context, upstream.clamp(-5, 5))


surrogate, clipping = _Surrogate.apply, _Clipping.apply


def softmax(z):
    return z.softmax(-1)


def centred(z):
    return z - z.mean(0)


def halves(z):
    return torch.cat([z[:, :2].sin(), z[:, 2:].relu()], dim=1)


def branching(z):
    return z.tanh() if z.abs().amax() < 1e9 else z


def through_numpy(z):
    return z.tanh() * float(np.abs(z.detach().numpy()).max() < 1e9)


def by_rows(z):
    return z.tanh() / math.sqrt(len(z))


def noisy(z):
    return z + 1e-9 * torch.randn_like(z)


def bessel(z):
    return torch.special.i0e(z)


class Annealed(nn.Module):
    calls = 0

    def forward(self, z):
        self.calls += 1
        return z.tanh() if self.calls < 1000 else z


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, z):
        self.calls += 1
        return z.tanh()


class Shared(nn.Module):
    slope = nn.Parameter(torch.ones(()))

    def __init__(self):
        super().__init__()
        self.a = Shared.slope

    def forward(self, z):
        return (self.a * z).tanh()


class SharedBuffer(nn.Module):
    SCALE = torch.ones(1)

    def __init__(self):
        super().__init__()
        self.register_buffer("scale", SharedBuffer.SCALE)

    def forward(self, z):
        return self.scale * z.tanh()


class Rebinding(Counting):
    def forward(self, z):
        self.calls = self.calls + 1
        return torch.where(self.calls < 1000, z.tanh(), z)


class Projected(SReLU):
    def forward(self, z):
        self.threshold.data.clamp_(-1, 1)
        return super().forward(z)


class Replaced(SReLU):
    def forward(self, z):
        self.threshold.data = self.threshold.data.clamp(-1, 1)
        return super().forward(z)


def overwriting(z):
    return z.tanh_()


def with_dropout(inputs, outputs, width, depth):
    return nn.Sequential(nn.Linear(inputs, width), nn.Dropout(0.5), nn.Linear(width, outputs))


class ThroughALambda(nn.Module):
    def __init__(self):
        super().__init__()
        self.a = nn.Parameter(torch.ones(()))
        self.function = lambda z: torch.sin(self.a.exp() * z)

    def forward(self, z):
        return self.function(z)
