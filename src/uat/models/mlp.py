"""The multilayer perceptron as a torch module."""

from collections.abc import Sequence

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from uat.errors import UatError
from uat.models.architecture import Activation, Architecture
from uat.models.init import initial_weights
from uat.models.layers import architecture_of, as_layers, flat

_MODULES: dict[str, type[nn.Module]] = {
    "identity": nn.Identity,
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "silu": nn.SiLU,
}


def _blank_linear(rows: int, fan_in: int) -> nn.Linear:
    """A layer to be filled in, made without drawing from torch's random stream."""
    layer = nn.Linear(fan_in, rows, device="meta")
    layer.weight, layer.bias = nn.Parameter(torch.empty(rows, fan_in)), nn.Parameter(torch.empty(rows))
    return layer


class Hidden(nn.Module):
    """One hidden layer. If it is gated, the first half of `linear`'s rows are the gates."""

    def __init__(self, rows: int, fan_in: int, unit: Activation) -> None:
        super().__init__()
        self.linear = _blank_linear(rows, fan_in)
        self.activation = _MODULES[unit.function]()
        self.gated = unit.gated

    def forward(self, x: Tensor) -> Tensor:
        z = self.linear(x)
        if not self.gated:
            return self.activation(z)
        gate, partner = z.chunk(2, dim=-1)
        return self.activation(gate) * partner


class MLP(nn.Module):
    """A fully connected network: (..., inputs) -> (..., outputs).

    `depth` counts hidden layers (2 unless given); a list as `width` gives each its own. With the `identity`
    activation it is a linear stack. Without a `seed` the initial weights follow `torch.manual_seed`.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int | Sequence[int] = 32,
        depth: int | None = None,
        activation: str = "relu",
        init: str = "auto",
        seed: int | None = None,
    ) -> None:
        super().__init__()
        widths = tuple(width) if isinstance(width, Sequence) else (int(width),) * (2 if depth is None else depth)
        if not widths or min(inputs, outputs, *widths) < 1:
            raise UatError("An MLP's inputs, outputs, width and depth must each be at least 1.")
        if depth not in (None, len(widths)):
            raise UatError(f"The depth is {depth}, but there are {len(widths)} widths.")
        net = self.architecture = Architecture(inputs, outputs, widths, activation)
        self.hidden = nn.ModuleList(Hidden(*shape, net.unit) for shape in net.layers[:-1])
        self.output = _blank_linear(*net.layers[-1])
        weights = initial_weights(net, init, int(torch.randint(2**62, ())) if seed is None else seed)
        self.load_state_dict({name: torch.from_numpy(part) for name, part in net.unpack(weights).items()})

    @classmethod
    def from_weights(cls, layers: Sequence[tuple[ArrayLike, ArrayLike]], activation: str = "relu") -> "MLP":
        """A float64 network from a (weight, bias) pair for each layer. A weight has a row for each unit."""
        checked = as_layers(layers)
        net = architecture_of(checked, activation)
        return net.load({name: torch.tensor(part) for name, part in net.unpack(flat(checked)).items()})

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.hidden:
            x = layer(x)
        return self.output(x)
