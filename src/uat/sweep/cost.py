"""Rough times in seconds on one core. They balance the packs and pace the progress bar."""

from uat.models.architecture import Architecture
from uat.models.families import FAMILIES
from uat.models.network import Network
from uat.sweep.trials import Trial
from uat.training.methods import METHODS

_PER_TRIAL = 1e-3
"""Scoring it and writing its files."""


def values(trial: Trial) -> int:
    """Rows times columns of its data."""
    assert trial.design and trial.source
    return sum(trial.source.sizes(trial.settings.data)) * (trial.design.inputs + trial.design.outputs)


def cost(trial: Trial) -> float:
    assert trial.design and trial.source
    net, train, family = trial.design, trial.settings.train, FAMILIES[trial.settings.model.name]
    rows, val, test = trial.source.sizes(trial.settings.data)
    fixed = _PER_TRIAL + 5e-9 * values(trial)
    if family.fit or not isinstance(net, Network):
        return fixed + _PER_TRIAL + family.seconds(net, rows)
    per_point = 6.0 * net.params + (
        60 if isinstance(net, Architecture) and net.unit.function in ("relu", "identity") else 150
    ) * sum(net.widths)
    per_point *= (2 if trial.settings.dtype == "float64" else 1) / 1e11
    gradient = per_point * (min(train.batch_size or rows, rows) + 32)
    step = METHODS[trial.settings.optim.name].step_seconds(net.params, rows * net.outputs, gradient)
    return fixed + (train.steps or 0) * step + per_point * (rows + val + test)
