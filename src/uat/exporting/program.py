"""A fitted model as a program in the data's own units. Its inputs stay standardised, so that nothing cancels."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from uat.data import logs
from uat.data.dataset import value_names
from uat.errors import UatError
from uat.exporting import classical, networks
from uat.exporting.code import C, Code
from uat.losses import find_loss
from uat.models.design import Design
from uat.models.families import design_of
from uat.models.network import Network
from uat.records.record import Record

MAX_PARAMS = 2_000_000


_WRITERS: dict[str, Callable[[Code, Any, Mapping[str, np.ndarray], str], str]] = {
    "network": networks.mlp,
    "siren": networks.mlp,
    "fourier": networks.fourier,
    "kan": networks.kan,
    "polynomial": classical.polynomial,
    "piecewise_linear": classical.piecewise_linear,
    "spline": classical.spline,
    "boosted_trees": classical.trees,
}


def has_program(design: Design) -> bool:
    return not (isinstance(design, Network) and design.code) and design.params <= MAX_PARAMS


def _program[T: Code](language: type[T], record: Record, arrays: Mapping[str, np.ndarray]) -> T:
    design = design_of(record)
    if not has_program(design):
        cause = f"has over {MAX_PARAMS:,} parameters" if design.params > MAX_PARAMS else "needs code of your own"
        raise UatError(f"{design.label} {cause}. Export it with --format torch or onnx.")
    arrays = {name: each.astype(np.float64) if each.dtype.kind == "f" else each for name, each in arrays.items()}
    code, inputs = language(record.input_shape, design.outputs), design.inputs
    for name in ("shift", "scale"):
        code.table(f"x_{name}", arrays[f"scaling.{name}"][:inputs])
        code.table(f"y_{name}", arrays[f"scaling.{name}"][inputs:])

    u = code.vector("u", inputs)
    code.let("nan_or_zero", "0.0")  # a comparison or a bound would lose a NaN among the inputs
    with code.loop("i", inputs):
        code.set("u[i]", "(x[i] - x_shift[i]) / x_scale[i]")
    for i in np.flatnonzero(logs.mask(record.inputs)):
        code.set(f"u[{i}]", f"(log(x[{i}]) - x_shift[{i}]) / x_scale[{i}]")
    with code.loop("i", inputs):
        code.set("nan_or_zero", "nan_or_zero * u[i]")

    raw = _WRITERS[design.kind](code, design, arrays, u)
    with code.loop("i", design.outputs):
        code.set("y[i]", f"{raw}[i] * y_scale[i] + y_shift[i] + nan_or_zero")
    for i in np.flatnonzero(logs.mask(record.outputs)):
        code.set(f"y[{i}]", f"exp(y[{i}])")
    _link(code, find_loss(record.settings.get("train.loss", "mse")).link)
    return code


def _link(code: Code, link: str) -> None:
    if link == "sigmoid":
        with code.loop("i", code.outputs):
            code.set("y[i]", "(1.0 + tanh(y[i] / 2.0)) / 2.0")
    elif link == "softmax":
        code.let("largest", "y[0]")
        code.let("total", "0.0")
        with code.loop("i", code.outputs):
            code.set("largest", "max(largest, y[i])")
        with code.loop("i", code.outputs):
            code.set("y[i]", "exp(y[i] - largest)")
            code.set("total", "total + y[i]")
        with code.loop("i", code.outputs):
            code.set("y[i]", "y[i] / total")


def _comments(record: Record) -> Iterator[str]:
    design = design_of(record)
    yield f"Written by uat export: {design.label}, with {design.params:,} parameters."
    ends = logs.from_logs(np.array(record.extent), record.inputs).T.tolist()
    for index, (name, (low, high)) in enumerate(zip(value_names(record.inputs), ends, strict=True)):
        yield f"Input {index} is {name!a}. It was fitted from {low:.6g} to {high:.6g}."
    what = "the probability of " if find_loss(record.settings.get("train.loss", "mse")).classifies else ""
    for index, name in enumerate(value_names(record.outputs)):
        yield f"Output {index} is {what}{name!a}."


def source(language: type[Code], record: Record, arrays: Mapping[str, np.ndarray]) -> str:
    return _program(language, record, arrays).source(list(_comments(record)))


def operations(record: Record, arrays: Mapping[str, np.ndarray]) -> int | None:
    """For one prediction of the exported program, if there is one."""
    return _program(C, record, arrays).operations if has_program(design_of(record)) else None
