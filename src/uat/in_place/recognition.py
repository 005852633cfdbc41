"""Telling whether a module is a plain MLP, however it is written. It can then train on the kernel."""

import numpy as np
import torch
from torch import Tensor, nn

from uat.data.dataset import CHUNK
from uat.errors import UatError
from uat.models.activations import ACTIVATIONS
from uat.models.architecture import Architecture
from uat.models.layers import architecture_of, paired
from uat.models.mlp import MLP

_WEIGHT_SIZES = (0.05, 1.0, 300.0)
"""The largest shows a clamp that ordinary values would not reach."""
_FIRST_ROWS = 64
_SAME = 1e-11


def as_mlp(module: nn.Module, x: Tensor) -> Architecture | None:
    """The MLP that gives the same outputs at x for any weights, with its parameters in the same order.

    The module and x are in float64 on the CPU.
    """
    parameters = dict(module.named_parameters())
    ranks = [tensor.ndim for tensor in parameters.values()]
    if ranks != [2, 1] * (len(ranks) // 2) or not all(tensor.requires_grad for tensor in parameters.values()):
        return None
    layers = paired([tensor.detach().numpy() for tensor in parameters.values()])
    if layers[0][0].shape[1] != x.shape[1] or any(len(weight) != len(bias) for weight, bias in layers):
        return None
    for activation in ACTIVATIONS:
        try:
            net = architecture_of(layers, activation)
        except UatError:
            continue
        mlp = MLP.of(net, "auto", seed=0)
        is_likely = all(_agree(module, mlp, x[:_FIRST_ROWS], size) for size in _WEIGHT_SIZES)
        if is_likely and all(_agree(module, mlp, some, 1.0) for some in x.split(CHUNK)):
            return net
    return None


def _agree(module: nn.Module, mlp: MLP, x: Tensor, size: float) -> bool:
    rng = np.random.default_rng(0)
    weights = [torch.tensor(size * rng.standard_normal(tuple(tensor.shape))) for tensor in mlp.parameters()]

    def outputs(of: nn.Module) -> Tensor:
        names = (name for name, _ in of.named_parameters())
        return torch.func.functional_call(of, dict(zip(names, weights, strict=True)), x)

    own, wanted = outputs(module), outputs(mlp)
    return own.shape == wanted.shape and bool((own - wanted).abs().max() <= _SAME * wanted.abs().max())
