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
from uat.models.modules import state_of
from uat.models.network import Survey
from uat.models.survey import trainable
from uat.models.traced import Traced
from uat.seeding import seeded_everywhere
from uat.tracing.trace import Tracer

_WEIGHT_SIZES = (0.05, 1.0)
_HUGE_WEIGHTS = 300.0
"""These show a clamp that ordinary values would not reach."""
_FIRST_ROWS = 64
_SAME = 1e-11


class Recognised(NamedTuple):
    net: Architecture
    names: dict[str, str]
    """For each of the network's parameters and buffers, its name in the module."""


Candidate = tuple[Recognised, MLP]
"""The second computes the first in torch."""


def as_mlp(module: nn.Module, x: Tensor, may_trace: bool) -> Recognised | None:
    """The MLP that gives the same outputs at x for any weights, and the same gradients.

    The module and x are in float64 on the CPU. An activation that is not built in needs `may_trace`.
    """
    first_rows = x[:_FIRST_ROWS]
    for candidate in itertools.chain(_built_in(module, x), _traced(module, first_rows) if may_trace else ()):
        if (
            all(_same_outputs(module, candidate, first_rows, size) for size in (*_WEIGHT_SIZES, _HUGE_WEIGHTS))
            and all(_same_gradients(module, candidate, first_rows, size) for size in _WEIGHT_SIZES)
            and all(_same_outputs(module, candidate, some, 1.0) for some in x.split(CHUNK))
        ):
            return candidate[0]
    return None


def _built_in(module: nn.Module, x: Tensor) -> Iterator[Candidate]:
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
            yield Recognised(net, dict(zip(net.shapes, parameters, strict=True))), MLP.of(net, "auto", seed=0)


def _traced(module: nn.Module, x: Tensor) -> Iterator[Candidate]:
    """With its linear layers, and whatever it does between them, if that is elementwise."""
    candidate = None
    with contextlib.suppress(Exception), seeded_everywhere(0):  # cut up, the caller's code may raise anything
        candidate = _trace_between(module, x)
    if candidate:
        yield candidate


def _trace_between(module: nn.Module, x: Tensor) -> Candidate | None:
    linears, state = linears_in_order(module, x), state_of(module)
    of_linears = [f"{linear}.{part}".lstrip(".") for linear in linears for part in ("weight", "bias")]
    plain = architecture_of(paired([state[name].detach().numpy() for name in of_linears]), "identity")
    if plain.inputs != x.shape[1]:
        return None
    mlp, tracer, layers = MLP.of(plain, "auto", seed=0), Tracer(), []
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
    survey = Survey(shapes, sum(tensor.numel() for tensor in module.parameters()))
    net = GivenMlp(plain.inputs, plain.outputs, plain.widths, "own", survey=survey, traced=Traced(layers, None, 1.0))
    return Recognised(net, names), mlp


def _random_weights(module: nn.Module, recognised: Recognised, size: float) -> dict[str, Tensor]:
    """Those of activations and norms stay near their own values, since they may have a domain."""
    rng, (net, names), weights = np.random.default_rng(0), recognised, {}
    for name, shape in net.shapes.items():
        noise = torch.tensor(rng.standard_normal(shape))
        is_linear = name in net.linear_shapes
        weights[name] = size * noise if is_linear else module.get_parameter(names[name]).detach() + 0.1 * noise.abs()
    return weights


def _both_outputs(module: nn.Module, candidate: Candidate, x: Tensor, weights: dict[str, Tensor]) -> list[Tensor]:
    (_, names), mlp = candidate
    own_weights = {names[name]: tensor for name, tensor in weights.items()}
    return [torch.func.functional_call(*pair, x.clone()) for pair in ((module, own_weights), (mlp, weights))]


def _same_outputs(module: nn.Module, candidate: Candidate, x: Tensor, size: float) -> bool:
    """Under huge weights both may overflow."""
    own, wanted = _both_outputs(module, candidate, x, _random_weights(module, candidate[0], size))
    if size == _HUGE_WEIGHTS:
        own, wanted = (each.nan_to_num(0.0, 0.0, 0.0) for each in (own, wanted))
    return _are_close(own, wanted)


@torch.enable_grad()
def _same_gradients(module: nn.Module, candidate: Candidate, x: Tensor, size: float) -> bool:
    """A `detach`, or a `backward` of the caller's own, leaves the outputs as they are."""
    weights = {name: each.requires_grad_() for name, each in _random_weights(module, candidate[0], size).items()}
    gradients = []
    for outputs in _both_outputs(module, candidate, x, weights):
        if not outputs.requires_grad:
            return False
        upstream = torch.tensor(np.random.default_rng(1).standard_normal(outputs.shape))
        parts = torch.autograd.grad(outputs, list(weights.values()), upstream, materialize_grads=True)
        gradients.append(nn.utils.parameters_to_vector([part.contiguous() for part in parts]))
    return _are_close(*gradients)


def _are_close(own: Tensor, wanted: Tensor) -> bool:
    if own.shape != wanted.shape or not wanted.isfinite().all():
        return False
    return bool((own - wanted).abs().max() <= _SAME * wanted.abs().max())
