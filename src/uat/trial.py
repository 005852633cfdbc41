"""A `Job` is what was asked for, and a `Trial` is what is fitted. The third form is the `Record` that it leaves."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from uat.data.dataset import Source
from uat.losses import Loss, find_loss
from uat.models.design import Design
from uat.models.network import Network
from uat.records.record import Probe
from uat.settings import AUTO, DEFAULTS, SEARCHED_KEYS, Settings, code_paths, nest


@dataclass(frozen=True, slots=True)
class Job:
    """One point of a sweep, as Hydra composed it."""

    config: Mapping[str, Any]
    overrides: tuple[str, ...] = ()
    overridden_keys: frozenset[str] = frozenset()
    """The keys that the user set by an override."""

    @classmethod
    def from_defaults(cls, changes: Mapping[str, Any]) -> Job:
        """Without Hydra: the default configuration, with these values by dotted key."""
        return cls(nest({**DEFAULTS, **changes}))


@dataclass(frozen=True, slots=True)
class Trial:
    name: str
    """Its folder: a readable label, then a hash of all that determines its result."""
    job: Job
    settings: Settings
    """Keys that do not apply hold their defaults."""
    applicable: Mapping[str, Any]
    """The settings that apply, by dotted key, and hashes of the user's files. Its record keeps these."""
    source: Source
    """Its target, ready to be sampled."""
    design: Design
    """Its model, with the size fixed."""
    start: Mapping[str, np.ndarray] | None = None
    """Under `model.start`, that trial's weights, buffers and scaling."""
    automatic: tuple[str, ...] = ()
    """The keys that were left to be worked out: as `auto`, or by default from other keys."""
    probes: tuple[Probe, ...] | None = None
    """Once its search has ended, what that tried. `settings` then hold what it chose."""

    @property
    def searched_keys(self) -> list[str]:
        return [key for key in SEARCHED_KEYS if self.applicable.get(key) == AUTO]

    @property
    def needs_search(self) -> bool:
        return self.probes is None and bool(self.searched_keys)

    @property
    def tuned(self) -> dict[str, float]:
        return {} if self.probes is None else {key: attrgetter(key)(self.settings) for key in self.searched_keys}

    @property
    def watches_validation(self) -> bool:
        """Whether its result depends on its logging points."""
        train = self.settings.train
        return bool(train.keep_best or train.patience or train.goal)

    @property
    def uses_optimizer(self) -> bool:
        """Whether an optimiser trains it. A classical method or a construction is fitted in one go."""
        return "optim.name" in self.applicable

    @property
    def net(self) -> Network:
        assert isinstance(self.design, Network)
        return self.design

    @property
    def loss(self) -> Loss:
        return find_loss(self.settings.train.loss)

    @property
    def code_paths(self) -> list[str]:
        """The import paths of all the user's code that fitting it runs."""
        return code_paths(self.applicable)


@dataclass(frozen=True, slots=True)
class Skipped:
    """A combination of settings that cannot be fitted. It gets a record with the reason."""

    name: str
    job: Job
    applicable: Mapping[str, Any]
    reason: str
