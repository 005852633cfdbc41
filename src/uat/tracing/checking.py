"""Comparing a traced formula with the module that it came from, and with autograd."""

import torch
from torch import Tensor, nn

from uat.models.modules import state_of
from uat.models.traced import Argument, TracedActivation
from uat.tracing.operations import formula_of
from uat.tracing.rewrites import UntraceableError

_SIZES = (0.1, 1.0, 1.0, 3.0)
_FAR_SIZES = (10.0, 100.0)
_VALUES_A_SIZE = 256
_TOLERANCE = 1e-7
"""Relative, or absolute near 0. Rounding is magnified where terms cancel, and a wrong formula is off by far more."""


def check(traced: TracedActivation, module: nn.Module, width: int) -> None:
    """At the initial weights, and at others, since a weight that starts at 0 or 1 hides what it does.

    The module is in float64, and its weights are changed.
    """
    generator = torch.Generator().manual_seed(0)

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, dtype=torch.float64, generator=generator)

    rows = max(_VALUES_A_SIZE // width, 1)
    near, far = (torch.cat([size * normal(rows, width) for size in sizes]) for sizes in (_SIZES, _FAR_SIZES))
    zero = torch.zeros(1, width, dtype=torch.float64)
    for _ in range(2):
        for z in (near, near.abs(), far, zero, zero * torch.nan):  # where one value is undefined, so are all gradients
            _compare(traced, module, z, upstream=normal(*z.shape) * (3 * normal(*z.shape)).exp())
        for parameter in module.parameters():
            parameter.data += 0.1 * normal(*parameter.shape).abs()


def _compare(traced: TracedActivation, module: nn.Module, z: Tensor, upstream: Tensor) -> None:
    """`upstream` has all sizes, which shows a backward pass that is not linear in it."""
    leaf, tensors = z.clone().requires_grad_(), state_of(module)
    parameters = {name: tensor for name, tensor in tensors.items() if tensor.requires_grad}
    with torch.enable_grad():
        value = module(leaf.clone())
        total = (value * upstream).sum() + 0 * leaf.nan_to_num().sum()
        slope, *gradients = torch.autograd.grad(total, [leaf, *parameters.values()], materialize_grads=True)

    tensors |= {name: torch.tensor(array) for name, array in traced.unregistered.items()}

    def per_unit(argument: Argument) -> Tensor:
        return tensors[argument.tensor].detach().double().flatten()[argument.places].expand_as(z)

    own_value, own_slope, *by_trained = formula_of(traced.source)(z, *map(per_unit, traced.trained + traced.fixed))
    own_gradients = {name: torch.zeros(tensor.numel(), dtype=z.dtype) for name, tensor in parameters.items()}
    for (name, places), derivatives in zip(traced.trained, by_trained, strict=True):
        own_gradients[name].index_add_(0, torch.tensor(places), (derivatives * upstream).sum(0))

    if not _agree(own_value, value.detach()) or (own_value.isfinite() & ~value.isfinite()).any():
        raise UntraceableError("its values differ from the traced formula's, as a cast to float32 would make them")
    is_defined = value.isfinite() & z.isfinite()
    pairs = [(own_slope[is_defined], (slope / upstream)[is_defined])]
    if is_defined.all():
        scale = upstream.abs().max()
        pairs += [
            (own / scale, each.flatten() / scale) for own, each in zip(own_gradients.values(), gradients, strict=True)
        ]
    if not all(_agree(*pair) for pair in pairs):
        raise UntraceableError("its backward pass is not the derivative of the traced formula")


def _agree(own: Tensor, expected: Tensor) -> bool:
    """Wherever the expected values are finite."""
    is_close = torch.isclose(own.double(), expected.double(), rtol=_TOLERANCE, atol=_TOLERANCE)
    return bool((is_close | ~expected.isfinite()).all())
