"""`train.goal_max` and `train.goal_relative`: going on from least squares towards the least largest error.

Each round fits again with more regard for the worst rows. On a function that is free to evaluate, each round also hunts
for the worst points, and adds them to the rows.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from uat.data.dataset import Dataset
from uat.data.extremes import QUICK, Effort, worst_points
from uat.data.functions import FunctionTarget
from uat.data.logs import from_logs, mask
from uat.data.sample import Sample
from uat.data.tolerance import Tolerance
from uat.engines.pack import Arrays
from uat.fitting.predicting import Predictor, on_sample, predictor
from uat.losses import LOSSES, Loss
from uat.models.design import Design
from uat.settings import Settings
from uat.trial import Trial

type Refit = Callable[[Arrays, Sample, np.ndarray], Arrays]
"""From a model, its sample, and its excess on each training row. Each round's rows begin with those of the last."""

_MOST_ROUNDS = 24
_PATIENCE = 3
_WORTHWHILE = 0.015
_WITHIN_REACH = 10.0
"""It seldom gains half of this factor. A fit that is further from its goal is left as it is."""
_WORTH_ADDING = 0.8
"""A point is added if its error is above this share of the rows' largest."""
_IMPORTANCE_OF_A_NEW_ROW = 0.1
_LEAST_IMPORTANCE = 1e-3
"""Both are shares of the mean. A row whose error is small now must not be forgotten."""
_POWERS = (6, 8, 12, 16, 16, 16, 24)
_STEPS_A_ROUND = 10
_FIRST_DAMPING = 0.1


class Lowered(NamedTuple):
    arrays: Arrays
    excess: float
    """The largest error that was found, over its goal."""


def goals_of(settings: Settings) -> Tolerance:
    return Tolerance(max=settings.train.goal_max, relative=settings.train.goal_relative)


def free_function(trial: Trial) -> FunctionTarget | None:
    """Its target, if that gives exact values anywhere on its domain at no cost."""
    source, data = trial.source, trial.settings.data
    is_free = isinstance(source, FunctionTarget) and source.is_free and data.fills_domain and not data.noise
    return source if is_free and isinstance(source, FunctionTarget) else None


def hunt(
    target: FunctionTarget, predict: Predictor, tolerance: Tolerance, effort: Effort, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The worst points that it finds, and their excess."""

    def excess_at(unit_points: np.ndarray) -> np.ndarray:
        x = target.place(unit_points)
        return tolerance.excess_by_row(predict(x), from_logs(target.truth(x), target.outputs))

    points, excess = worst_points(excess_at, len(target.box), effort, seed)
    return target.place(points), excess


def lower_largest_error(trial: Trial, design: Design, arrays: Arrays, sample: Sample, refit: Refit) -> Lowered:
    """Where there is no hunt, the training and validation rows judge each round."""
    tolerance, target, data, outputs = (
        goals_of(trial.settings),
        free_function(trial),
        sample.dataset,
        trial.source.outputs,
    )
    x, y = data.x[data.train], data.y[data.train]
    best, fruitless = Lowered(arrays, math.inf), 0
    for number in range(_MOST_ROUNDS):
        predict = predictor(trial, design, arrays, sample)
        excess = tolerance.excess_by_row(predict(x), from_logs(y, outputs))
        if target:
            worst, their_excess = hunt(target, predict, tolerance, QUICK, seed=number)
            is_news = their_excess > _WORTH_ADDING * excess.max()
            x, y = np.concatenate([x, worst[is_news]]), np.concatenate([y, target.truth(worst[is_news])])
            excess = np.append(excess, their_excess[is_news])
        largest = excess.max()
        if len(data.val):
            on_val = tolerance.excess_by_row(predict(data.x[data.val]), from_logs(data.y[data.val], outputs))
            largest = max(largest, on_val.max())

        fruitless = 0 if largest < best.excess * (1 - _WORTHWHILE) else fruitless + 1
        best = min(best, Lowered(arrays, float(largest)), key=lambda each: each.excess)
        has_shown_its_level = number >= 2 or not tolerance.relative  # least squares does not heed small values at all
        is_hopeless = (has_shown_its_level and best.excess > _WITHIN_REACH) or not math.isfinite(largest)
        if best.excess <= 1 or is_hopeless or fruitless >= _PATIENCE or not excess.any():
            break
        none = np.arange(0)
        arrays = refit(
            arrays, dataclasses.replace(sample, dataset=Dataset(x, y, np.arange(len(x)), none, none)), excess
        )
    return best


def by_reweighting(solve: Callable[[Sample], Arrays]) -> Refit:
    """Lawson's method, for linear least squares: each round multiplies every row's importance by its error."""
    importance = np.zeros(0)

    def refit(_: Arrays, sample: Sample, excess: np.ndarray) -> Arrays:
        nonlocal importance
        of_new_rows = _IMPORTANCE_OF_A_NEW_ROW if len(importance) else 1.0
        importance = np.append(importance, np.full(len(excess) - len(importance), of_new_rows)) * excess
        importance = np.maximum(importance / importance.mean(), _LEAST_IMPORTANCE)
        return solve(dataclasses.replace(sample, importance=importance))

    return refit


def _power_loss(power: int, unit: np.ndarray) -> Loss:
    """|error / unit|^power, with a unit for each training row and output."""

    def formula(raw: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        error = (raw - targets) / unit
        odd_power = error ** (power - 1)
        return odd_power * error, odd_power * power / unit

    def curvature(raw: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return ((raw - targets) / unit) ** (power - 2) * (power * (power - 1)) / unit**2

    return dataclasses.replace(LOSSES["mse"], formula=formula, curvature=curvature, quadratic=False)


def by_rising_powers(trial: Trial) -> Refit:
    """For a network, on which Lawson's method oscillates: Levenberg-Marquardt on ever higher powers of the error."""
    from uat.optim.solvers.lm import LevenbergMarquardt  # SciPy is slow to load
    from uat.optim.solvers.problem import Problem

    powers, damping = itertools.chain(_POWERS, itertools.repeat(_POWERS[-1])), _FIRST_DAMPING

    def refit(arrays: Arrays, sample: Sample, excess: np.ndarray) -> Arrays:
        nonlocal damping
        outputs, true = sample.source.outputs, from_logs(sample.dataset.y, sample.source.outputs)
        standard_deviation = sample.scaling.scale[sample.scaling.inputs :] * np.where(mask(outputs), true, 1.0)
        unit = excess.max() * goals_of(trial.settings).allowed(true) / standard_deviation
        model = on_sample(trial, arrays, sample)
        problem = Problem(
            model, trial.net, dataclasses.replace(sample, loss=_power_loss(next(powers), unit)), trial.settings
        )
        solver = LevenbergMarquardt(model.get_weights().astype(np.float64), value=math.inf, damping=damping)
        is_moving = all(solver.step(problem) for _ in range(_STEPS_A_ROUND))
        damping = solver.damping if is_moving else _FIRST_DAMPING
        return {**arrays, **trial.net.unpack(solver.w.astype(trial.settings.dtype))}

    return refit
