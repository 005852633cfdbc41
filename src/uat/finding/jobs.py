"""From a candidate to a job: its points, optimiser and goals. Whatever the user has given stays as it is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uat.data.catalogue import open_target
from uat.data.dataset import Request, Source, value_names
from uat.data.extremes import worst_points
from uat.data.functions import FunctionTarget
from uat.data.logs import from_logs
from uat.data.simulator import FIRST_BATCH
from uat.data.tolerance import Tolerance
from uat.errors import UatError
from uat.finding.policy import Candidate
from uat.finding.space import changed, is_given
from uat.losses import find_loss
from uat.settings import DataSettings, Settings, parse, with_values
from uat.trial import Job

CALLS = 2000
"""The default budget of a simulator."""
MARGIN = 0.97
"""Trials aim at this share of a tolerance, since a more thorough check finds a little more."""
_RMSE_MARGIN = 0.88
_PEAK_OVER_RMSE = 12.0
"""A fit with an RMSE this far below the largest error allowed can stop."""
_POINTS_AN_INPUT = 512
_POINTS_A_PARAMETER = 3
_MOST_POINTS = 65_536
_MORE_POINTS = 4
_LOWER_GOAL = 2
_HELD_OUT_POINTS = 2048
_MOST_ROWS_FOR_PRECISE = 20_000
_WIDE_RANGE = 10.0
_A_LITTLE_WAY, _NEXT_TO_NOTHING = 0.01, 1e-5
_CALLS_TO_CHECK_A_CACHE = 40
_TUNED = ("optim.lr", "optim.weight_decay", "model.weight_decay", "train.steps", "train.log_every")


@dataclass
class JobMaker:
    tolerance: Tolerance
    source: Source
    settings: Settings
    """Those of the problem."""
    shared: dict[str, Any]
    """What every trial gets, by dotted key."""
    least_allowed: float
    """The smallest error that the tolerance allows anywhere."""
    least_points: int = 0
    """If the search chooses the points."""
    lowered_goal: float | None = None
    """In place of the shared `train.goal`."""

    @classmethod
    def of(cls, job: Job, tolerance: Tolerance, calls: int | None) -> JobMaker:
        settings = parse(job.config).settings
        is_simulator = settings.target.name == "python"
        if calls is not None and not is_simulator:
            raise UatError("--calls is the budget of a simulator, and needs target=python.")
        shared: dict[str, Any] = {"data.seed": settings.seed, "tune": list(_TUNED)}
        if is_simulator:
            shared |= _within_budget(job, settings.data, CALLS if calls is None else calls)
        source = open_target(Request.of(settings))
        if isinstance(source, FunctionTarget) and not settings.data.noise:
            shared["data.sampling"] = "faces"
        if isinstance(source, FunctionTarget) and not is_simulator:
            shared["data.n_val"] = _HELD_OUT_POINTS
        settings = parse(changed(job, shared).config).settings
        if not source.sizes(settings.data)[1] or not source.sizes(settings.data)[2]:
            raise UatError("uat find chooses on validation rows and reports on test rows, so it needs both.")

        dataset = source.draw(settings.data)
        y = from_logs(dataset.y[np.concatenate([dataset.train, dataset.val])], source.outputs)
        if tolerance.relative:
            _refuse_zeros(y, source)
        if _is_best_in_logs(y, tolerance) and not is_given(job, "data.log"):
            shared["data.log"] = [column.name for column in source.outputs]
            settings = with_values(settings, {"data.log": tuple(shared["data.log"])})
            source = open_target(Request.of(settings))
        if source.sizes(settings.data)[0] <= _MOST_ROWS_FOR_PRECISE and find_loss(settings.train.loss).curvature:
            shared["optim.name"] = "precise"
        if find_loss(settings.train.loss).quadratic:
            shared |= _goals(tolerance, y, source)
        chooses_points = isinstance(source, FunctionTarget) and not is_simulator and not is_given(job, "data.n_train")
        points = _POINTS_AN_INPUT * min(len(source.inputs), 8) * (_MORE_POINTS if settings.data.noise else 1)
        least_allowed = min(tolerance.rmse or np.inf, tolerance.allowed(y).min())
        return cls(tolerance, source, settings, shared, least_allowed, points if chooses_points else 0)

    def take_more_points(self) -> None:
        self.least_points = min(_MORE_POINTS * self.least_points, _MOST_POINTS)

    def aim_lower(self) -> None:
        if goal := self.lowered_goal or self.shared.get("train.goal"):
            self.lowered_goal = goal / _LOWER_GOAL

    def job(self, candidate: Candidate) -> Job:
        series, size = candidate.series, candidate.size
        values: dict[str, Any] = {"progress": False, "seed": self.settings.seed + candidate.repeat, **size.values}
        if points := self.least_points:
            while points < min(_POINTS_A_PARAMETER * size.params, _MOST_POINTS):
                points *= _MORE_POINTS
            values["data.n_train"] = min(points, _MOST_POINTS)
        if self.lowered_goal:
            values["train.goal"] = self.lowered_goal
        if series.config.get("optim.name") == "precise" and not is_given(series.job, "train.steps"):
            values["train.steps"] = candidate.steps
        return changed(Job(series.job.config, series.job.overrides), values)


def _within_budget(job: Job, data: DataSettings, calls: int) -> dict[str, int]:
    """Three fifths for training. A few calls tell whether cached values still hold."""
    if calls < (fewest := 5 * FIRST_BATCH + _CALLS_TO_CHECK_A_CACHE):
        raise UatError(f"--calls={calls} is too few to train, choose and test; it takes at least {fewest}.")
    points = calls - _CALLS_TO_CHECK_A_CACHE
    held_out = min(points // 5, _MOST_POINTS)
    split = {"n_train": min(points - 2 * held_out, _MOST_ROWS_FOR_PRECISE), "n_val": held_out, "n_test": held_out}
    split |= {name: getattr(data, name) for name in split if is_given(job, f"data.{name}")}
    if sum(split.values()) > points:
        raise UatError(f"The data keys ask for {sum(split.values()):,} points, but --calls={calls} allows {points:,}.")
    return {f"data.{name}": count for name, count in split.items()}


def _touches_zero(target: FunctionTarget, output: int) -> bool:
    """Whether its least size is next to nothing beside that a little way off, as a square's is."""

    def size_at(unit_points: np.ndarray) -> np.ndarray:
        return np.abs(from_logs(target.truth(target.place(unit_points)), target.outputs)[:, output])

    points, negative_sizes = worst_points(lambda points: -np.nan_to_num(size_at(points), nan=np.inf), len(target.box))
    around = points[negative_sizes.argmax()] + _A_LITTLE_WAY * np.kron([[1], [-1]], np.eye(len(target.box)))
    return bool(-negative_sizes.max() <= _NEXT_TO_NOTHING * np.nanmax(size_at(np.clip(around, 0, 1))))


