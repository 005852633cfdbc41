"""From a design to its torch module."""

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from uat import usercode
from uat.errors import UatError
from uat.models.architecture import Architecture, Fourier
from uat.models.design import ClassicalModel
from uat.models.kan.design import Kan
from uat.models.kan.module import KanModule
from uat.models.mlp import MLP, FourierMLP
from uat.models.network import Custom, Given, Network
from uat.seeding import seeded_everywhere


class ClassicalModule(nn.Module):
    def __init__(self, design: ClassicalModel, arrays: dict[str, Tensor]) -> None:
        super().__init__()
        self.design = design
        self._names = list(arrays)
        for name, array in arrays.items():
            if name in design.parameter_names:
                self.register_parameter(name, nn.Parameter(array))
            else:
                self.register_buffer(name, array)

    def forward(self, x: Tensor) -> Tensor:
        return self.design.evaluate(torch, {name: getattr(self, name) for name in self._names}, x)


def build_module(net: Network, init: str = "auto", seed: int | None = None) -> nn.Module:
    """A new module. It depends on the seed alone, and leaves the random streams as they were."""
    seed = net.seed if seed is None else seed
    if isinstance(net, Architecture):
        return MLP.of(net, init, seed)
    if isinstance(net, Fourier):
        return FourierMLP(net, seed)
    if isinstance(net, Kan):
        return KanModule(net)
    if isinstance(net, Given):
        return net.build()
    assert isinstance(net, Custom)
    factory, arguments = usercode.load(net.factory), msgspec.json.decode(net.factory_args)
    with usercode.blamed_on_user(f"{net.factory}(inputs, outputs, width, depth)"), seeded_everywhere(seed, 1):
        module = factory(net.inputs, net.outputs, net.widths[0], len(net.widths), **arguments)
    if not isinstance(module, nn.Module):
        raise UatError(f"{net.factory} must return a torch.nn.Module, not {type(module).__name__}.")
    return module


def state_of(module: nn.Module) -> dict[str, Tensor]:
    """Its parameters and buffers, persistent or not."""
    return dict(module.named_parameters()) | dict(module.named_buffers())


def convert(module: nn.Module, dtype: torch.dtype, device: torch.device | str = "cpu") -> nn.Module:
    """`module.to`, which also reaches tensors that are plain attributes."""
    for part in module.modules():
        for name, value in vars(part).items():
            if isinstance(value, Tensor):
                vars(part)[name] = value.to(device, dtype if value.is_floating_point() else value.dtype)
    return module.to(device, dtype)


def load_module(design: Network | ClassicalModel, arrays: dict[str, np.ndarray]) -> nn.Module:
    """A module with these parameters and buffers, in their precision."""
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    if isinstance(design, ClassicalModel):
        return ClassicalModule(design, tensors)
    module = build_module(design)
    shapes = {name: tensor.shape for name, tensor in state_of(module).items()}
    if shapes != {name: tensor.shape for name, tensor in tensors.items()}:
        raise UatError(f"The saved weights do not fit {design.label}. Has its code changed since it was trained?")
    convert(module, tensors[next(iter(shapes))].dtype)
    for name, tensor in state_of(module).items():
        tensor.data.copy_(tensors[name])
    return module
