"""The fixes to uat that changed results. A trial that one affects gets a new hash, so that no older result is reused.

To add one, give it the next number. Never change those of a release.
"""

from collections.abc import Callable

from uat.optim.optimizers import Solver
from uat.trial import Trial


def _ignored_its_gain(trial: Trial) -> bool:
    model = trial.settings.model
    return bool(model.init_gain) and model.init in ("he", "glorot", "lecun", "torch")


def _took_unbounded_steps(trial: Trial) -> bool:
    return trial.settings.model.name == "boosted_trees" and trial.loss.classifies


def _said_converged_unchecked(trial: Trial) -> bool:
    return trial.uses_optimizer and isinstance(trial.optimizer, Solver)


_AFFECTS: dict[int, Callable[[Trial], bool]] = {
    1: _ignored_its_gain,
    2: _took_unbounded_steps,
    3: _said_converged_unchecked,
}


def revision_of(trial: Trial) -> int:
    """The last that affects it, or 0."""
    return max((number for number, affects in _AFFECTS.items() if affects(trial)), default=0)
