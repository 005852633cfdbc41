"""The time and memory that trials need in a given placement, and which of them can share a pack there."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from uat.engines.engine import Engine, has_update_rule
from uat.engines.pack import shared_settings
from uat.models.families import FAMILIES
from uat.sweep.machine import Machine
from uat.sweep.memory import data_bytes
from uat.trial import Trial

HOST_SECONDS = 1e-3
"""For scoring a trial and writing its files."""
_SECONDS_PER_VALUE = 5e-9


class Placement(NamedTuple):
    engine: Engine | None
    """None for methods that need no training."""
    on_gpu: bool

    @property
    def device(self) -> str:
        """Its kind. Which of several GPUs a pack gets is left to the executor."""
        return "cuda" if self.on_gpu else "cpu"


def pack_key(trial: Trial, placement: Placement) -> Hashable:
    """Trials with equal keys may share a pack."""
    if placement.engine is None:
        return id(trial.source), trial.settings.model.name
    if trial.net.stochastic or not has_update_rule(trial):
        return trial.name
    return id(trial.source), shared_settings(trial.settings), placement.engine.pack_key(trial, placement.device)


def sharing_groups(trials: Sequence[Trial], placements: Mapping[str, Placement]) -> list[tuple[Placement, list[Trial]]]:
    """The trials that could all be in one pack, if packs had no limits."""
    groups: dict[tuple[Placement, Hashable], list[Trial]] = {}
    for trial in trials:
        groups.setdefault((placements[trial.name], pack_key(trial, placements[trial.name])), []).append(trial)
    return [(placement, group) for (placement, _), group in groups.items()]


def group_seconds(group: Sequence[Trial], placement: Placement, machine: Machine) -> list[float]:
    """Each trial's share of the time that a sharing group takes."""
    if placement.engine:
        fitting = placement.engine.seconds(group, placement.device)
        slowest = placement.engine.seconds_alone(group[fitting.index(max(fitting))])
        idling = max(slowest - sum(fitting), 0.0) / len(group)
        fitting = [seconds + idling for seconds in fitting]
    else:
        fitting = list(map(_closed_form_seconds, group))
    slowdown = machine.gpus.speeds.slowdown(placement.engine, placement.on_gpu, group[0].settings.dtype)
    return [
        slowdown * seconds + HOST_SECONDS + _SECONDS_PER_VALUE * sample_size(trial)
        for trial, seconds in zip(group, fitting, strict=True)
    ]


def trial_seconds(trials: Sequence[Trial], placements: Mapping[str, Placement], machine: Machine) -> dict[str, float]:
    """By trial name."""
    return {
        trial.name: seconds
        for placement, group in sharing_groups(trials, placements)
        for trial, seconds in zip(group, group_seconds(group, placement, machine), strict=True)
    }


def sample_size(trial: Trial) -> int:
    return sum(trial.source.sizes(trial.settings.data)) * (trial.design.inputs + trial.design.outputs)


def _closed_form_seconds(trial: Trial) -> float:
    rows, _, _ = trial.source.sizes(trial.settings.data)
    return HOST_SECONDS + FAMILIES[trial.settings.model.name].seconds(trial.design, rows)


def model_bytes(trial: Trial, engine: Engine | None) -> float:
    if engine:
        return engine.bytes(trial)
    return FAMILIES[trial.settings.model.name].bytes(trial.design, trial.settings, trial.source)


def trial_bytes(trial: Trial, engine: Engine | None) -> float:
    """Alone in its pack."""
    return model_bytes(trial, engine) + data_bytes(trial)
