"""The task of `uat.fit`: a module, and rows of inputs and outputs."""

import contextlib
import copy
import dataclasses
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from uat.data.dataset import Dataset, chunks, thinned
from uat.data.given import as_array, check_rows, column_names, paired_rows, with_columns
from uat.data.sample import Sample, Scaling
from uat.errors import UatError
from uat.in_place.given_loss import LossFunction, as_loss
from uat.in_place.recognition import as_mlp
from uat.in_place.task import GivenRows, State, Task, reached_by, trainable_parameters
from uat.losses import LOSSES, Loss
from uat.models.architecture import Architecture
from uat.models.layers import Layers, in_data_units, paired, standardised
from uat.models.module_info import info_of, is_stochastic, trainable
from uat.models.modules import convert, state_of
from uat.models.network import Given
from uat.usercode import blamed_on_user

_PROBE_ROWS = 64
_TRAINS_ON = "cuda"
"""A module on any other kind of device is trained on the CPU."""
_PREFIX = "module."


class _OnFlatRows(nn.Module):
    """A copy of the caller's module, from (rows, inputs) to (rows, outputs). In training it has the caller's modes."""

    def __init__(self, module: nn.Module, x: Tensor) -> None:
        super().__init__()
        self.module, self._modes = _copy_of(module), [part.training for part in module.modules()]
        self._row_shape = x.shape[1:]
        self._index_dtype = x.dtype if not x.is_floating_point() and _takes_indices(module) else None
        self.shift: Any = 0.0
        self.scale: Any = 1.0

    def train(self, mode: bool = True) -> _OnFlatRows:
        for part, is_training in zip(self.module.modules(), self._modes, strict=True):
            part.training = mode and is_training
        return self

    def unflattened(self, x: Tensor) -> Tensor:
        return self.module(x.reshape(len(x), *self._row_shape).to(self._index_dtype or x.dtype))

    def forward(self, x: Tensor) -> Tensor:
        return (self.unflattened(x).reshape(len(x), -1) - self.shift) / self.scale


def _copy_of(module: nn.Module) -> nn.Module:
    """Torch refuses to copy a tensor that has a graph, such as the weight under `weight_norm`."""
    attributes = (value for part in module.modules() for value in (*vars(part).values(), *part.buffers(recurse=False)))
    detached = {id(each): each.detach().clone() for each in attributes if isinstance(each, Tensor) and not each.is_leaf}
    return copy.deepcopy(module, detached)


def _takes_indices(module: nn.Module) -> bool:
    return any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules())


def _tensor(name: str, values: Any) -> Tensor:
    if isinstance(values, tuple) and any(isinstance(each, Tensor) for each in values):
        raise UatError(f"{name} must be one tensor. For a module of several inputs, use uat.minimize.")
    array = as_array(name, values)
    if array.dtype.kind == "U":
        raise UatError(f"{name} must be a tensor or an array of numbers, but it holds text.")
    if len(places := np.argwhere(~np.isfinite(array))):
        value, row = array[tuple(places[0])], places[0, 0]
        raise UatError(f"{name} is {value} in row {row}. Leave out the rows that are masked, missing or infinite.")
    return torch.from_numpy(array.copy())


def _pair(x: Any, y: Any, which: str = "") -> tuple[Tensor, Tensor]:
    x, y = _tensor(f"{which}x", x), _tensor(f"{which}y", paired_rows(x, y, which))
    check_rows(x, y, which)
    return x, y


def _targets(y: Tensor, output_shape: tuple[int, ...], under_softmax: bool) -> Tensor:
    """(rows, outputs). Nothing is broadcast, but axes of length 1 do not count."""

    def squeezed(shape: tuple[int, ...]) -> list[int]:
        return [size for size in shape if size != 1]

    outputs = math.prod(output_shape)
    if under_softmax and len(squeezed(output_shape)) != 1:
        raise UatError(
            f"Cross-entropy needs logits of shape (rows, classes), with 2 classes or more, but the module gives "
            f"{(len(y), *output_shape)}. For one logit use loss='logistic'. For more axes, make each position a row."
        )
    if under_softmax and y.ndim == 1:
        if not np.isin(y.numpy(), np.arange(outputs)).all():
            raise UatError(f"The module has {outputs} outputs, so y must hold classes from 0 to {outputs - 1}.")
        return nn.functional.one_hot(y.long(), outputs)
    if squeezed(y.shape[1:]) != squeezed(output_shape):
        raise UatError(f"The module gives shape {(len(y), *output_shape)} for x, but y has shape {tuple(y.shape)}.")
    return y.reshape(len(y), -1)


