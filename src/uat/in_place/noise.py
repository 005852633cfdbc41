"""Finding how closely a solver may fit rows that come without validation rows, before it fits their noise."""

import dataclasses
import math
import time

import numpy as np

from uat.engines.engine import Engine
from uat.fitting.fit import Fit
from uat.in_place.task import Task
from uat.settings import with_values
from uat.trial import Trial

_FEWEST_ROWS = 15
_HELD_OUT = 0.2
_SHARE_OF_THE_STEPS = 0.25
_ROWS_A_PARAMETER = 100
"""With so many, a fit can take up only a hundredth of the noise."""
_EXACT = 1e-12
"""A held-out loss on standardised outputs that shows that the rows have no noise."""
_WORSE = 1.05
"""The held-out loss must end so many times above its least."""
_EXTRAPOLATING = 30.0
"""A least held-out loss so many times above the training loss comes from gaps between the rows, and not from noise."""


def noise_level(task: Task, trial: Trial, engine: Engine, deadline: float) -> float:
    """The training loss at which to stop, or minus infinity to go as low as it can.

    A short run holds some rows out. If it goes on to fit the others better while it fits those worse, the level is
    the training loss at which it fitted them best.
    """
    dataset = task.sample.dataset
    if not _FEWEST_ROWS <= len(dataset.train) < _ROWS_A_PARAMETER * task.net.trainable_params:
        return -math.inf
    shuffled = np.random.default_rng(0).permutation(dataset.train)
    val, train = map(np.sort, np.split(shuffled, [round(_HELD_OUT * len(shuffled))]))
    sample = dataclasses.replace(task.sample, dataset=dataclasses.replace(dataset, train=train, val=val))
    steps = math.ceil(_SHARE_OF_THE_STEPS * (trial.settings.train.steps or 0))
    probe = dataclasses.replace(
        trial, settings=with_values(trial.settings, {"train.steps": steps, "train.log_every": 1})
    )

    losses = []
    for event in Fit([probe], task.device, engine, samples=[sample]):
        if event.observation:
            losses.append([event.observation.metrics[name][0] for name in ("loss/train", "loss/val")])
            if 0 <= losses[-1][1] < _EXACT:
                return -math.inf
        if time.perf_counter() > deadline:
            break
    train_losses, val_losses = np.nan_to_num(losses, nan=np.inf).T
    best = int(np.argmin(val_losses))
    overfits = val_losses[-1] > _WORSE * val_losses[best] and train_losses[-1] < train_losses[best]
    is_noise = val_losses[best] < _EXTRAPOLATING * train_losses[best]
    return float(train_losses[best]) if best and overfits and is_noise else -math.inf
