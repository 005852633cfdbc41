"""Running a task, and giving the caller's module the best weights that it found."""

import contextlib
import dataclasses
import math
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy.linalg  # noqa: F401 (a limit on threads reaches only the libraries that are loaded)
import threadpoolctl
import torch
from torch import nn

from uat.engines.choice import engine_for_one
from uat.engines.engine import Engine
from uat.errors import UatError
from uat.fitting.fit import Fit
from uat.fitting.loop import Training
from uat.fitting.metrics import Observation
from uat.fitting.scores import is_worse_than_a_constant
from uat.in_place.noise import step_before_noise
from uat.in_place.task import State, Task
from uat.models.modules import state_of
from uat.progress_bar import Bar
from uat.records.record import WORSE_THAN_A_CONSTANT
from uat.settings import with_values
from uat.threads import using_cores
from uat.trial import Trial

_ROUNDING = 1e-11
"""Of two scores that differ by less than this share, the later has the more precise weights."""
_MOSTLY_ROUNDING = 100.0
"""A ratio of losses."""
_CROSS_VALIDATED = "Further steps fit held-out rows worse, as they do on noisy data. validation=False trains on."


@dataclass(frozen=True)
class FitResult:
    ended: str
    """Why training ended: as in a sweep's `ended` column, `out_of_time`, `cross_validated` or `at_rounding`."""
    rmse: float
    """Of the module as it is now, in evaluation mode, on the training rows or the residuals."""
    step: int
    """The step whose weights it has."""
    backend: str
    """The engine that trained it: `kernel` if it was recognised as an MLP, and else mostly `torch`."""
    history: pd.DataFrame = field(repr=False)
    """A row for each logging point, with the module measured in its own precision."""
    reason: str = ""
    """More on how it ended, if all is not plain."""


class _History:
    def __init__(self, task: Task, module: nn.Module) -> None:
        self._task, self.started = task, time.perf_counter()
        self.rows: list[dict[str, float]] = []
        self.best_state: State = {}
        self.best_row: dict[str, float] = {}
        self._lowest = math.inf
        own = state_of(module)
        self.add(0, {name: own[name].detach().clone() for name in task.state_of(task.start)})
        if not self.best_state:
            raise UatError("The module's outputs are not finite at its initial weights.")

    def add(self, step: int, state: State) -> None:
        scores = self._task.measure(state)
        self.rows.append({"step": step, "seconds": time.perf_counter() - self.started, **scores})
        if (score := list(scores.values())[-1]) < self._lowest * (1 + math.copysign(_ROUNDING, score)):
            self._lowest, self.best_state, self.best_row = min(score, self._lowest), state, self.rows[-1]

    def add_present(self, training: Training) -> None:
        arrays = self._task.net.unpack(training.trainer.get_weights(0)) | training.trainer.buffers(0)
        self.add(training.endings[0].steps if training.endings else training.step, self._task.state_of(arrays))


@contextlib.contextmanager
def _numerics() -> Iterator[None]:
    """Torch's threads and BLAS's would spin against each other, and rounding would depend on their number."""
    one_blas_thread = threadpoolctl.threadpool_limits(1, user_api="blas")
    with one_blas_thread, np.errstate(all="ignore"), using_cores(torch.get_num_threads()):
        yield


def train(
    module: nn.Module, task: Task, trial: Trial, seconds: float | None, progress: bool, cross_validates: bool
) -> FitResult:
    """After an error the module is as it was. After Ctrl-C it has the best weights so far."""
    with _numerics():
        engine = _loaded_engine(task, trial)
        history = _History(task, module)
        deadline = history.started + (math.inf if seconds is None else seconds)
        bar = Bar(
            desc=trial.settings.optim.name,
            total=trial.settings.train.steps,
            disable=not progress,
            mininterval=0.1 if sys.stderr.isatty() else 5.0,
            unit="step",
        )
        try:
            with bar:
                halfway = (history.started + deadline) / 2
                last_step = step_before_noise(task, trial, engine, halfway) if cross_validates else None
                ended, reason = _run(task, trial, engine, deadline, last_step, history, bar)
        except KeyboardInterrupt:
            _load(module, history.best_state)
            raise
    _load(module, history.best_state)
    best = history.best_row
    if "train_loss" in best and is_worse_than_a_constant(best["train_loss"], task.sample):
        reason = f"{reason} {WORSE_THAN_A_CONSTANT}".strip()
        print(f"uat.fit: {WORSE_THAN_A_CONSTANT}", file=sys.stderr)
    return FitResult(ended, best["train_rmse"], int(best["step"]), engine.name, pd.DataFrame(history.rows), reason)


def _loaded_engine(task: Task, trial: Trial) -> Engine:
    """The one that works here, compiled, so that this does not use up the caller's time."""
    event = next(iter(Fit([trial], task.device, engine_for_one(trial, task.device), samples=[task.sample])))
    if event.message:
        print(event.message, file=sys.stderr)
    assert event.training
    return event.training.engine


def _run(
    task: Task, trial: Trial, engine: Engine, deadline: float, last_step: int | None, history: _History, bar: Bar
) -> tuple[str, str]:
    """Returns how it ended, and any reason. `last_step` is any that cross-validation chose.

    A search for the learning rate may take half of the time, and then the best so far is taken.
    """
    if last_step is not None:
        trial = dataclasses.replace(trial, settings=with_values(trial.settings, {"train.log_every": 1}))
    fit, halfway = Fit([trial], task.device, engine, samples=[task.sample]), (time.perf_counter() + deadline) / 2
    for event in fit:
        training = event.training
        assert training
        if event.is_probe:
            bar.set_postfix_str(f"choosing the learning rate, probe {len(fit.probes[0]) + 1}", refresh=False)
            bar.update(0)
            if time.perf_counter() > halfway:
                fit.end_search()
            continue
        is_late = time.perf_counter() > deadline
        if training.step and (event.observation or is_late):
            history.add_present(training)
            bar.set_postfix_str(f"RMSE {history.rows[-1]['train_rmse']:.2e}", refresh=False)
        bar.update(training.step - bar.n)
        if training.step == last_step:
            return "cross_validated", _CROSS_VALIDATED
        if event.ended:
            return training.endings[0].name, training.endings[0].reason
        if event.observation and _is_at_rounding(trial, event.observation, history.rows[-1]):
            return "at_rounding", ""
        if is_late:
            break
    return "out_of_time", ""


def _is_at_rounding(trial: Trial, observation: Observation, own_scores: dict[str, float]) -> bool:
    """Whether the module's error is mostly that of rounding the trained weights, so that more steps cannot help it."""
    is_on_all_rows = trial.settings.train.batch_size is None
    return (
        is_on_all_rows
        and own_scores.get("train_loss", 0.0) > _MOSTLY_ROUNDING * observation.metrics["loss/train"][0] > 0
    )


@torch.no_grad()
def _load(module: nn.Module, state: State) -> None:
    own = state_of(module)
    for name, tensor in state.items():
        own[name].copy_(tensor)
