"""Cutting the activations out of the caller's module, whether they are submodules or lines of its `forward`."""

import contextlib
import copy

import torch
from torch import Tensor, nn


class _Blank(nn.Module):
    """In place of a linear layer."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.in_features, self.out_features = linear.in_features, linear.out_features

    def forward(self, x: Tensor) -> Tensor:
        return x.new_zeros(len(x), self.out_features)


class _Arrived(Exception):
    """Ends a module's `forward` at a layer, with that layer's input."""


def _stop_here(_: nn.Module, arguments: tuple[Tensor, ...]) -> None:
    raise _Arrived(*arguments)


class Between(nn.Module):
    """What a module does from the output of one linear layer to the input of the next.

    If that depends on more than this output, as under a skip connection, the rest is as if all the layers gave zeros.
    """

    def __init__(self, module: nn.Module, linears: list[str], layer: int) -> None:
        """`linears` are the names of all its linear layers, in the order in which it calls them."""
        super().__init__()
        blanks = {id(linear): _Blank(linear) for linear in map(module.get_submodule, linears)}  # type: ignore[arg-type]
        self.whole = copy.deepcopy(module, blanks)
        self._names = linears[0], linears[layer], linears[layer + 1]

    def forward(self, z: Tensor) -> Tensor:
        first, before, after = map(self.whole.get_submodule, self._names)
        with before.register_forward_hook(lambda *_: z), after.register_forward_pre_hook(_stop_here):
            try:
                self.whole(z.new_zeros(len(z), first.in_features))  # type: ignore[call-overload]
            except _Arrived as arrived:
                return arrived.args[0]
        raise RuntimeError("The module does not always call the same layers.")


@torch.no_grad()
def linears_in_order(module: nn.Module, x: Tensor) -> list[str]:
    """The name of the linear layer in each call of one."""
    called: list[str] = []
    with contextlib.ExitStack() as hooks:
        for name, part in module.named_modules():
            if isinstance(part, nn.Linear):
                hooks.enter_context(part.register_forward_pre_hook(lambda *_, name=name: called.append(name)))
        module(x)
    return called
