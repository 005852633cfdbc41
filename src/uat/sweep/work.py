"""Running one pack, from its data to its records. This is all that a worker does."""

import functools
import math
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from uat.data.dataset import Dataset, Scaling
from uat.records.record import Record
from uat.sweep.curves import Curves
from uat.sweep.outcomes import Destination
from uat.sweep.plan import Plan
from uat.sweep.scores import score
from uat.sweep.trials import Trial
from uat.training.loop import Training
from uat.training.pack import Member, Pack


@dataclass(frozen=True)
class Update:
    """News for the user: estimated seconds of work done since the last update, and trials finished."""

    work: float = 0.0
    finished: int = 0
    message: str = ""


Notify = Callable[[Update], None]


def run_pack(plan: Plan, destination: Destination, notify: Notify) -> list[Record]:
    """Fit every trial. If the pack raises, its halves run apart, until the trial at fault fails alone."""
    done: dict[str, Record] = {}
    try:
        with np.errstate(all="ignore"):
            _train(plan, destination, notify, done)
    except OSError:
        raise
    except Exception as error:
        left = [index for index, trial in enumerate(plan.trials) if trial.name not in done]
        if len(plan.trials) == 1:
            trial, reason = plan.trials[0], f"{type(error).__name__}: {error}"
            notify(Update(plan.costs[0], 1, f"{trial.name} failed. {reason}"))
            return [destination.fail(trial, reason, traceback.format_exc())]
        for half in filter(None, (left[: len(left) // 2], left[len(left) // 2 :])):
            part = Plan([plan.trials[index] for index in half], [plan.costs[index] for index in half])
            done |= {record.trial: record for record in run_pack(part, destination, notify)}
    return list(done.values())


def _members(trials: list[Trial]) -> list[Member]:
    drawn: dict[object, tuple[Dataset, Scaling]] = {}
    members = []
    for trial in trials:
        assert trial.source and trial.design
        settings = trial.settings
        if settings.data not in drawn:
            dataset = trial.source.draw(settings.data)
            drawn[settings.data] = dataset, Scaling.fit(dataset, settings.train.loss == "mse")
        members.append(Member(settings, trial.design, *drawn[settings.data]))
    return members


def _train(plan: Plan, destination: Destination, notify: Notify, done: dict[str, Record]) -> None:
    training = Training(Pack(_members(plan.trials)), destination.device)
    backend, total = training.backend, training.pack.settings.train.steps or 1
    logs = [destination.begin(trial) for trial in plan.trials]
    curves = Curves(training, logs)
    costs, seconds = np.array(plan.costs), np.zeros(len(logs))

    def predict(member: int, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return backend.predict(member, weights, backend.stage_for(member, rows))

    while len(training.live):
        before, started = max(training.step, 0), time.perf_counter()
        seen = training.advance()
        if seen.step:  # the first call loads the kernel, and may compile it
            seconds[seen.live] += (time.perf_counter() - started) * costs[seen.live] / costs[seen.live].sum()
        curves.add(seen)
        for index, ending in seen.ended.items():
            trial, member, weights = plan.trials[index], training.pack.members[index], training.result(index)
            results = {"steps": ending.steps, "seconds": round(float(seconds[index]), 4), "ended": ending.reason}
            scores = score(
                functools.partial(predict, index, weights),
                member.dataset,
                member.scaling,
                training.pack.logistic,
            )
            # Test rows never choose anything, not even the status.
            if ending.reason == "diverged" or not math.isfinite(scores["train_rmse"]):
                results["ended"] = "diverged"
                record = destination.diverge(trial, logs[index], results, backend.name, curves.curve(index))
            else:
                results["dead_units"] = training.dead_units(index, weights)
                arrays = member.net.unpack(weights)
                record = destination.succeed(
                    trial,
                    logs[index],
                    scores | results,
                    arrays,
                    member.scaling,
                    backend.name,
                    curves.curve(index),
                )
            done[trial.name] = record
        work = costs[seen.live].sum() * (seen.step - before) + costs[list(seen.ended)].sum() * (total - seen.step)
        notify(Update(float(work / total), len(seen.ended)))