def _refuse_zeros(y: np.ndarray, source: Source) -> None:
    crosses_zero = (y.min(axis=0) < 0) & (y.max(axis=0) > 0) if source.box else False
    reaches_zero = (y == 0).any(axis=0) | crosses_zero
    if isinstance(source, FunctionTarget) and source.is_free:
        reaches_zero |= [_touches_zero(source, output) for output in range(y.shape[1])]
    if reaches_zero.any():
        name = value_names(source.outputs)[reaches_zero.argmax()]
        raise UatError(
            f"The output {name} reaches 0, where a relative error has no bound. Use --max, or another domain."
        )


def _is_best_in_logs(y: np.ndarray, tolerance: Tolerance) -> bool:
    is_wide = np.all(y > 0) and np.any(y.max(axis=0) > _WIDE_RANGE * y.min(axis=0))
    return bool(is_wide and not (tolerance.rmse or tolerance.max))


def _goals(tolerance: Tolerance, y: np.ndarray, source: Source) -> dict[str, float]:
    """`train.goal` is on the values that are fitted, which may be logarithms."""
    pointwise = {"train.goal_max": tolerance.max, "train.goal_relative": tolerance.relative}
    goals = {key: MARGIN * value for key, value in pointwise.items() if value}
    in_logs = np.array([column.log for column in source.outputs])
    units_a_value, least = (
        np.where(in_logs, np.abs(y).max(axis=0), 1.0).max(),
        np.where(in_logs, 1.0, np.abs(y).min(axis=0)),
    )
    stops = [
        _RMSE_MARGIN * (tolerance.rmse or np.inf) / units_a_value / np.sqrt(y.shape[1]),
        (tolerance.max or np.inf) / _PEAK_OVER_RMSE / units_a_value,
        tolerance.relative / _PEAK_OVER_RMSE * least.min() if tolerance.relative else np.inf,
    ]
    if source.box:  # on a table, training rows that are fitted say little of the others
        goals["train.goal"] = min(stops)
    return {key: float(f"{value:.4g}") for key, value in goals.items()}
