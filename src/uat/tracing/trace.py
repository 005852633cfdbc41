"""Tracing a network's activation. Every sweep does this anew, so that no edit can go unnoticed."""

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
from uat.models.modules import convert, state_of
from uat.models.survey import trainable
from uat.models.traced import TracedActivation
from uat.seeding import seeded_everywhere
from uat.tracing.checking import check
from uat.tracing.recorder import NoEscape, Recorder
from uat.tracing.rewrites import UntraceableError
from uat.tracing.writing import INPUT, Writer


class Tracer:
    """Traces each activation once for each width."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str, int], TracedActivation | str] = {}

    def __call__(self, net: Architecture) -> tuple[Architecture, str]:
        """The network with its `traced`; or as it was, with a message that says why."""
        try:
            traced = self._each_width(net)
        except UntraceableError as error:
            return net, f"{net.code} runs in torch, which is slower than the kernel, because {error}."
        return dataclasses.replace(net, traced=traced), ""

    def _each_width(self, net: Architecture) -> dict[int, TracedActivation]:
        assert net.survey
        if net.survey.stochastic:
            raise UntraceableError("it acts differently in training")
        if net.survey.hidden_randomness:
            raise UntraceableError("it holds random values that are neither parameters nor buffers")
        traced = {}
        for layer, width in enumerate(net.widths):
            if (key := (net.activation, net.activation_args, width)) not in self._found:
                self._found[key] = _trace_or_explain(net, width)
            if isinstance(found := self._found[key], str):
                raise UntraceableError(found)
            if any(f"hidden.{layer}.activation.{each.tensor}" not in net.shapes for each in found.trained):
                raise UntraceableError("its layers share a parameter")
            traced[width] = found
        return traced


def _trace_or_explain(net: Architecture, width: int) -> TracedActivation | str:
    try:
        with seeded_everywhere(0):
            before = _random_streams()
            module = make_activation(net, width)
            return trace(module, width, starts_at_random=_random_streams() != before)
    except UntraceableError as error:
        return str(error)
    except Exception as error:  # the module has run without tracing, so torch can still train it
        return f"tracing it raised {traceback.format_exception_only(error)[-1].strip().splitlines()[0].rstrip('.')}"


def _random_streams() -> bytes:
    return pickle.dumps((torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()))


def trace(module: nn.Module, width: int, starts_at_random: bool = False) -> TracedActivation:
    """Raises `UntraceableError` unless the module is elementwise and the formula agrees with it."""
    initial = {name: tensor.detach().numpy().copy() for name, tensor in state_of(module).items()}
    gain = measured_gain(module, width)
    double = convert(copy.deepcopy(module), torch.float64).eval()
    before, first = _plain_values(double), _write(double, torch.float64, 2, width)
    source = first.source()
    if _write(double, torch.float64, 3, width).source() != source or _plain_values(double) != before:
        raise UntraceableError("it changes from call to call, or with the number of rows")
    text, constants = _write(copy.deepcopy(module).train(), torch.float32, 2, width).source()
    if text != source.text or not np.allclose(constants, source.constants, rtol=1e-6, atol=0):
        raise UntraceableError("its formula depends on the dtype, or on whether it is training")
    traced = TracedActivation(
        source, first.trained, first.fixed, first.unregistered, None if starts_at_random else initial, gain
    )
    check(traced, module, width)
    return traced


def _plain_values(module: nn.Module) -> str:
    """A counter among these could change its formula later on."""
    return repr([value for part in module.modules() for value in vars(part).values() if isinstance(value, int | float)])


def _write(module: nn.Module, dtype: torch.dtype, rows: int, width: int) -> Writer:
    z = torch.full((rows, width), 0.5, dtype=dtype)
    recorder = Recorder({INPUT: z} | state_of(convert(module, dtype)))
    with torch.no_grad(), recorder, NoEscape():
        output = module(z.clone())  # which it may overwrite
    return Writer(recorder, trainable(module), recorder.ids(output.detach())[0].numpy())
