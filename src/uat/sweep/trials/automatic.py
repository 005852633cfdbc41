"""What `auto` stands for. The points and batches depend on the target and the optimiser, and never on the model."""

from collections.abc import Collection, Mapping
from typing import Any

from uat.data.dataset import Source
from uat.data.functions import FunctionTarget
from uat.errors import InfeasibleError, choose
from uat.optim.optimizers import OPTIMIZERS, Optimizer, Solver
from uat.settings import AUTO, DataSettings, Settings, with_values
from uat.sweep.trials.resolve import pick, training_length

BATCH_SIZE = 128
_MOST_IN_A_FULL_BATCH = 2048
_FEWEST_POINTS = DataSettings().n_train
"""Also what a simulator gets, whose points cost time."""
_POINTS_FOR_BATCHES = 4096, 65_536
"""For one input, and at most. Between the two they grow with the square of the inputs."""
_POINTS_FOR_FULL_BATCH = 1024, 8192
"""Likewise, but in proportion to the inputs, since each step then costs in proportion to the points."""
_MOST_VALUES = 2**23
"""Points times inputs."""


def automatic_values(
    resolved: Mapping[str, Any], typed: Settings, automatic: Collection[str], source: Source
) -> dict[str, Any]:
    """What `automatic` keys change in the `resolved` settings. A key that a search will choose stays `auto`."""
    optimizer = choose("optim", typed.optim.name, OPTIMIZERS)
    is_table = source.box is None
    values: dict[str, Any] = {"data.split": "group"} if typed.data.split == AUTO and source.ids else {}
    if "data.n_train" in automatic and isinstance(source, FunctionTarget) and source.is_free:
        may_take_batches = "train.batch_size" in automatic or typed.train.batch_size is not None
        in_batches = may_take_batches and "train.batch_size" in optimizer.keys
        values["data.n_train"] = _ample_points(len(source.inputs), in_batches, is_noisy=typed.data.noise > 0)
        if "data.sampling" in automatic and isinstance(optimizer, Solver) and not typed.data.noise:
            values["data.sampling"] = "faces"  # a fit to many digits is worst where it must extrapolate
    if "optim.name" not in resolved:
        return values

    has_many_rows = is_table or values.get("data.n_train", typed.data.n_train) > _MOST_IN_A_FULL_BATCH
    if "train.batch_size" in automatic and "train.batch_size" in optimizer.keys and has_many_rows:
        values["train.batch_size"] = BATCH_SIZE
        values |= training_length(with_values(typed, {"train.batch_size": BATCH_SIZE}).train, optimizer)
    has_validation_rows = typed.data.val_fraction > 0 if is_table else typed.data.n_val > 0
    if has_validation_rows and typed.train.steps != 0:
        values |= pick(_by_validation(optimizer, typed, is_noisy=is_table or typed.data.noise > 0), automatic)
    if "model.frequency" in automatic and "model.frequency" in resolved:
        if not has_validation_rows:
            raise InfeasibleError("model.frequency=auto chooses on validation rows, but there are none. Give a number.")
        values["model.frequency"] = AUTO
    return values


def _ample_points(inputs: int, in_batches: bool, is_noisy: bool) -> int:
    if in_batches:
        for_one_input, most = _POINTS_FOR_BATCHES
        points = most if is_noisy else for_one_input * inputs**2
    else:
        for_one_input, most = _POINTS_FOR_FULL_BATCH
        points = most if is_noisy else for_one_input * inputs
    return max(min(points, most, _MOST_VALUES // inputs), _FEWEST_POINTS)


def _by_validation(optimizer: Optimizer, typed: Settings, is_noisy: bool) -> dict[str, Any]:
    """What validation rows can decide under this optimiser."""
    keeps_best_anyway = optimizer.keeps_best or typed.train.patience is not None
    values: dict[str, Any] = {"train.keep_best": is_noisy and not keeps_best_anyway}
    if "optim.lr" in optimizer.keys:
        values["optim.lr"] = AUTO
    if is_noisy and optimizer.decays:
        values["optim.weight_decay"] = AUTO
    return values
