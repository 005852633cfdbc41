"""A loss that the caller gives as an object."""

import copy
import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn

from uat.data.sample import Scaling
from uat.errors import UatError
from uat.losses import Loss, in_its_precision
from uat.models.module_info import trainable
from uat.models.modules import convert
from uat.usercode import blamed_on_user

type LossFunction = Callable[[Tensor, Tensor], Tensor]

_BUILT_IN: dict[object, str] = {
    nn.MSELoss: "mse",
    nn.L1Loss: "l1",
    nn.BCEWithLogitsLoss: "logistic",
    nn.CrossEntropyLoss: "cross_entropy",
    nn.functional.mse_loss: "mse",
    nn.functional.l1_loss: "l1",
    nn.functional.binary_cross_entropy_with_logits: "logistic",
    nn.functional.cross_entropy: "cross_entropy",
}


def built_in_name(loss: object, size_counts: bool) -> str | None:
    """Of one of torch's losses with its default options, which the kernels and solvers have.

    A sum has the mean's minimum, and so is the same unless its `size_counts`, as it does at a given rate.
    """
    if not isinstance(loss, nn.Module):
        return next((name for known, name in _BUILT_IN.items() if known is loss), None)
    if list(loss.buffers()):
        return None
    if size_counts and getattr(loss, "reduction", "") == "sum":
        return None
    if getattr(loss, "label_smoothing", 0.0) or getattr(loss, "ignore_index", -1) >= 0:
        return None
    return _BUILT_IN.get(type(loss))


def as_loss(
    function: LossFunction, output_shape: tuple[int, ...], y: Tensor, y_has_classes: bool, scaling: Scaling
) -> Loss:
    """It gets the module's outputs and `y` as the caller has them, and not standardised."""
    if isinstance(function, nn.Module) and trainable(function):
        raise UatError("The loss has parameters, which would not be trained. Put them in the module, or freeze them.")
    if not y_has_classes and y.shape[1:] != output_shape and not type(function).__module__.startswith("torch.nn"):
        raise UatError(
            f"The loss would get outputs of shape {(len(y), *output_shape)} and y of shape {tuple(y.shape)}, which "
            "torch may broadcast. Give y the outputs' shape."
        )

    @functools.cache
    def suited_to(dtype: torch.dtype, device: torch.device) -> LossFunction:
        return convert(copy.deepcopy(function), dtype, device) if isinstance(function, nn.Module) else function

    def terms(raw: Tensor, targets: Tensor) -> Tensor:
        shift, scale = (raw.new_tensor(values[scaling.inputs :]) for values in (scaling.shift, scaling.scale))
        raw, targets = raw * scale + shift, targets * scale + shift
        targets = targets.argmax(dim=1) if y_has_classes else targets.reshape(-1, *output_shape)
        return suited_to(raw.dtype, raw.device)(raw.reshape(-1, *output_shape), targets)

    def checked(raw: Tensor, targets: Tensor) -> Tensor:
        some_rows = f", given {len(raw):,} of the {len(y):,} rows as in a batch or a fold," if len(raw) < len(y) else ""
        with blamed_on_user(f"The loss{some_rows}"):
            value = in_its_precision(terms)(raw, targets)
        if not isinstance(value, Tensor):
            raise UatError(f"The loss must return a tensor, not a {type(value).__name__}.")
        return value

    return Loss(checked, code=getattr(function, "__name__", type(function).__name__))
