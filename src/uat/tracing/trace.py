"""Tracing a network's activations. Every sweep does this anew, so that no edit can go unnoticed."""

import copy
import dataclasses
import pickle
import random
import traceback

import numpy as np
import torch
from torch import nn

from uat.models.activation_modules import make_activation, measured_gain
from uat.models.architecture import Architecture
from uat.models.module_info import memory_of, trainable
from uat.models.modules import build_module, convert, state_of
from uat.models.traced import Traced, TracedActivation
from uat.seeding import seeded_everywhere
from uat.tracing.checking import check
from uat.tracing.recorder import NoEscape, Recorder
from uat.tracing.rewrites import UntraceableError
from uat.tracing.writing import INPUT, Writer
from uat.usercode import own_line


class Tracer:
    """Traces every layer, and checks those that are not like one that it has checked."""

    def __init__(self) -> None:
        self._checked: set[bytes] = set()

    def __call__(self, net: Architecture) -> tuple[Architecture, str]:
        """The network with its `traced`; or as it was, with a message that says why."""
        try:
            with seeded_everywhere(0):
                return dataclasses.replace(net, traced=self._trace_network(net)), ""
        except UntraceableError as error:
            reason = str(error) + own_line(error)
        except Exception as error:  # the module has run without tracing, so torch can still train it
            reason = f"tracing it raised {traceback.format_exception_only(error)[-1].strip().splitlines()[0]}"
        return net, f"{net.code} runs in torch, which is slower than the kernel, because {reason.rstrip('.')}."

    def _trace_network(self, net: Architecture) -> Traced:
        if net.stochastic:
            raise UntraceableError("it acts differently in training")
        network = build_module(net)
        prefixes = [f"hidden.{layer}.activation" for layer in range(len(net.widths))]
        activations = list(map(network.get_submodule, prefixes))
        initial = {
            f"{prefix}.{name}": array
            for prefix, module in zip(prefixes, activations, strict=True)
            for name, array in _arrays_of(module).items()
        }
        if not initial.keys() <= state_of(network).keys():
            raise UntraceableError("its layers share a parameter or a buffer")
        gain = measured_gain(activations[0], net.widths[0])
        layers = [
            self.trace(*pair, origin=net.activation + net.activation_args)
            for pair in zip(activations, net.widths, strict=True)
        ]
        return Traced(layers, None if _starts_at_random(net, activations[0]) else initial, gain)

    def trace(self, module: nn.Module, width: int, origin: str = "") -> TracedActivation:
        """Raises `UntraceableError` unless the module is elementwise and the formula agrees with it.

        `origin` names its code and arguments, since two modules with one formula may differ in their backward pass.
        """
        double = convert(copy.deepcopy(module), torch.float64).eval()
        before, first = memory_of(double), _write(double, torch.float64, 2, width)
        source = first.source()
        traced = TracedActivation(source, first.trained, first.fixed, first.unregistered)
        if (key := pickle.dumps((origin, width, traced, _arrays_of(module)))) in self._checked:
            return traced

        if _write(double, torch.float64, 3, width).source() != source or memory_of(double)[1] != before[1]:
            raise UntraceableError("it changes from call to call, or with the number of rows")
        single = convert(copy.deepcopy(module), torch.float32).train()
        text, constants = _write(single, torch.float32, 2, width).source()
        if text != source.text or not np.allclose(constants, source.constants, rtol=1e-6, atol=0):
            raise UntraceableError("its formula depends on the dtype, or on whether it is training")
        check(traced, double, width)
        self._checked.add(key)
        return traced


def _write(module: nn.Module, dtype: torch.dtype, rows: int, width: int) -> Writer:
    z = torch.full((rows, width), 0.5, dtype=dtype)
    recorder = Recorder({INPUT: z} | state_of(module))
    with torch.no_grad(), recorder, NoEscape():
        output = module(z.clone())  # which it may overwrite
    return Writer(recorder, trainable(module), recorder.ids(output.detach())[0].numpy())


def _arrays_of(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.detach().numpy().copy() for name, tensor in state_of(module).items()}


def _starts_at_random(net: Architecture, first_layers: nn.Module) -> bool:
    """Whether building it draws from a global stream, or gives other values each time, as its own generator would."""

    def streams() -> bytes:
        return pickle.dumps((torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()))

    before, again = streams(), make_activation(net, net.widths[0])
    pairs = zip(_arrays_of(again).values(), _arrays_of(first_layers).values(), strict=True)
    return streams() != before or not all(np.array_equal(*pair) for pair in pairs)
