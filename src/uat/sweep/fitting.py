"""Fitting a pack's trials. Networks and classical methods differ only here."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from uat.data.dataset import Dataset, Scaling, Source
from uat.models.classical.base import Task
from uat.models.families import FAMILIES
from uat.records.checkpoint import Checkpoint, read_checkpoint
from uat.records.store import DamagedError
from uat.settings import DataSettings
from uat.sweep.networks import NetworkRun
from uat.sweep.outcomes import Destination, News, Outcome
from uat.sweep.plan import Plan
from uat.sweep.scores import profile, score
from uat.sweep.trials import Trial
from uat.usercode import check_unchanged


def fit_pack(plan: Plan, destination: Destination, stopping: Callable[[], bool]) -> Iterator[News]:
    """Yields often, so that the caller can show progress. Once `stopping()`, it saves its state and ends."""
    for code, expected in {trial.code: trial.code_hash for trial in plan.trials if trial.code}.items():
        check_unchanged(code, expected)
    if FAMILIES[plan.trials[0].settings.model.name].fit:
        for trial, task, work in zip(plan.trials, tasks(plan.trials, 1), plan.costs, strict=True):
            if stopping():
                return
            yield News(work, (destination.finish(trial, destination.begin(trial), _solve(trial, task)),))
        return

    by_step: dict[int, list[tuple[int, Checkpoint | None]]] = {}
    for index, trial in enumerate(plan.trials):
        saved = None
        try:
            saved = read_checkpoint(destination.folder / trial.name)
        except DamagedError as error:
            yield News(message=f"{error} The trial starts again.")
        by_step.setdefault(saved.step if saved else -1, []).append((index, saved))
    for group in by_step.values():
        if stopping():
            return
        part = plan.only([index for index, _ in group])
        yield from NetworkRun(
            part, list(tasks(part.trials, None)), [saved for _, saved in group if saved], destination
        ).go(stopping)


def tasks(trials: Sequence[Trial], remember: int | None) -> Iterator[Task]:
    """Draws each trial's data, and keeps the last few samples for the trials that share them."""

    @functools.lru_cache(remember)
    def draw(source: Source, data: DataSettings, loss: str) -> tuple[Dataset, Scaling]:
        dataset = source.draw(data)
        return dataset, Scaling.fit(dataset, scale_outputs=loss == "mse")

    for trial in trials:
        assert trial.source
        yield Task(trial.settings, trial.source, *draw(trial.source, trial.settings.data, trial.settings.train.loss))


def _solve(trial: Trial, task: Task) -> Outcome:
    method, started = FAMILIES[trial.settings.model.name].fit, time.perf_counter()
    assert method
    fit = method(trial.design, task)
    costs = {"steps": 0, "seconds": round(time.perf_counter() - started, 4)}
    if "condition_number" in fit.results:
        terms = fit.results.get("trained_params", fit.design.params) // fit.design.outputs
        costs["flop"] = 2.0 * len(task.dataset.train) * terms**2

    def predict(rows: np.ndarray) -> np.ndarray:
        return fit.predict(task.x(rows))

    results = score(predict, task) | costs | fit.results
    return Outcome(fit.design, results, "closed form", fit.arrays, task, profile(predict, task))
