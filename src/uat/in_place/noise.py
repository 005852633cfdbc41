"""Cross-validation of a solver's steps, so that it stops before it fits the noise of rows without validation rows."""

import dataclasses
import math
import time

import numpy as np

from uat.engines.engine import Engine
from uat.fitting.fit import Fit
from uat.in_place.task import Task
from uat.models.network import Network
from uat.settings import with_values
from uat.trial import Trial

_FOLDS = 5
_FEWEST_ROWS = 2 * _FOLDS
_ROWS_A_PARAMETER = 100
"""With so many, a fit can take up only a hundredth of the noise."""
_ROWS_A_CONSTANT = 2
"""Of a linear model or a formula, the caller wants the least-squares estimate wherever the rows determine one."""
_MOST_CONSTANTS = 12
_SHARE_OF_THE_STEPS = 0.25
"""For each fold. L-BFGS may be slow to overfit, and gets them all."""
_EXACT = 1e-12
"""A held-out loss, over a constant's, that shows that the rows have no noise."""
_OVERFITTED = 1.05
"""A fold is overfitted if its held-out loss ends so many times above that at the best step."""
_EXTRAPOLATING = 100.0
"""A held-out loss so many times above the training loss comes from gaps between the rows, and not from noise."""


def step_before_noise(task: Task, trial: Trial, engine: Engine, deadline: float) -> int | None:
    """The step at which held-out rows are fitted best, or None unless nearly all folds go on to overfit."""
    rows = task.sample.dataset.train
    ample_rows = task.net.trainable_params * (
        _ROWS_A_CONSTANT if _is_a_line_or_formula(task.net) else _ROWS_A_PARAMETER
    )
    if not _FEWEST_ROWS <= len(rows) < ample_rows:
        return None
    curves = []
    for held_out in np.array_split(np.random.default_rng(0).permutation(rows), _FOLDS):
        curve = _losses(task, trial, engine, np.sort(held_out), deadline)
        if (curve[:, 1] < _EXACT).any():
            return None
        curves.append(curve)
        never_overfitted = sum(losses[-1, 1] <= _OVERFITTED * losses[:, 1].min() for losses in curves)
        if never_overfitted > 1:
            return None
        if time.perf_counter() > deadline:
            break

    steps = max(map(len, curves))
    padded = [np.pad(curve, [(0, steps - len(curve)), (0, 0)], mode="edge") for curve in curves]
    log_train, log_val = np.log(padded).transpose(2, 0, 1)  # each (folds, steps)
    best = int(np.argmin(log_val.mean(axis=0)))
    overfitted = np.count_nonzero(log_val[:, -1] - log_val[:, best] > math.log(_OVERFITTED))
    is_noise = (log_val - log_train)[:, best].mean() < math.log(_EXTRAPOLATING)
    return best if is_noise and overfitted >= max(len(curves) - 1, 1) else None


def _is_a_line_or_formula(net: Network) -> bool:
    if net.weight_matrices:
        return net.weight_matrices == 1 and len(net.shapes) <= 2
    return net.trainable_params <= _MOST_CONSTANTS


def _losses(task: Task, trial: Trial, engine: Engine, held_out: np.ndarray, deadline: float) -> np.ndarray:
    """(steps, 2): the loss on the other rows and on these, from step 0 on. It is 0 if perfect, and 1 for a constant."""
    dataset, loss = task.sample.dataset, task.sample.loss
    targets = task.sample.y(dataset.train)
    perfect = loss.mean(targets, targets) if loss.code and not task.sample.source.binary else 0.0
    unit = task.sample.constant_loss - perfect or 1.0
    fold = dataclasses.replace(dataset, train=np.setdiff1d(dataset.train, held_out), val=held_out)
    logged = dataclasses.replace(trial, settings=with_values(trial.settings, {"train.log_every": 1}))
    most_steps = (1 if trial.settings.optim.name == "lbfgs" else _SHARE_OF_THE_STEPS) * (
        trial.settings.train.steps or 0
    )
    losses = []
    for event in Fit([logged], task.device, engine, samples=[dataclasses.replace(task.sample, dataset=fold)]):
        if event.observation:
            losses.append(
                [(event.observation.metrics[name][0] - perfect) / unit for name in ("loss/train", "loss/val")]
            )
            if losses[-1][1] < _EXACT or len(losses) > most_steps or time.perf_counter() > deadline:
                break
    return np.nan_to_num(losses, nan=np.inf)
