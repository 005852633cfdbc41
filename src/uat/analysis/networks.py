"""Reading the layers and units of any network that a user may hold."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uat.errors import UatError
from uat.models.layers import Layers, as_layers, composed, in_data_units, paired

type Network = Any
"""A model from `uat.load`, a `uat.MLP`, an `nn.Sequential`, or a list of (weight, bias) pairs with ReLUs between."""


def relu_layers(network: Network) -> Layers:
    """Affine maps with a ReLU between each two, in float64 and the data's own units. Linear runs are merged."""
    layers = as_layers(network) if isinstance(network, list | tuple) else _from_modules(network)
    for number, ((before, _), (weight, _)) in enumerate(itertools.pairwise(layers), 2):
        if weight.shape[1] != len(before):
            raise UatError(f"Layer {number} takes {weight.shape[1]} values, but gets {len(before)}.")
    return layers


def _from_modules(network: Any) -> Layers:
    from torch import nn

    from uat.models.fitted import FittedModel
    from uat.models.mlp import MLP

    if isinstance(network, FittedModel):
        if any(column.log for column in (*network.record.inputs, *network.record.outputs)):
            raise UatError("With data.log the model is linear between logarithms. Pass model.without_logs().")
        return in_data_units(_from_modules(network.core), network.scaling)

    def leaves(module: Any) -> list[Any]:
        if isinstance(module, MLP) and module.architecture.plain and not module.architecture.unit.gated:
            return [*(part for layer in module.hidden for part in (layer.linear, layer.activation)), module.output]
        return [leaf for child in module for leaf in leaves(child)] if isinstance(module, nn.Sequential) else [module]

    layers: Layers = []
    open_ended, size = False, 0  # whether the last map still waits for its ReLU
    for part in leaves(network):
        if isinstance(part, nn.Linear):
            bias = part.weight.new_zeros(part.out_features) if part.bias is None else part.bias
            affine = paired([tensor.detach().cpu().double().numpy() for tensor in (part.weight, bias)])
            layers += composed(layers.pop(), affine) if open_ended else affine
            open_ended, size = True, part.out_features
        elif isinstance(part, nn.ReLU) and layers:
            open_ended = False
        elif not isinstance(part, nn.Identity):
            name = part.architecture.label if isinstance(part, MLP) else type(part).__name__
            raise UatError(f"This needs a network of Linear and ReLU layers that starts with a Linear, not {name}.")
    return as_layers(layers if open_ended else [*layers, (np.eye(size), np.zeros(size))])


def collapse(network: Network) -> tuple[np.ndarray, np.ndarray]:
    """The W and b of the single map W x + b that a stack of linear layers amounts to."""
    layers = as_layers(network) if isinstance(network, list | tuple) else relu_layers(network)
    if len(layers) > 1 and not isinstance(network, list | tuple):
        raise UatError("Only a linear stack collapses, and this network has a ReLU.")
    total = layers[0]
    for layer in layers[1:]:
        (total,) = composed(total, [layer])
    return total


def unit_contributions(network: Any, x: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Each last-layer unit's weighted output, (rows, units, outputs), and the bias that completes their sum.

    It takes a torch module of any activation that ends in a Linear. Under the logistic loss the sum is the log-odds.
    """
    import torch

    from uat.models.fitted import FittedModel

    core, points = network, torch.as_tensor(np.asarray(x, np.float64))
    if isinstance(network, FittedModel):
        core, points = network.core, network.standardise(points)
    calls: list[tuple[Any, Any, Any]] = []
    linears = [part for part in core.modules() if isinstance(part, torch.nn.Linear)]
    hooks = [part.register_forward_hook(lambda *call: calls.append(call)) for part in linears]
    try:
        with torch.no_grad():
            result = core(points.to(next(core.parameters())))
    finally:
        for hook in hooks:
            hook.remove()
    if not calls or calls[-1][2] is not result:
        raise UatError("This needs a network whose last step is a Linear layer.")
    last, (units,), _ = calls[-1]
    parts = (units[:, :, None].cpu().double() * last.weight.detach().cpu().T).numpy()
    bias = np.zeros(last.out_features) if last.bias is None else last.bias.detach().cpu().double().numpy()
    if isinstance(network, FittedModel):
        return parts * network.scaling.scale[network.inputs :], network.scaling.unscale_y(bias)
    return parts, bias
