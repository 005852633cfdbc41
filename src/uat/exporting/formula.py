"""A model as a Python function that needs nothing but `math`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import floor, log10
from typing import Any

import numpy as np

from uat.data import logs
from uat.data.dataset import value_names
from uat.data.extremes import corners_faces_and_inside
from uat.errors import UatError
from uat.models.architecture import Architecture
from uat.models.classical.polynomial import Polynomial, in_powers
from uat.models.families import design_of
from uat.models.fitted import FittedModel
from uat.models.layers import Layers, composed, in_data_units, paired

MAX_PARAMS = 200_000
ALL_DIGITS = 17
_FEWEST_DIGITS = 5
_SHARE_OF_THE_ERROR = 0.1
_POINTS = 200
_FAR = 2.0
"""Times half of its range."""
_PLAIN_DEGREE = 4
_TERMS_A_LINE = 200  # Python's compiler recurses along a sum
_MATH = ("erf", "exp", "log", "log1p", "sin", "sqrt", "tanh")
_LINKS = {
    "sigmoid": "def sigmoid(z):\n    return (1 + tanh(z / 2)) / 2",
    "softmax": (
        "def softmax(*logits):\n"
        "    shares = [exp(logit - max(logits)) for logit in logits]\n"
        "    return tuple(share / sum(shares) for share in shares)"
    ),
}


def network_layers(model: FittedModel, origin: np.ndarray | float = 0.0) -> Layers:
    """The weights of a network's linear layers, with the data's scaling folded in, for inputs less `origin`."""
    linear = [
        tensor for name, tensor in model.core.named_parameters() if ".linear." in name or name.startswith("output.")
    ]
    shift = model.scaling.shift.copy()
    shift[: model.inputs] -= origin
    return in_data_units(paired([tensor.detach().numpy() for tensor in linear]), replace(model.scaling, shift=shift))


def _origin(model: FittedModel) -> np.ndarray:
    """Zero, or for an input that lies far from it, such as a year, a round number near its middle."""
    low, high = np.array(model.record.extent)
    middle, reach = (low + high) / 2, np.where(high > low, (high - low) / 2, np.inf)
    is_far = np.abs(middle) > _FAR * reach
    return np.array(
        [
            round(each, -floor(log10(size))) if far else 0.0
            for each, size, far in zip(middle, reach, is_far, strict=True)
        ]
    )


class _Lines:
    def __init__(self, digits: int) -> None:
        self.lines: list[str] = []
        self._digits = digits

    def sum(self, name: str, factors: Iterable[float], terms: Iterable[str]) -> str:
        """The text of a sum, in which an empty term is the constant. A long one is gathered under `name`."""
        parts = [
            f"{'-' if factor < 0 else '+'} {abs(factor):.{self._digits}g}{f'*{term}' if term else ''}"
            for factor, term in zip(factors, terms, strict=True)
            if factor
        ]
        while len(parts) > _TERMS_A_LINE:
            self.lines.append(f"{name} = {' '.join(parts[:_TERMS_A_LINE])}")
            parts[:_TERMS_A_LINE] = [f"+ {name}"]
        text = " ".join(parts) or "+ 0.0"
        return text[2:] if text[0] == "+" else f"-{text[2:]}"


def _network(model: FittedModel, net: Architecture, names: Sequence[str], out: _Lines) -> Iterator[str]:
    layers = network_layers(model, _origin(model))
    while net.name == "identity" and len(layers) > 1:
        layers = composed(layers[0], layers[1:])
    for depth, (weight, bias) in enumerate(layers, 1):
        rows = [out.sum(f"s{depth}_{row}", [*weight[row], bias[row]], [*names, ""]) for row in range(len(bias))]
        if depth == len(layers):
            yield from rows
            return
        names = [f"h{depth}_{unit + 1}" for unit in range(net.widths[depth - 1])]
        for unit, name in enumerate(names):
            partner = f" * ({rows[len(names) + unit]})" if net.unit.gated else ""
            out.lines.append(f"{name} = {net.unit.function}({rows[unit]}){partner}")


def _polynomial(model: FittedModel, design: Polynomial, names: Sequence[str], out: _Lines) -> Iterator[str]:
    """In plain powers at a low degree; otherwise, as those would cancel, in the Chebyshev basis."""
    scaling, inputs = model.scaling, design.inputs
    factors = model.core.get_parameter("weights").detach().numpy() * scaling.scale[inputs:]
    factors[0] += scaling.shift[inputs:]
    ends = model.core.get_buffer("box").numpy() * scaling.scale[:inputs] + (scaling.shift[:inputs] - _origin(model))
    if design.degree <= _PLAIN_DEGREE:
        powers = [[name if power == 1 else f"{name}**{power}" for power in range(design.degree + 1)] for name in names]
        factors = in_powers(design, ends, factors).astype(np.float64)
    else:
        powers = [[f"t{axis}_{power}" for power in range(design.degree + 1)] for axis in range(inputs)]
        for t, name, (low, high) in zip(powers, names, ends.T.tolist(), strict=True):
            out.lines += [f"{t[0]}, {t[1]} = 1.0, ({name} - {(low + high) / 2!r}) / {(high - low) / 2!r}"]
            out.lines += [f"{t[n]} = 2*{t[1]}*{t[n - 1]} - {t[n - 2]}" for n in range(2, design.degree + 1)]
    terms = ["*".join(powers[axis][power] for axis, power in enumerate(row) if power) for row in design.exponents]
    yield from (out.sum(f"s{output}", column, terms) for output, column in enumerate(factors.T))


def formula(model: FittedModel, digits: int = ALL_DIGITS) -> str:
    """The source of `predict(x0, x1, ...)` or `predict(image)`. Columns' names appear only in comments, quoted."""
    design, columns, out = design_of(model.record), value_names(model.record.inputs), _Lines(digits)
    names = ["x"] if len(columns) == 1 else [f"x{index}" for index in range(len(columns))]
    if design.params > MAX_PARAMS:
        raise UatError(f"A formula has at most {MAX_PARAMS:,} parameters; this model has {design.params:,}.")
    is_image = len(model.record.input_shape) > 1
    for name, index in zip(names, np.ndindex(model.record.input_shape), strict=True) if is_image else ():
        out.lines.append(f"{name} = float(image{''.join(f'[{place}]' for place in index)})")
    for name, is_log in zip(names, logs.mask(model.record.inputs), strict=True):
        if is_log:
            out.lines.append(f"{name} = log({name})")
    for name, origin in zip(names, _origin(model).tolist(), strict=True):
        if origin:
            out.lines.append(f"{name} = {name} {'-' if origin > 0 else '+'} {abs(origin)!r}")
    helpers = {}
    if isinstance(design, Polynomial):
        results = list(_polynomial(model, design, names, out))
    else:
        assert isinstance(design, Architecture)
        results = list(_network(model, design, names, out))
        function = design.unit.function
        if design.name != "identity" and function not in _MATH:
            helpers[function] = f"def {function}(z):\n    return {design.unit.python}"
    on_log_scale = zip(results, logs.mask(model.record.outputs), strict=True)
    results = [f"exp({result})" if is_log else result for result, is_log in on_log_scale]
    link = model.loss.link
    if link == "sigmoid":
        results = [f"sigmoid({result})" for result in results]
    elif link == "softmax":
        out.lines.append(f"# The probabilities of {model.record.outputs[0].levels!a}")
        results = [f"softmax({', '.join(results)})"]
    if link in _LINKS:
        helpers[link] = _LINKS[link]
    legend = [f"# {name} is {column!a}" for name, column in zip(names, columns, strict=True) if name != column]
    body = "".join(f"    {line}\n" for line in [*legend, *out.lines, f"return {', '.join(results)}"])
    source = "\n\n".join([*helpers.values(), f"def predict({'image' if is_image else ', '.join(names)}):\n{body}"])
    needed = [name for name in _MATH if f"{name}(" in source]
    return f"from math import {', '.join(needed)}\n\n{source}" if needed else source


def rounded_formula(model: FittedModel) -> tuple[str, int]:
    """With the fewest digits that change it by little beside the model's own error, and how many those are."""
    low, high = np.array(model.record.extent)
    x = logs.from_logs(low + corners_faces_and_inside(model.inputs, _POINTS) * (high - low), model.record.inputs)
    shape = model.record.input_shape
    arguments = x.reshape(len(x), 1, *shape).tolist() if len(shape) > 1 else x.tolist()

    def values(source: str) -> np.ndarray:
        names: dict[str, Any] = {}
        exec(source, names)  # it holds the user's text only in comments
        return np.array([names["predict"](*row) for row in arguments]).reshape(len(x), -1)

    errors = [model.record.results.get(f"train_rmse_{each.name}") for each in model.record.outputs]
    own_error = np.array([error or model.record.results["train_rmse"] for error in errors], float)
    exact = values(formula(model))
    allowed = np.maximum(_SHARE_OF_THE_ERROR * own_error, 1e-14 * np.abs(exact).max(axis=0))
    for digits in range(_FEWEST_DIGITS, ALL_DIGITS):
        if np.all(np.abs(values(source := formula(model, digits)) - exact) <= allowed):
            return source, digits
    return formula(model), ALL_DIGITS
