"""Each kind of network as a program, from a vector of standardised inputs to one of raw outputs."""

import itertools
import re
from collections.abc import Mapping

import numpy as np

from uat.exporting.code import Code
from uat.models.activations import ACTIVATIONS, Activation
from uat.models.architecture import NORM_EPS, Architecture, Fourier
from uat.models.kan.design import INTERVALS, Kan
from uat.models.kan.splines import REACH

type Arrays = Mapping[str, np.ndarray]


def _applied(unit: Activation, z: str) -> str:
    assert unit.python
    return re.sub(r"\bz\b", z, unit.python)


def _normalise(code: Code, z: str, width: int, arrays: Arrays, prefix: str) -> None:
    """The first `width` entries, in place. Only layer normalisation has a bias, and takes the mean off."""
    bias = arrays.get(f"{prefix}.bias")
    code.let(f"{z}_mean", "0.0")
    code.let(f"{z}_square", "0.0")
    if bias is not None:
        with code.loop("i", width):
            code.set(f"{z}_mean", f"{z}_mean + {z}[i] / {width}")
    with code.loop("i", width):
        code.set(f"{z}[i]", f"{z}[i] - {z}_mean")
        code.set(f"{z}_square", f"{z}_square + {z}[i] * {z}[i] / {width}")
    gain = code.table(f"{z}_gain", arrays[f"{prefix}.weight"])
    offset = "" if bias is None else f" + {code.table(f'{z}_offset', bias)}[i]"
    with code.loop("i", width):
        code.set(f"{z}[i]", f"{z}[i] / sqrt({z}_square + {NORM_EPS}) * {gain}[i]{offset}")


def mlp(code: Code, net: Architecture, arrays: Arrays, h: str) -> str:
    for index, width in enumerate(net.widths):
        layer = f"hidden.{index}"
        z = code.linear(f"z{index + 1}", h, arrays[f"{layer}.linear.weight"], arrays[f"{layer}.linear.bias"])
        if net.norm != "none":
            _normalise(code, z, width, arrays, f"{layer}.norm")
        value = _applied(net.unit, f"{z}[i]")
        if net.unit.gated:
            value = f"({value}) * {z}[{width} + i]"
        if net.skips(index):
            value = f"{h}[i] + {value}"
        h = code.vector(f"h{index + 1}", width)
        with code.loop("i", width):
            code.set(f"{h}[i]", value)
    return code.linear("out", h, arrays["output.weight"], arrays["output.bias"])


def fourier(code: Code, net: Fourier, arrays: Arrays, u: str) -> str:
    count, angles = net.widths[0], code.linear("angles", u, arrays["frequencies"])
    features = code.vector("features", 2 * count)
    with code.loop("i", count):
        code.set(f"{features}[i]", f"sin({angles}[i])")
        code.set(f"{features}[{count} + i]", f"cos({angles}[i])")
    return mlp(code, net.mlp, {name.removeprefix("mlp."): array for name, array in arrays.items()}, features)


def _b_splines(code: Code, degree: int, intervals: int) -> None:
    """The vector `b` of the B-splines that are not zero at `position`, and the number `first` of the first."""
    code.let("interval", f"min(max(floor(position), 0.0), {intervals - 1}.0)")
    code.let("within", f"min(max(position, -{REACH}), {intervals + REACH})")
    code.let_index("first", "whole(interval)")
    code.vector("b", degree + 1)
    code.set("b[0]", "1.0")
    for new_degree in range(1, degree + 1):
        # In the last step, this place gives the tangents beyond the splines' reach.
        at = f"(within + {degree} * (position - within))" if new_degree == degree else "within"
        with code.loop("j", new_degree):  # from the last down, so that each is read before it is added to
            code.let_index("k", f"{new_degree - 1} - j")
            code.let("low", f"max(interval + k - {new_degree - 1}, 0.0)")
            code.let("high", f"min(interval + k + 1, {intervals}.0)")
            code.let("share", "b[k] / (high - low)")
            code.set("b[k + 1]", f"b[k + 1] + ({at} - low) * share")
            code.set("b[k]", f"(high - {at}) * share")


def kan(code: Code, net: Kan, arrays: Arrays, h: str) -> str:
    intervals = int(arrays[INTERVALS][0])
    for index, (fan_in, nodes) in enumerate(itertools.pairwise(net.sizes)):
        low, high = arrays[net.boxes[index]]
        source, h = h, code.vector(f"h{index + 1}", nodes)
        code.table(f"{h}_low", low)
        code.table(f"{h}_stretch", intervals / (high - low))
        weight = code.table(f"{h}_weight", arrays[f"layers.{index}.weight"])
        with code.loop("i", fan_in):
            code.let("position", f"({source}[i] - {h}_low[i]) * {h}_stretch[i]")
            code.let("silu", _applied(ACTIVATIONS["silu"], f"{source}[i]"))
            _b_splines(code, net.degree, intervals)
            with code.loop("n", nodes):
                code.let_index("edge", f"(n * {fan_in} + i) * {net.features}")
                code.set(f"{h}[n]", f"{h}[n] + {weight}[edge] * silu")
                with code.loop("j", net.degree + 1):
                    code.set(f"{h}[n]", f"{h}[n] + {weight}[edge + 1 + first + j] * b[j]")
    return h
