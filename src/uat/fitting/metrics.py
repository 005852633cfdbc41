"""What is measured at each logging point. To log one more quantity, give it a line in one of the two tables."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from uat.engines.trainer import DeviceArray, Trainer

type Metric = Callable[[Trainer], DeviceArray]
"""It is called when `trainer.gradients` are those of the training loss at `trainer.weights`."""

PER_NETWORK: dict[str, Metric] = {
    "weight_norm": lambda trainer: trainer.sum_of_squares(trainer.weights, per_layer=False) ** 0.5,
}
PER_LAYER: dict[str, Metric] = {
    "gradient_norm": lambda trainer: trainer.sum_of_squares(trainer.gradients, per_layer=True) ** 0.5,
}


@dataclass(frozen=True)
class Observation:
    """A pack at one logging point. Only the values of the `active` networks are valid."""

    step: int
    wall_time: float
    active: np.ndarray
    metrics: dict[str, np.ndarray]
    """By TensorBoard tag, with a value for each network: the losses, the optimiser's own, and `PER_NETWORK`."""
    layer_metrics: dict[str, np.ndarray]
    """`PER_LAYER`. `Pack.layers` finds a network's values."""


def measure(
    trainer: Trainer, train_batch: Any, val_batch: Any, active: np.ndarray, validated: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The metrics of the networks and of their layers. `validated` are the active ones with validation rows."""
    on_device = {"loss/train": trainer.losses(train_batch, active, backward=True)}
    on_device |= {name: metric(trainer) for name, metric in (PER_NETWORK | PER_LAYER).items()}
    on_device["loss/val"] = trainer.losses(val_batch, validated)
    metrics = trainer.fetch(on_device)
    return metrics, {name: metrics.pop(name) for name in PER_LAYER}
