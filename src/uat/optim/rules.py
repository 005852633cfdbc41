"""Elementwise optimisers. To add one, give it a row in `RULES` and a file in `conf/optim/`; every engine runs it.

A rule is two functions. `update` is a formula that maps a weight, its gradient, the optimiser's state for it, and the
step's coefficients to the new weight and state. `coefficients` works those out in NumPy, for many steps at once.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uat import ops
from uat.formulas import Formula
from uat.ops import Array
from uat.settings import OptimSettings

type Coefficients = dict[str, np.ndarray | float]
"""By the names of `update`'s arguments, each for every step or one for all."""


@dataclass(frozen=True)
class Rule:
    update: Formula
    """(weight, gradient, *state, *coefficients) -> (weight, *state)"""
    state: tuple[str, ...]
    """The arrays that it keeps, each as long as the weights and zero at first."""
    coefficients: Callable[[np.ndarray, np.ndarray, OptimSettings], Coefficients]
    """From the steps' numbers, which count from 1, and their learning rates."""
    keys: tuple[str, ...]
    """The settings that it reads besides the rate, its schedule and the weight decay."""
    decoupled_decay: bool = False
    """Whether its weight decay shrinks the weights directly, and is no part of the gradient."""

    @cached_property
    def coefficient_names(self) -> tuple[str, ...]:
        return tuple(inspect.signature(self.update).parameters)[2 + len(self.state) :]


def adam(
    weight: Array,
    gradient: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
    one_minus_beta1: Array,
    one_minus_beta2: Array,
    decay_factor: Array,
    step_size: Array,
    variance_correction: Array,
    eps: Array,
) -> tuple[Array, Array, Array]:
    """`torch.optim.AdamW`: w <- (1 - lr decay) w - lr m / (1 - beta1^t) / (sqrt(v / (1 - beta2^t)) + eps)."""
    exp_avg = exp_avg + (gradient - exp_avg) * one_minus_beta1
    exp_avg_sq = exp_avg_sq + (gradient * gradient - exp_avg_sq) * one_minus_beta2
    denominator = ops.sqrt(exp_avg_sq) * variance_correction + eps
    return weight * decay_factor - exp_avg * step_size / denominator, exp_avg, exp_avg_sq


def _adam_coefficients(step: np.ndarray, lr: np.ndarray, optim: OptimSettings) -> Coefficients:
    return {
        "one_minus_beta1": 1 - optim.beta1,
        "one_minus_beta2": 1 - optim.beta2,
        "decay_factor": 1 - lr * float(optim.weight_decay),
        "step_size": lr / (1 - optim.beta1**step),
        "variance_correction": 1 / np.sqrt(1 - optim.beta2**step),
        "eps": optim.eps,
    }


def sgd(
    weight: Array, gradient: Array, momentum_buffer: Array, momentum: Array, weight_decay: Array, lr: Array
) -> tuple[Array, Array]:
    """`torch.optim.SGD`: b <- momentum b + g + decay w, and w <- w - lr b."""
    momentum_buffer = momentum_buffer * momentum + (gradient + weight * weight_decay)
    return weight - momentum_buffer * lr, momentum_buffer


def _sgd_coefficients(step: np.ndarray, lr: np.ndarray, optim: OptimSettings) -> Coefficients:
    return {"momentum": optim.momentum, "weight_decay": float(optim.weight_decay), "lr": lr}


def rmsprop(
    weight: Array,
    gradient: Array,
    square_avg: Array,
    one_minus_alpha: Array,
    weight_decay: Array,
    lr: Array,
    eps: Array,
) -> tuple[Array, Array]:
    """`torch.optim.RMSprop`: with g the gradient plus decay w, w <- w - lr g / (sqrt(mean of g^2) + eps)."""
    gradient = gradient + weight * weight_decay
    square_avg = square_avg + (gradient * gradient - square_avg) * one_minus_alpha
    return weight - gradient * lr / (ops.sqrt(square_avg) + eps), square_avg


def _rmsprop_coefficients(step: np.ndarray, lr: np.ndarray, optim: OptimSettings) -> Coefficients:
    return {"one_minus_alpha": 1 - optim.beta2, "weight_decay": float(optim.weight_decay), "lr": lr, "eps": optim.eps}


RULES = {
    "adam": Rule(
        adam,
        ("exp_avg", "exp_avg_sq"),
        _adam_coefficients,
        ("optim.beta1", "optim.beta2", "optim.eps"),
        decoupled_decay=True,
    ),
    "sgd": Rule(sgd, ("momentum_buffer",), _sgd_coefficients, ("optim.momentum",)),
    "rmsprop": Rule(rmsprop, ("square_avg",), _rmsprop_coefficients, ("optim.beta2", "optim.eps")),
}