def _all_rows(x: Any, y: Any, validation: Any) -> tuple[Tensor, Tensor, int]:
    """The training rows and then any validation rows, and how many the first are."""
    given_x, given_y = x, y
    x, y = _pair(x, y)
    if validation is None:
        return x, y, len(x)
    if not (isinstance(validation, tuple | list) and len(validation) == 2):
        raise UatError("validation must be a pair (x, y).")
    which = "The validation's "
    val_x = with_columns(validation[0], column_names(given_x), f"{which}x")
    val_y = with_columns(validation[1], column_names(given_y), f"{which}y")
    val_x, val_y = _pair(val_x, val_y, which)
    for name, own, other in (("x", x, val_x), ("y", y, val_y)):
        if own.shape[1:] != other.shape[1:]:
            raise UatError(f"{name} has shape {tuple(own.shape)}, but the validation's has {tuple(other.shape)}.")
    return torch.cat([x, val_x]), torch.cat([y, val_y]), len(x)


def _output_shape(own: _OnFlatRows, probe: Tensor, x: Tensor) -> tuple[int, ...]:
    with blamed_on_user(f"The module, given x of shape {tuple(x.shape)},"):
        outputs = own.unflattened(probe)
    if not (isinstance(outputs, Tensor) and outputs.ndim and len(outputs) == len(probe)):
        found = f"shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
        raise UatError(f"The module must give a tensor with a row for each row of x. For {len(probe)} it gave {found}.")
    return tuple(outputs.shape[1:])


def _check_copy(module: nn.Module, own: _OnFlatRows, probe: Tensor) -> None:
    """The copy is trained, so it must use its own parameters."""
    with torch.enable_grad(), contextlib.suppress(RuntimeError):  # that it has no gradient
        outputs = copy.deepcopy(own)(probe)  # a module may keep parts of its graph
        for name in reached_by(outputs, trainable(module)):
            raise UatError(
                f"The module reaches its parameter {name} through a lambda, a hook or a global variable, which a "
                "copy of it cannot follow. Use the parameter in a method or a submodule, or call uat.minimize."
            )


def _runs_in(dtype: torch.dtype, own: _OnFlatRows, probe: Tensor) -> _OnFlatRows | None:
    """A copy on the CPU in that dtype, unless the module makes tensors of another itself."""
    converted = copy.deepcopy(own)
    convert(converted, dtype)
    try:
        return converted if converted(probe.to("cpu", dtype)).dtype == dtype else None
    except RuntimeError:
        return None


def _rescaled(
    mlp: Architecture, arrays: Mapping[str, np.ndarray], rescale: Callable[[Layers, Scaling], Layers], scaling: Scaling
) -> dict[str, np.ndarray]:
    layers = rescale(paired([arrays[name] for name in mlp.linear_shapes]), scaling)
    return {**arrays, **dict(zip(mlp.linear_shapes, itertools.chain(*layers), strict=True))}


def _scaling(dataset: Dataset, loss: Loss | LossFunction, standardises: bool) -> Scaling:
    inputs, outputs = dataset.x.shape[1], dataset.y.shape[1]
    if not standardises:
        return Scaling(np.zeros(inputs + outputs), np.ones(inputs + outputs), inputs)
    if isinstance(loss, Loss):
        return Scaling.fit(dataset, loss)
    may_be_probabilities = dataset.y.min() == 0 and dataset.y.max() <= 1  # rounding must not take these past their ends
    return Scaling.fit(dataset, LOSSES["logistic" if may_be_probabilities else "mse"])


