"""A model as a Python function that needs nothing but `math`."""

from collections.abc import Iterable, Iterator, Sequence

from uat.analysis import collapse
from uat.data import logs
from uat.data.dataset import value_names
from uat.errors import UatError
from uat.models.architecture import Architecture
from uat.models.classical.polynomial import Polynomial
from uat.models.families import design_of
from uat.models.fitted import FittedModel
from uat.models.layers import Layers, in_data_units, paired

MAX_PARAMS = 200_000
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


def network_layers(model: FittedModel) -> Layers:
    """The weights of a network's linear layers, with the data's scaling folded in."""
    linear = [
        tensor for name, tensor in model.core.named_parameters() if ".linear." in name or name.startswith("output.")
    ]
    return in_data_units(paired([tensor.detach().numpy() for tensor in linear]), model.scaling)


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
    layers = [collapse(model.without_logs())] if net.name == "identity" else network_layers(model)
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
    scaling = model.scaling
    powers = [[name if power == 1 else f"{name}**{power}" for power in range(design.degree + 1)] for name in names]
    if design.degree <= _PLAIN_DEGREE and model.powers_are_accurate:
        factors = model.coefficients.reshape(design.terms, -1)
    else:
        factors = model.core.get_parameter("weights").detach().numpy() * scaling.scale[design.inputs :]
        factors[0] += scaling.shift[design.inputs :]
        ends = model.core.get_buffer("box").numpy() * scaling.scale[: design.inputs] + scaling.shift[: design.inputs]
        powers = [[f"t{axis}_{power}" for power in range(design.degree + 1)] for axis in range(design.inputs)]
        for t, name, (low, high) in zip(powers, names, ends.T.tolist(), strict=True):
            out.lines += [f"{t[0]}, {t[1]} = 1.0, ({name} - {(low + high) / 2!r}) / {(high - low) / 2!r}"]
            out.lines += [f"{t[n]} = 2*{t[1]}*{t[n - 1]} - {t[n - 2]}" for n in range(2, design.degree + 1)]
    terms = ["*".join(powers[axis][power] for axis, power in enumerate(row) if power) for row in design.exponents]
    yield from (out.sum(f"s{output}", column, terms) for output, column in enumerate(factors.T))


def formula(model: FittedModel, digits: int = 17) -> str:
    """The source of `predict(x0, x1, ...)`. Columns' names appear only in comments, quoted."""
    design, columns, out = design_of(model.record), value_names(model.record.inputs), _Lines(digits)
    names = ["x"] if len(columns) == 1 else [f"x{index}" for index in range(len(columns))]
    is_network = isinstance(design, Architecture) and design.plain and design.unit.python
    if not (is_network or isinstance(design, Polynomial)):
        raise UatError(f"{design.label} has no short formula. Export it with --format torch or onnx.")
    if design.params > MAX_PARAMS:
        raise UatError(f"A formula has at most {MAX_PARAMS:,} parameters; this model has {design.params:,}.")
    for name, is_log in zip(names, logs.mask(model.record.inputs), strict=True):
        if is_log:
            out.lines.append(f"{name} = log({name})")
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
    source = "\n\n".join([*helpers.values(), f"def predict({', '.join(names)}):\n{body}"])
    needed = [name for name in _MATH if f"{name}(" in source]
    return f"from math import {', '.join(needed)}\n\n{source}" if needed else source
