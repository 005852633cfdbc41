"""How a rate, decay or frequency that is `auto` is chosen: by the validation loss of whole runs, called probes.

Short probes choose the frequency, if there is one, and then climb the grid of rates, which drops the hopeless ones
cheaply. A short run's best rate is often a poor one for a long run, so the climb goes on at full length. Where the
decay is chosen too, it is the decay that is climbed at full length: on noisy data the two mostly act through their
product.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

from uat.optim.optimizers import RATES, Grid
from uat.records.record import Probe
from uat.settings import AUTO, with_values
from uat.trial import Trial

SHORTER = 8
"""A short probe has so many times fewer steps."""
_FEWEST_STEPS = 50
_WORTH_A_GRID_STEP = 0.01
"""A value one step further from the start must lower the loss by this share, so that noise alone leads nowhere."""
_USUAL_PROBES = 3.6
"""In one climb."""
_FREQUENCIES = tuple(2.0**power for power in range(-4, 11))
_FIRST_FREQUENCIES = (0.5, 2.0, 8.0, 32.0, 128.0)
"""The climb starts from the best of these, since all that are far too low for a target fail alike."""
_USUAL_FREQUENCY_PROBES = 7.5


class Run(NamedTuple):
    steps: int
    lr: float
    weight_decay: float
    frequency: float | None
    """None unless it is searched."""

    @classmethod
    def of(cls, probe: Probe) -> Run:
        return cls(probe.steps, probe.lr, probe.weight_decay, probe.frequency)

    @property
    def values(self) -> dict[str, float]:
        """By dotted key."""
        values = {"train.steps": self.steps, "optim.lr": self.lr, "optim.weight_decay": self.weight_decay}
        return values | ({"model.frequency": self.frequency} if self.frequency else {})


class _NotTriedError(Exception):
    def __init__(self, run: Run) -> None:
        self.run = run


def _climb(grid: Grid, loss_of: Callable[[float], float]) -> float:
    """The best of the start and its neighbours, widened until the best is at no edge. A tie goes to the lower."""
    values, start = grid.values, grid.values.index(grid.start)
    low, high = max(start - 1, 0), min(start + 1, len(values) - 1)

    def handicapped(index: int) -> float:
        loss = loss_of(values[index])
        return (
            loss * (1 + _WORTH_A_GRID_STEP * abs(index - start)) if loss > 0 else loss
        )  # the user's own may be negative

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
    losses = {Run.of(each): each.val_loss for each in probes}

    def loss_of(run: Run) -> float:
        if run not in losses:
            raise _NotTriedError(run)
        return math.inf if (loss := losses[run]) is None else loss

    steps, optim = trial.settings.train.steps or 0, trial.settings.optim
    decays = trial.optimizer.decays if "optim.weight_decay" in trial.keys_to_search else None
    decay = decays.start if decays else float(optim.weight_decay)
    run = Run(_short_steps(steps), RATES.start if optim.lr == AUTO else float(optim.lr), decay, None)

    def climbed(field: str, grid: Grid) -> Run:
        def with_value(value: float) -> Run:
            return run._replace(**{field: value})  # type: ignore[arg-type]

        return with_value(_climb(grid, lambda value: loss_of(with_value(value))))

    if "model.frequency" in trial.keys_to_search:
        start = min(_FIRST_FREQUENCIES, key=lambda frequency: loss_of(run._replace(frequency=frequency)))
        run = climbed("frequency", Grid(_FREQUENCIES, start))
    if "optim.lr" in trial.keys_to_search:
        run = climbed("lr", RATES)
    run = run._replace(steps=steps)
    if decays:
        return climbed("weight_decay", decays)
    return climbed("lr", RATES._replace(start=run.lr)) if "optim.lr" in trial.keys_to_search else run


def next_probe(trial: Trial, probes: Sequence[Probe]) -> Run | None:
    """None once the search has ended."""
    try:
        if trial.keys_to_search:
            _choose(trial, probes)
    except _NotTriedError as due:
        return due.run
    return None


def with_choice(trial: Trial, probes: Sequence[Probe]) -> Trial:
    """The trial, ready for its real run. That is the same as if the user had given the values.

    A search that was cut short gives those of its best probe.
    """
    if not trial.keys_to_search:
        return trial
    try:
        run = _choose(trial, probes)
    except _NotTriedError as due:
        tried = [probe for probe in probes if probe.val_loss is not None]
        run = Run.of(min(tried, key=attrgetter("val_loss"))) if tried else due.run
    settings = with_values(trial.settings, run._replace(steps=trial.settings.train.steps or 0).values)
    return dataclasses.replace(trial, settings=settings, searched=tuple(trial.keys_to_search), probes=tuple(probes))


def as_probe(trial: Trial, run: Run) -> Trial:
    values = run.values
    if not trial.watches_validation:
        values["train.log_every"] = max(run.steps, 1)
    return dataclasses.replace(trial, settings=with_values(trial.settings, values))


def expected_steps(trial: Trial) -> float:
    """Those of its real run, and of the probes that it may still need."""
    steps = trial.settings.train.steps or 0
    if not trial.keys_to_search:
        return steps
    keys = trial.keys_to_search
    short_probes = _USUAL_PROBES * ("optim.lr" in keys) + _USUAL_FREQUENCY_PROBES * ("model.frequency" in keys)
    full_probes = 0 if keys == ["model.frequency"] else _USUAL_PROBES
    return steps + short_probes * _short_steps(steps) + full_probes * steps
