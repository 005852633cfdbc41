"""`optim=torch` and `optim=muon`: instances of `torch.optim.Optimizer`, and their state."""

import functools
import inspect
import io
import warnings
from collections.abc import Callable
from typing import Any

import msgspec
import torch
from torch import Tensor
from torch.optim import Optimizer

from uat import usercode
from uat.errors import UatError
from uat.settings import OptimSettings


def named_class(parameters: dict[str, Tensor], optim: OptimSettings) -> list[Optimizer]:
    """`optim.cls(parameters, lr=optim.lr, **optim.args)`"""
    assert optim.cls
    return instance_of(usercode.load(optim.cls), parameters, optim)


def instance_of(cls: Any, parameters: dict[str, Tensor], optim: OptimSettings) -> list[Optimizer]:
    arguments = msgspec.json.decode(optim.args or "{}")
    if not (isinstance(cls, type) and issubclass(cls, Optimizer)):
        raise UatError(f"optim.cls={optim.cls} is not a subclass of torch.optim.Optimizer.")
    if "lr" in arguments:
        raise UatError("Give the learning rate as optim.lr, not in optim.args, so that optim.schedule applies to it.")
    if optim.weight_decay:
        if "weight_decay" in arguments:
            raise UatError("The weight decay is given twice: as optim.weight_decay and in optim.args.")
        arguments["weight_decay"] = optim.weight_decay
    arguments = {name: tuple(value) if isinstance(value, list) else value for name, value in arguments.items()}
    with usercode.blamed_on_user(str(optim.cls)):
        return [cls(list(parameters.values()), **{"lr": optim.lr, **arguments})]


def muon(parameters: dict[str, Tensor], optim: OptimSettings) -> list[Optimizer]:
    """Muon for the matrices between the first and the last, and AdamW for all else.

    Muon's steps are scaled to the size of AdamW's, so that one rate and one weight decay serve both.
    """
    hidden = [name for name, tensor in parameters.items() if tensor.ndim == 2][1:-1]
    others = [tensor for name, tensor in parameters.items() if name not in hidden]
    lr, decay, betas = float(optim.lr), float(optim.weight_decay), (optim.beta1, optim.beta2)
    optimizers: list[Optimizer] = [torch.optim.AdamW(others, lr, betas, optim.eps, decay)]
    if hidden:
        matrices = [parameters[name] for name in hidden]
        optimizers.append(torch.optim.Muon(matrices, lr, decay, optim.momentum, adjust_lr_fn="match_rms_adamw"))
    return optimizers


@functools.cache
def _needs_closure(step: Callable[..., Any]) -> bool:
    closure = inspect.signature(step).parameters.get("closure")
    return closure is not None and closure.default is closure.empty


def step_with(optimizer: Optimizer, closure: Callable[[], Any]) -> None:
    """`closure` computes the loss and the gradients. Only an optimiser that demands it, as L-BFGS does, is given it."""
    try:
        if _needs_closure(optimizer.__class__.step):
            optimizer.step(closure)
        else:
            closure()
            optimizer.step()
    except RuntimeError as error:
        if "without overflow" not in str(error):
            raise
        optimizer.param_groups[0]["params"][0].data.fill_(torch.nan)  # a rate too large for float32: it has diverged


def save_state(optimizers: list[Optimizer]) -> bytes:
    content = io.BytesIO()
    torch.save([optimizer.state_dict() for optimizer in optimizers], content)
    return content.getvalue()


def load_state(optimizers: list[Optimizer], content: bytes) -> None:
    saved = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    for optimizer, state_dict in zip(optimizers, saved, strict=True):
        # This casts every tensor to its parameter's dtype, and warns of it. NAdam and others keep some in float32.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            optimizer.load_state_dict(state_dict)
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        for index, state in state_dict["state"].items():
            loaded = optimizer.state[parameters[index]] if isinstance(index, int) else {}
            for name, value in loaded.items():
                if isinstance(value, Tensor):
                    loaded[name] = state[name].to(value.device)
