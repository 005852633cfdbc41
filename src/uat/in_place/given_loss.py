"""A loss that the caller gives as an object."""

import copy
import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn

from uat.data.sample import Scaling
from uat.losses import Loss
from uat.models.modules import convert

type LossFunction = Callable[[Tensor, Tensor], Tensor]

_BUILT_IN: dict[type, str] = {
    nn.MSELoss: "mse",
    nn.L1Loss: "l1",
    nn.BCEWithLogitsLoss: "logistic",
    nn.CrossEntropyLoss: "cross_entropy",
}


def built_in_name(loss: object) -> str | None:
    """Of one of torch's modules with its default options, apart from its reduction. The kernels and solvers have it."""
    if not isinstance(loss, nn.Module) or list(loss.buffers()):
        return None
    if getattr(loss, "label_smoothing", 0.0) or getattr(loss, "ignore_index", -1) >= 0:
        return None
    return _BUILT_IN.get(type(loss))


def as_loss(
    function: LossFunction, output_shape: tuple[int, ...], y: Tensor, y_has_classes: bool, scaling: Scaling
) -> Loss:
    """It gets the module's outputs and `y` as the caller has them: in their own shapes, and not standardised."""

    @functools.cache
    def suited_to(dtype: torch.dtype, device: torch.device) -> LossFunction:
        return convert(copy.deepcopy(function), dtype, device) if isinstance(function, nn.Module) else function

    def terms(raw: Tensor, targets: Tensor) -> Tensor:
        shift, scale = (raw.new_tensor(values[scaling.inputs :]) for values in (scaling.shift, scaling.scale))
        raw, targets = raw * scale + shift, targets * scale + shift
        targets = targets.argmax(dim=1) if y_has_classes else targets.reshape(-1, *y.shape[1:])
        return suited_to(raw.dtype, raw.device)(raw.reshape(-1, *output_shape), targets)

    return Loss(terms, code=getattr(function, "__name__", type(function).__name__))
