"""Activations as torch modules: the built-in ones, and those that an import path names."""

import inspect
from collections.abc import Callable

import msgspec
import torch
from torch import Tensor, nn

from uat import usercode
from uat.errors import UatError
from uat.models.activations import Activation
from uat.models.architecture import Architecture


class _Function(nn.Module):
    def __init__(self, function: Callable[..., Tensor], arguments: dict[str, object]) -> None:
        super().__init__()
        self.function, self.arguments = function, arguments

    def forward(self, z: Tensor) -> Tensor:
        return self.function(z, **self.arguments)


def built_in(unit: Activation) -> nn.Module:
    return getattr(nn, unit.module)() if hasattr(nn, unit.module) else _Function(getattr(torch, unit.module), {})


def make_activation(net: Architecture, width: int) -> nn.Module:
    """A class is told the layer's width through an argument named `width`, or else its one required argument."""
    if not net.code:
        return built_in(net.unit)
    kind, arguments = usercode.load(net.code), msgspec.json.decode(net.activation_args)
    with usercode.blamed_on_user(net.code):
        if isinstance(kind, type):
            named = [
                each for each in inspect.signature(kind).parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD
            ]
            sizes = [
                each.name
                for each in named
                if each.name not in arguments and (each.name == "width" or each.default is each.empty)
            ]
            module = kind(**arguments, **dict.fromkeys(["width"] if "width" in sizes else sizes[:1], width))
        else:
            module = _Function(kind, arguments)
        if not isinstance(module, nn.Module):
            raise UatError(f"{net.code} must be a torch.nn.Module class or a function of a tensor.")
        with torch.no_grad():
            result = module.eval()(torch.zeros(3, width))
    if (received := tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__) != (3, width):
        raise UatError(
            f"{net.code} was given shape {(3, width)}. Expected shape {(3, width)} back, received {received}."
        )
    return module.train()


def measured_gain(module: nn.Module, width: int) -> float:
    """The gain that keeps the mean square of a standard normal signal."""
    z = torch.special.ndtri((torch.arange(1024) + 0.5) / 1024)[:, None].repeat(1, width)
    with torch.no_grad():
        size = module.eval()(z).square().mean().sqrt()
    module.train()
    return float((1 / size).nan_to_num(1.0).clamp(0.25, 4))
