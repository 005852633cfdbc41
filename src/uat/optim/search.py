"""How `optim.lr=auto` and `optim.weight_decay=auto` choose: by the validation loss of whole runs, called probes.

Short probes climb the ladder of rates, which drops the hopeless ones cheaply. A short run's best rate is often a poor
one for a long run, so the climb goes on at full length. Where the decay is chosen too, it is the decay that is
climbed at full length: on noisy data the two mostly act through their product.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from uat.optim.optimizers import OPTIMIZERS, RATES, Ladder
from uat.records.record import Probe
from uat.settings import with_values
from uat.trial import Trial

SHORTER = 8
"""A short probe has so many times fewer steps."""
_FEWEST_STEPS = 50
_WORTH_A_RUNG = 0.01
"""A rung further from the start must lower the loss by this share, so that noise alone leads nowhere."""
_USUAL_PROBES = 3.6
"""In one climb."""


class Run(NamedTuple):
    steps: int
    lr: float
    weight_decay: float


class _NotTriedError(Exception):
    def __init__(self, run: Run) -> None:
        self.run = run


def _climb(ladder: Ladder, loss_of: Callable[[float], float]) -> float:
    """The best of the start and its neighbours, widened until the best is at no edge. A tie goes to the lower."""
    values, start = ladder.values, ladder.values.index(ladder.start)
    low, high = max(start - 1, 0), min(start + 1, len(values) - 1)

    def handicapped(rung: int) -> float:
        loss = loss_of(values[rung])
        return loss * (1 + _WORTH_A_RUNG * abs(rung - start)) if loss > 0 else loss  # the user's own may be negative

    while True:
        best = min(range(low, high + 1), key=handicapped)
        if best == low > 0:
            low -= 1
        elif best == high < len(values) - 1:
            high += 1
        else:
            return values[best]


def _short_steps(steps: int) -> int:
    return max(steps // SHORTER, min(steps, _FEWEST_STEPS))


def _choose(trial: Trial, probes: Sequence[Probe]) -> Run:
    """Goes through the search from its start, and raises at the first run that is not among the probes."""
    losses = {Run(each.steps, each.lr, each.weight_decay): each.val_loss for each in probes}

    def loss_of(run: Run) -> float:
        if run not in losses:
            raise _NotTriedError(run)
        return math.inf if (loss := losses[run]) is None else loss

    steps, optim = trial.settings.train.steps or 0, trial.settings.optim
    decays = OPTIMIZERS[optim.name].decays if "optim.weight_decay" in trial.searched_keys else None
    lr, decay = optim.lr, decays.start if decays else optim.weight_decay
    if "optim.lr" in trial.searched_keys:
        lr = _climb(RATES, lambda rate: loss_of(Run(_short_steps(steps), rate, decay)))
    if decays:
        return Run(steps, lr, _climb(decays, lambda other: loss_of(Run(steps, lr, other))))
    return Run(steps, _climb(RATES._replace(start=lr), lambda rate: loss_of(Run(steps, rate, decay))), decay)


def next_probe(trial: Trial, probes: Sequence[Probe]) -> Run | None:
    """None once the search has ended."""
    try:
        if trial.needs_search:
            _choose(trial, probes)
    except _NotTriedError as due:
        return due.run
    return None


def with_choice(trial: Trial, probes: Sequence[Probe]) -> Trial:
    """The trial, ready for its real run. That is the same as if the user had given the values."""
    if not trial.needs_search:
        return trial
    run = _choose(trial, probes)
    settings = with_values(trial.settings, {"optim.lr": run.lr, "optim.weight_decay": run.weight_decay})
    return dataclasses.replace(trial, settings=settings, probes=tuple(probes))


def expected_steps(trial: Trial) -> float:
    """Those of its real run, and of the probes that it may still need."""
    steps = trial.settings.train.steps or 0
    if not trial.needs_search:
        return steps
    short_steps = _short_steps(steps) if "optim.lr" in trial.searched_keys else 0
    return steps + _USUAL_PROBES * (steps + short_steps)
