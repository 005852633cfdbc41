"""Finding out about a network by building it."""

import dataclasses

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from uat.errors import UatError
from uat.models.modules import build_module, load_module, state_of
from uat.models.network import PROBE_ROWS, ModuleInfo, Network, probe_rows
from uat.records.store import without_scaling
from uat.seeding import seeded
from uat.usercode import blamed_on_user, global_state


def _probe_rows(module: nn.Module, inputs: int) -> Tensor:
    return torch.tensor(probe_rows(inputs)).to(next(module.parameters()))


def probe(module: nn.Module, inputs: int) -> Tensor:
    """The module's outputs on a few fixed rows."""
    with torch.no_grad():
        return module(_probe_rows(module, inputs))


def check_probe(net: Network, arrays: dict[str, np.ndarray], trial: object) -> None:
    """Refuse saved arrays if the user's code no longer gives with them what it gave in training."""
    outputs = probe(load_module(net, without_scaling(arrays)).eval(), net.inputs).numpy()
    if not np.allclose(outputs, arrays["scaling.probe"], rtol=1e-3, atol=1e-3):
        raise UatError(
            f"{net.code} has changed since {trial} was trained, and now gives other values. Restore it, or train again."
        )


def _differ(first: Tensor, second: Tensor) -> bool:
    return not torch.allclose(first, second, rtol=1e-6, atol=0, equal_nan=True)


def _disturb(module: nn.Module) -> None:
    """As training would. A layer that starts at zero hides all that comes before it."""
    for parameter in trainable(module).values():
        parameter.data += 0.1 * torch.rand_like(parameter)


def _has_hidden_randomness(net: Network) -> bool:
    """Whether modules from two seeds differ even with the same parameters and buffers."""
    first, second = (build_module(net, seed=seed).eval() for seed in (0, 1))
    _disturb(first)
    for source, copy in zip(state_of(first).values(), state_of(second).values(), strict=True):
        copy.data = source.data
    return _differ(probe(first, net.inputs), probe(second, net.inputs))


def trainable(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}


def refuse_gradient_hooks(module: nn.Module) -> None:
    """Every engine trains copies of the parameters, which have none."""
    for name, tensor in trainable(module).items():
        if tensor._backward_hooks or tensor._post_accumulate_grad_hooks:
            raise UatError(
                f"The parameter {name} has a gradient hook, which uat would not run. To freeze it, set "
                "requires_grad=False; to mask it, multiply by the mask in forward."
            )


def memory_of(module: nn.Module) -> tuple[list[object], str]:
    """The numbers and tensors that it and its class hold, and a text that changes with any, or with a global.

    A counter among them could change its formula later on. Keeping them keeps their identities from being reused.
    """
    attributes = [value for part in module.modules() for each in (part, type(part)) for value in vars(each).values()]
    held: list[object] = [leaf for leaf in tree_leaves(attributes) if isinstance(leaf, int | float | Tensor)]
    homes = {getattr(value, "__module__", None) or "" for value in (*module.modules(), *filter(callable, attributes))}
    versions = [(id(each), each._version) if isinstance(each, Tensor) else each for each in held]
    return held, repr(versions) + global_state(sorted(homes))


def _remembers(module: nn.Module, x: Tensor) -> bool:
    _held, before = memory_of(module)
    module(x)
    return memory_of(module)[1] != before


def is_stochastic(module: nn.Module, x: Tensor) -> bool:
    """Whether it acts differently in training, as dropout and batch normalisation do. This changes its state."""
    with torch.no_grad(), seeded(0):
        _disturb(module)
        in_evaluation, in_training = module.eval()(x), module.train()(x)
        if _remembers(module.train(), x) and not _remembers(module.eval(), x):  # it counts its steps, say
            return True
        module.train()
    dropouts = (part for part in module.modules() if isinstance(part, nn.modules.dropout._DropoutNd))
    return any(part.training and part.p > 0 for part in dropouts) or _differ(in_evaluation, in_training)


def info_of(module: nn.Module, stochastic: bool = False, hidden_randomness: bool = False) -> ModuleInfo:
    shapes = {name: tuple(tensor.shape) for name, tensor in trainable(module).items()}
    return ModuleInfo(shapes, sum(tensor.numel() for tensor in module.parameters()), stochastic, hidden_randomness)


def with_module_info[N: Network](net: N) -> N:
    module = build_module(net)
    if not trainable(module):
        raise UatError(f"{net.label} has no parameters to train.")
    refuse_gradient_hooks(module)
    with blamed_on_user(net.code or net.label), seeded(0):
        versions = {name: tensor._version for name, tensor in trainable(module).items()}
        outputs = probe(module.eval(), net.inputs)
        for name, tensor in trainable(module).items():
            if tensor._version != versions.get(name, tensor._version):
                raise UatError(f"{net.code} writes to its parameter {name} in forward. Use a clamped copy instead.")
        received = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        if received != (expected := (PROBE_ROWS, net.outputs)):
            given = (PROBE_ROWS, net.inputs)
            raise UatError(f"{net.code} was given shape {given}. Expected shape {expected} back, received {received}.")
        stochastic = is_stochastic(module, _probe_rows(module, net.inputs))
        hidden_randomness = bool(net.code) and _has_hidden_randomness(net)
    return dataclasses.replace(net, module_info=info_of(module, stochastic, hidden_randomness))


def initial_state(net: Network, init: str, seed: int) -> dict[str, np.ndarray]:
    """A new module's parameters and buffers."""
    return {name: tensor.detach().numpy() for name, tensor in state_of(build_module(net, init, seed)).items()}