@torch.no_grad()
def fitting_task(
    module: nn.Module,
    x: Any,
    y: Any,
    validation: Any,
    loss: Loss | LossFunction,
    is_for_a_solver: bool,
    standardises: bool,
) -> Task:
    """A solver works on the CPU, and in float64 if the module can."""
    like = next(iter(trainable_parameters(module).values()))
    x, y, train_rows = _all_rows(x, y, validation)
    own = _OnFlatRows(module, x).eval()
    flat_x = x.reshape(len(x), -1).double().numpy()
    probe = torch.tensor(thinned(flat_x[:train_rows], _PROBE_ROWS))
    output_shape = _output_shape(own, probe.to(like), x)
    are_class_numbers = y.ndim == 1 and not y.is_floating_point() and math.prod(output_shape) > 1
    has_classes = loss.link == "softmax" if isinstance(loss, Loss) else are_class_numbers
    flat_y = _targets(y, output_shape, has_classes).double().numpy()
    _check_copy(module, own, probe.to(like))
    train, val = np.split(np.arange(len(x)), [train_rows])
    # Without validation rows, a search for the learning rate goes by the training rows.
    dataset = Dataset(flat_x, flat_y, train, val if len(val) or is_for_a_solver else train, val[:0])
    scaling = _scaling(dataset, loss, standardises)
    if not isinstance(loss, Loss):
        loss = as_loss(loss, output_shape, y, has_classes, scaling)
    sample = Sample(GivenRows(dataset), dataset, scaling, loss)
    own_state = state_of(own.module)

    def measure(state: State) -> dict[str, float]:
        scores = _scores(own, state, like, sample, train, "train")
        return scores | (_scores(own, state, like, sample, val, "val") if len(val) else {})

    def as_own(arrays: Mapping[str, np.ndarray]) -> State:
        return {name: torch.tensor(array).to(own_state[name]) for name, array in arrays.items()}

    in_float64 = _runs_in(torch.float64, own, probe)
    wants_float64 = is_for_a_solver or like.dtype == torch.float64
    dtype = "float64" if wants_float64 and in_float64 else "float32"
    device = "cpu" if is_for_a_solver or like.device.type != _TRAINS_ON else str(like.device)
    stochastic = is_stochastic(copy.deepcopy(own), probe.to(like))

    may_trace = device == "cpu" and bool(loss.formula)
    if in_float64 and not stochastic and (recognised := as_mlp(in_float64, torch.from_numpy(flat_x), may_trace)):
        mlp, names = recognised.net, recognised.names

        def in_own_units(arrays: Mapping[str, np.ndarray]) -> State:
            arrays = _rescaled(mlp, arrays, in_data_units, sample.scaling)
            return as_own({names[name].removeprefix(_PREFIX): arrays[name] for name in mlp.shapes})

        state = state_of(in_float64)
        as_given = {name: state[own_name].numpy() for name, own_name in names.items()}
        start = _rescaled(mlp, as_given, standardised, sample.scaling)
        return Task(mlp, start, sample, dtype, in_own_units, measure, device)

    # Any other module gets its inputs as they are, and its outputs are standardised after it.
    inputs = flat_x.shape[1]
    shift, scale = sample.scaling.shift.copy(), sample.scaling.scale.copy()
    shift[:inputs], scale[:inputs] = 0.0, 1.0
    trained = copy.deepcopy(own)
    trained.shift, trained.scale = torch.tensor(shift[inputs:]), torch.tensor(scale[inputs:])
    convert(trained, getattr(torch, dtype))
    module_info = info_of(trained, stochastic)
    own_names = tuple(name.removeprefix(_PREFIX) for name in module_info.shapes)
    net = Given(inputs, flat_y.shape[1], (), lambda: copy.deepcopy(trained), names=own_names, module_info=module_info)
    changing = module_info.shapes.keys() | (dict(trained.named_buffers()).keys() if stochastic else ())

    def without_prefix(arrays: Mapping[str, np.ndarray]) -> State:
        return as_own({name.removeprefix(_PREFIX): arrays[name] for name in changing})

    start = {name: tensor.numpy() for name, tensor in state_of(trained).items()}
    unscaled = dataclasses.replace(sample, scaling=Scaling(shift, scale, inputs))
    return Task(net, start, unscaled, dtype, without_prefix, measure, device)


@torch.no_grad()
def _scores(
    own: _OnFlatRows, state: State, like: Tensor, sample: Sample, rows: np.ndarray, split: str
) -> dict[str, float]:
    """The RMSE of the predictions in y's units, and the loss on standardised outputs."""
    named = {_PREFIX + name: tensor for name, tensor in state.items()}
    dataset, squares, terms = sample.dataset, 0.0, 0.0
    for some in chunks(rows):
        outputs = torch.func.functional_call(own, named, torch.from_numpy(dataset.x[some]).to(like))
        raw = outputs.cpu().double().numpy()
        squares += np.square(sample.loss.predictions(raw) - dataset.y[some]).sum()
        standardised_pair = map(torch.from_numpy, (sample.scaling.scale_y(raw), sample.y(some)))
        terms += float(sample.loss.terms(*standardised_pair).mean()) * len(some)
    outputs_a_term = dataset.y.shape[1] / sample.loss.terms_per_row(dataset.y.shape[1])
    return {
        f"{split}_rmse": math.sqrt(squares / len(rows) / dataset.y.shape[1]),
        f"{split}_loss": terms * outputs_a_term / len(rows),
    }
