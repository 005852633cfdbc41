"""Telling whether a module is an MLP, however it is written. It can then train on the kernel."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from uat.data.dataset import CHUNK
from uat.in_place.activations import Between, linears_in_order
from uat.models.activations import ACTIVATIONS
from uat.models.architecture import NORM_PARAMETERS, Architecture, GivenMlp
from uat.models.layers import architecture_of, paired
from uat.models.mlp import MLP
from uat.models.module_info import trainable
from uat.models.modules import state_of
from uat.models.network import ModuleInfo
from uat.models.traced import Traced
from uat.seeding import seeded_everywhere
from uat.tracing.trace import Tracer

_USUAL_SIZES = ((0.05, 0.05), (1.0, 1.0))
"""Of random weights: in the hidden layers, and in the output layer."""
_HUGE_OUTPUTS = ((1.0, 1e12), (1.0, -1e12))
"""These show a clamp after the last layer, which ordinary values would not reach."""
_HUGE_UNITS = ((300.0, 300.0),)
"""Likewise for one in a unit. A traced activation has its own clamps, and may overflow here."""
_FIRST_ROWS = 64
_SAME = 1e-11

type Sizes = tuple[float, float]


class Recognised(NamedTuple):
    net: Architecture
    names: dict[str, str]
    """For each of the network's parameters and buffers, its name in the module."""
    in_torch: MLP


def as_mlp(module: nn.Module, x: Tensor, may_trace: bool) -> Recognised | None:
    """The MLP that gives the same outputs at x for any weights, and the same gradients.

    The module and x are in float64 on the CPU. An activation that is not built in needs `may_trace`.
    """
    first_rows = x[:_FIRST_ROWS]
    for candidate in itertools.chain(_built_in(module, x), _traced(module, first_rows) if may_trace else ()):
        all_sizes = _USUAL_SIZES + _HUGE_OUTPUTS + (() if candidate.net.traced else _HUGE_UNITS)
        if (
            all(_same_outputs(module, candidate, first_rows, sizes) for sizes in all_sizes)
            and all(_same_gradients(module, candidate, first_rows, sizes) for sizes in _USUAL_SIZES)
            and all(_same_outputs(module, candidate, some, _USUAL_SIZES[-1]) for some in x.split(CHUNK))
        ):
            return candidate
    return None


def _built_in(module: nn.Module, x: Tensor) -> Iterator[Recognised]:
    """Those whose parameters have the shapes of the module's, in the same order."""
    parameters = dict(module.named_parameters())
    shapes = [tuple(tensor.shape) for tensor in parameters.values()]
    matrices = [shape for shape in shapes if len(shape) == 2]
    if len(matrices) < 2 or trainable(module).keys() != parameters.keys():
        return
    inputs, outputs, widths = x.shape[1], matrices[-1][0], tuple(fan_in for _, fan_in in matrices[1:])
    for residual, norm, activation in itertools.product((False, True), NORM_PARAMETERS, ACTIVATIONS):
        net = Architecture(inputs, outputs, widths, activation, residual=residual, norm=norm)
        if list(net.shapes.values()) == shapes:
            yield Recognised(net, dict(zip(net.shapes, parameters, strict=True)), MLP.of(net, "auto", seed=0))


def _traced(module: nn.Module, x: Tensor) -> Iterator[Recognised]:
    """With its linear layers, and whatever it does between them, if that is elementwise."""
    candidate = None
    with contextlib.suppress(Exception), seeded_everywhere(0):  # cut up, the caller's code may raise anything
        candidate = _trace_between(module, x)
    if candidate:
        yield candidate


def _trace_between(module: nn.Module, x: Tensor) -> Recognised | None:
    linears = linears_in_order(module, x)
    state = state_of(module)
    of_linears = [f"{linear}.{part}" for linear in linears for part in ("weight", "bias")]
    plain = architecture_of(paired([state[name].detach().numpy() for name in of_linears]), "identity")
    if plain.inputs != x.shape[1]:
        return None
    mlp = MLP.of(plain, "auto", seed=0)
    tracer = Tracer()
    layers = []
    names = dict(zip(plain.shapes, of_linears, strict=True))
    for layer, width in enumerate(plain.widths):
        mlp.hidden[layer].activation = activation = Between(module, linears, layer)
        layers.append(traced := tracer.trace(activation, width, origin=str(layer)))
        for tensor in {argument.tensor for argument in traced.trained + traced.fixed} - traced.unregistered.keys():
            names[f"hidden.{layer}.activation.{tensor}"] = tensor.removeprefix("whole.")

    parameters = trainable(module)
    trained = [name for name, _ in mlp.named_parameters() if names.get(name) in parameters]
    is_one_to_one = sorted(names[name] for name in trained) == sorted(parameters)
    if not (is_one_to_one and parameters.keys() >= set(of_linears)):
        return None
    shapes = {name: tuple(parameters[names[name]].shape) for name in trained}
    module_info = ModuleInfo(shapes, sum(tensor.numel() for tensor in module.parameters()))
    activations = Traced(layers, initial=None, gain=1.0)  # no initial weights are ever drawn for it
    net = GivenMlp(
        plain.inputs, plain.outputs, plain.widths, activation="own", module_info=module_info, traced=activations
    )
    return Recognised(net, names, mlp)


def _random_weights(module: nn.Module, candidate: Recognised, sizes: Sizes) -> dict[str, Tensor]:
    """Those of activations and norms stay near their own values, since they may have a domain."""
    hidden_size, output_size = sizes
    rng = np.random.default_rng(0)
    weights = {}
    for name, shape in candidate.net.shapes.items():
        noise = torch.tensor(rng.standard_normal(shape))
        if name in candidate.net.linear_shapes:
            weights[name] = noise * (output_size if name.startswith("output.") else hidden_size)
        else:
            weights[name] = module.get_parameter(candidate.names[name]).detach() + 0.1 * noise.abs()
    return weights


def _both_outputs(module: nn.Module, candidate: Recognised, x: Tensor, weights: dict[str, Tensor]) -> list[Tensor]:
    own_weights = {candidate.names[name]: tensor for name, tensor in weights.items()}
    return [
        torch.func.functional_call(module, own_weights, x.clone()),
        torch.func.functional_call(candidate.in_torch, weights, x),
    ]


def _same_outputs(module: nn.Module, candidate: Recognised, x: Tensor, sizes: Sizes) -> bool:
    return _are_close(*_both_outputs(module, candidate, x, _random_weights(module, candidate, sizes)))


@torch.enable_grad()
def _same_gradients(module: nn.Module, candidate: Recognised, x: Tensor, sizes: Sizes) -> bool:
    """A `detach`, or a `backward` of the caller's own, leaves the outputs as they are."""
    weights = {name: each.requires_grad_() for name, each in _random_weights(module, candidate, sizes).items()}

    def gradient(outputs: Tensor) -> Tensor:
        upstream = torch.tensor(np.random.default_rng(1).standard_normal(outputs.shape))
        parts = torch.autograd.grad(outputs, list(weights.values()), upstream, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    try:
        return _are_close(*map(gradient, _both_outputs(module, candidate, x, weights)))
    except RuntimeError:  # autograd has no gradient for it, so there is none to differ from
        return True


def _are_close(own: Tensor, wanted: Tensor) -> bool:
    if own.shape != wanted.shape or not wanted.isfinite().all():
        return False
    return bool((own - wanted).abs().max() <= _SAME * wanted.abs().max())
