"""The multilayer perceptron as a torch module."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from uat.errors import UatError, choose
from uat.models.activation_modules import make_activation, measured_gain
from uat.models.architecture import NORM_EPS, Architecture, Fourier
from uat.models.init import layer_arrays
from uat.models.layers import architecture_of, as_layers, flat
from uat.seeding import seeded_everywhere

_NORMS: dict[str, Any] = {"none": nn.Identity, "layer": nn.LayerNorm, "rms": nn.RMSNorm}


class Hidden(nn.Module):
    """activation(norm(linear(x))), plus x if it is residual.

    If it is gated, the first half of `linear`'s rows go that way, and the second half multiply the result.
    """

    def __init__(self, net: Architecture, index: int) -> None:
        super().__init__()
        (rows, fan_in), width = net.layers[index], net.widths[index]
        self.linear = nn.Linear(fan_in, rows)
        self.norm = choose("model.norm", net.norm, _NORMS)(width, eps=NORM_EPS)
        self.activation = make_activation(net, width)
        self.gated, self.residual = net.unit.gated, net.skips(index)

    def forward(self, x: Tensor) -> Tensor:
        z = self.linear(x)
        if self.gated:
            half = z.shape[-1] // 2
            gate, partner = z[..., :half], z[..., half:]  # an activation may overwrite a slice, but not a chunk
            h = self.activation(self.norm(gate)) * partner
        else:
            h = self.activation(self.norm(z))
        return x + h if self.residual else h


class MLP(nn.Module):
    """A fully connected network: (..., inputs) -> (..., outputs).

    `depth` counts hidden layers (2 unless given); a list as `width` gives each its own. With the `identity`
    activation it is a linear stack. The other arguments are the `model.*` settings of the same names. Without a
    `seed` the initial weights follow `torch.manual_seed`.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int | Sequence[int] = 32,
        depth: int | None = None,
        activation: str = "relu",
        *,
        gated: bool = False,
        residual: bool = False,
        norm: str = "none",
        activation_args: Mapping[str, Any] | None = None,
        init: str = "auto",
        init_gain: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        widths = tuple(width) if isinstance(width, Sequence) else (int(width),) * (2 if depth is None else depth)
        if not widths or min(inputs, outputs, *widths) < 1:
            raise UatError("An MLP's inputs, outputs, width and depth must each be at least 1.")
        if depth not in (None, len(widths)):
            raise UatError(f"The depth is {depth}, but there are {len(widths)} widths.")
        arguments = msgspec.json.encode(activation_args or {}).decode()
        net = self.architecture = Architecture(
            inputs, outputs, widths, activation, gated, residual, norm, init_gain, arguments
        )
        seed = int(torch.randint(2**62, ())) if seed is None else seed
        with seeded_everywhere(seed, 1):
            layers = [Hidden(net, index) for index in range(len(widths))]
            self.hidden, self.output = nn.ModuleList(layers), nn.Linear(widths[-1], outputs)
            gain = net.unit.gain or measured_gain(layers[0].activation, widths[0])
        for name, array in layer_arrays(net, init, seed, gain).items():
            self.get_parameter(name).data.copy_(torch.from_numpy(array))

    @classmethod
    def of(cls, net: Architecture, init: str, seed: int) -> MLP:
        options = {name: getattr(net, name) for name in ("activation", "gated", "residual", "norm", "init_gain")}
        arguments = msgspec.json.decode(net.activation_args)
        return cls(net.inputs, net.outputs, net.widths, activation_args=arguments, init=init, seed=seed, **options)

    @classmethod
    def from_weights(cls, layers: Sequence[tuple[ArrayLike, ArrayLike]], activation: str = "relu") -> MLP:
        """A float64 network from a (weight, bias) pair for each layer. A weight has a row for each unit."""
        checked = as_layers(layers)
        net = architecture_of(checked, activation)
        module = cls.of(net, "auto", seed=0).double()
        for name, array in net.unpack(flat(checked)).items():
            module.get_parameter(name).data.copy_(torch.from_numpy(array))
        return module

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.hidden:
            x = layer(x)
        return self.output(x)


class FourierMLP(nn.Module):
    """Its frequencies are zero until a trial's are loaded."""

    def __init__(self, net: Fourier, seed: int) -> None:
        super().__init__()
        self.frequencies = nn.Parameter(torch.zeros(net.widths[0], net.inputs), requires_grad=False)
        self.mlp = MLP.of(net.mlp, "auto", seed)

    def forward(self, x: Tensor) -> Tensor:
        angles = nn.functional.linear(x, self.frequencies)
        return self.mlp(torch.cat([angles.sin(), angles.cos()], dim=-1))
