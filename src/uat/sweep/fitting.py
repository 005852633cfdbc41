"""Fitting a pack's trials. Networks and classical methods differ only here."""

import functools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from uat.data.dataset import Dataset, Scaling, Source
from uat.errors import UatError
from uat.models.architecture import Architecture
from uat.models.classical.base import Fit, Task
from uat.models.constructed import start_state
from uat.models.families import FAMILIES
from uat.models.network import Network
from uat.records.record import Record
from uat.settings import MAX_ROWS, DataSettings
from uat.sweep.curves import Curves
from uat.sweep.outcomes import Destination, Outcome
from uat.sweep.plan import Plan
from uat.sweep.scores import profile, score
from uat.sweep.trials import Trial, code_hash
from uat.training.loop import Ending, Training
from uat.training.methods import METHODS
from uat.training.pack import Member, Pack


@dataclass(frozen=True)
class Headway:
    """Estimated seconds of work done since the last one, and the records written."""

    work: float
    records: list[Record]


def fit_pack(plan: Plan, destination: Destination) -> Iterator[Headway]:
    """Yields often, so that the caller can show progress."""
    for trial in {trial.code_hash: trial for trial in plan.trials if trial.code_hash}.values():
        if code_hash(trial.settings.model) != trial.code_hash:
            raise UatError("Its code was edited after the sweep began. Run the sweep again.")
    fit = _solve if FAMILIES[plan.trials[0].settings.model.name].fit else _train
    return fit(plan, destination)


def _tasks(trials: list[Trial], remember: int | None) -> Iterator[Task]:
    """Draws each trial's data, and keeps the last few samples for the trials that share them."""

    @functools.lru_cache(remember)
    def draw(source: Source, data: DataSettings, loss: str) -> tuple[Dataset, Scaling]:
        dataset = source.draw(data)
        return dataset, Scaling.fit(dataset, scale_outputs=loss == "mse")

    for trial in trials:
        assert trial.source
        yield Task(trial.settings, trial.source, *draw(trial.source, trial.settings.data, trial.settings.train.loss))


def _solve(plan: Plan, destination: Destination) -> Iterator[Headway]:
    for trial, task, work in zip(plan.trials, _tasks(plan.trials, 1), plan.costs, strict=True):
        method, log = FAMILIES[trial.settings.model.name].fit, destination.begin(trial)
        assert method
        started = time.perf_counter()
        fit = method(trial.design, task)
        costs = {"steps": 0, "seconds": round(time.perf_counter() - started, 4)}
        if "condition_number" in fit.results:
            terms = fit.results.get("trained_params", fit.design.params) // fit.design.outputs
            costs["flop"] = 2.0 * len(task.dataset.train) * terms**2

        def predict(rows: np.ndarray, fit: Fit = fit, task: Task = task) -> np.ndarray:
            return fit.predict(task.x(rows))

        results = score(predict, task) | costs | fit.results
        outcome = Outcome(fit.design, results, "closed form", fit.arrays, task, profile(predict, task))
        yield Headway(work, [destination.finish(trial, log, outcome)])


def _train(plan: Plan, destination: Destination) -> Iterator[Headway]:
    tasks, members = list(_tasks(plan.trials, None)), []
    for trial, task in zip(plan.trials, tasks, strict=True):
        assert isinstance(trial.design, Network)
        members.append(
            Member(trial.settings, trial.design, task.dataset, task.scaling, *start_state(trial.design, task))
        )
    training = Training(Pack(members), destination.device)
    logs = [destination.begin(trial) for trial in plan.trials]
    curves, total = Curves(training, logs), training.pack.settings.train.steps or 1
    costs, seconds = np.array(plan.costs), np.zeros(len(logs))

    def finish(index: int, ending: Ending) -> Record:
        net, backend, weights = members[index].net, training.backend, training.result(index)

        def predict(rows: np.ndarray) -> np.ndarray:
            return backend.predict(index, weights, backend.stage_for(index, rows))

        scores, mine = score(predict, tasks[index]), members[index]
        rows = min(mine.settings.train.batch_size or MAX_ROWS, len(mine.dataset.train))
        flop = ending.steps * METHODS[mine.settings.optim.name].step_flop(net.trained, rows, net.outputs)
        results: dict[str, Any] = {"steps": ending.steps, "seconds": round(float(seconds[index]), 4), "flop": flop}
        results |= {"ended": "diverged", "gradient_fade": curves.fade(index)}
        arrays = None
        # Test rows never choose anything, not even the status.
        if ending.reason != "diverged" and math.isfinite(scores["train_rmse"]):
            results, arrays = scores | results | {"ended": ending.reason}, net.unpack(weights) | backend.fixed(index)
            if isinstance(net, Architecture):
                results["dead_units"] = training.dead_units(index, weights)
            if net.code:
                from uat.models.survey import saved_probe

                arrays["scaling.probe"] = saved_probe(net, arrays)
        outcome = Outcome(
            net, results, backend.name, arrays, tasks[index], profile(predict, tasks[index]), curves.curve(index)
        )
        return destination.finish(plan.trials[index], logs[index], outcome)

    while len(training.live):
        before, started = max(training.step, 0), time.perf_counter()
        seen = training.advance()
        if seen.step:  # the first call loads the kernel, and may compile it
            seconds[seen.live] += (time.perf_counter() - started) * costs[seen.live] / costs[seen.live].sum()
        curves.add(seen)
        for index, ending in seen.ended.items():
            yield Headway(costs[index] * (1 - seen.step / total), [finish(index, ending)])
        yield Headway(costs[seen.live].sum() * (seen.step - before) / total, [])
