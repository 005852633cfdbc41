"""Deciding when each network of a pack stops, and why."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from uat.engines.pack import Pack

_BLOWN_UP = 1e3
"""A finite loss that ends this many times above where it began has diverged too."""
_IMPROVING = 0.05
"""A trial is still improving if the last quarter of its steps lowered its least loss by more than this share."""


class Ending(NamedTuple):
    name: Literal[
        "converged",
        "stalled",
        "reached_goal",
        "stopped_early",
        "plateau",
        "schedule_ended",
        "still_improving",
        "diverged",
    ]
    steps: int
    reason: str = ""
    """For a solver that has stalled."""


class Monitor:
    """Every array has an entry for each network."""

    STATE = ("first_loss", "best_val_loss", "best_step", "converged_at", "least_early", "least_late")
    """The arrays that change in training."""

    def __init__(self, pack: Pack) -> None:
        self._train = pack.settings.train
        self.has_val = np.array([len(sample.dataset.val) > 0 for sample in pack.samples])
        self._patience = np.array([trial.settings.train.patience or np.inf for trial in pack.trials])
        optimizer = pack.optimizer
        asks_for_best = np.array([trial.settings.train.keep_best for trial in pack.trials])
        wants_best = asks_for_best | np.isfinite(self._patience) | optimizer.keeps_best
        self._rate_runs_down = [
            "optim.schedule" in optimizer.keys and trial.settings.optim.schedule != "constant" for trial in pack.trials
        ]
        """If so, a loss that has stopped falling shows nothing."""
        self._keeps_best = wants_best & self.has_val
        goals = np.array([trial.settings.train.goal or np.nan for trial in pack.trials])
        self._goal_loss = (goals / [sample.scaling.largest_y_scale for sample in pack.samples]) ** 2
        """The loss at which the training RMSE has reached `train.goal`."""

        self.first_loss = np.full(len(pack), np.nan)
        self.best_val_loss = np.full(len(pack), np.inf)
        """Infinite unless the weights with the best validation loss are to be the result."""
        self.best_step = np.zeros(len(pack), np.int64)
        self.converged_at = np.full(len(pack), -1)
        """The step at which its solver found no lower point."""
        self.least_early = np.full(len(pack), np.inf)
        """The least loss in the first three quarters of the steps, and in the last."""
        self.least_late = np.full(len(pack), np.inf)

    def record(self, step: int, train_loss: np.ndarray, val_loss: np.ndarray) -> list[int]:
        """Note a logging point. Returns the networks whose weights are now the best to keep."""
        if step == 0:
            self.first_loss[:] = train_loss
        improved = self._keeps_best & (val_loss < self.best_val_loss)
        self.best_val_loss[improved] = val_loss[improved]
        self.best_step[improved] = step
        steady_loss = np.where(self.has_val, val_loss, train_loss) if self._train.batch_size else train_loss
        least = self.least_late if step > 0.75 * (self._train.steps or 0) else self.least_early
        np.fmin(least, steady_loss, out=least)
        return np.flatnonzero(improved).tolist()

    def endings(
        self, step: int, train_loss: np.ndarray, active: np.ndarray, why_not_converged: Callable[[int], str]
    ) -> dict[int, Ending]:
        """The active networks that end at this logging point."""
        out_of_patience = self._keeps_best & (step - self.best_step >= self._patience)
        reached_goal = train_loss <= self._goal_loss
        converged = self.converged_at >= 0
        stops = out_of_patience | reached_goal | converged | ~np.isfinite(train_loss) | (step == self._train.steps)
        endings = {}
        for index in active[stops[active]].tolist():
            last_step = int(self.converged_at[index]) if converged[index] else step
            early, late = self.least_early[index], self.least_late[index]
            if not -np.inf < train_loss[index] <= _BLOWN_UP * max(self.first_loss[index], 1.0):
                endings[index] = Ending("diverged", step)
            elif reached_goal[index]:
                endings[index] = Ending("reached_goal", last_step)
                self.best_val_loss[index] = np.inf  # the weights that reached it are the result
            elif converged[index]:
                why = why_not_converged(index)
                endings[index] = Ending("stalled" if why else "converged", last_step, why)
            elif out_of_patience[index]:
                endings[index] = Ending("stopped_early", step)
            elif early - _IMPROVING * abs(early) <= late < np.inf:
                endings[index] = Ending("schedule_ended" if self._rate_runs_down[index] else "plateau", step)
            else:
                endings[index] = Ending("still_improving", step)
        return endings
