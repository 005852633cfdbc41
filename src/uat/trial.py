"""A `Job` is what was asked for, and a `Trial` is what is fitted. It trains in a `Pack`, and leaves a `Record`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from uat.data.dataset import Source
from uat.losses import Loss, find_loss
from uat.models.design import Design
from uat.models.families import FAMILIES
from uat.models.network import Network
from uat.optim.optimizers import OPTIMIZERS, Optimizer
from uat.records.record import Probe
from uat.settings import AUTO, DEFAULTS, SEARCHED_KEYS, Settings, by_key, code_paths, nest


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
    settings: Settings
    """A value that a search is yet to choose is `auto`."""
    source: Source
    """Its target, ready to be sampled."""
    design: Design
    """Its model, with the size fixed."""
    start: Mapping[str, np.ndarray] | None = None
    """The weights and buffers to start from, with any scaling that they need."""
    searched: tuple[str, ...] = ()
    """The keys that a search has chosen."""
    probes: tuple[Probe, ...] = ()
    """The runs that it tried."""
    given_loss: Loss | None = None
    given_optimizer: Optimizer | None = None
    """A caller's own objects, in place of those that the settings name."""

    # For its folder and its record:
    name: str = ""
    """A readable label, then a hash of `to_dict()`."""
    keys: tuple[str, ...] = ()
    """The settings that apply to it. The others hold their defaults."""
    automatic: tuple[str, ...] = ()
    """Those that were left to be worked out: as `auto`, or by default from other keys."""
    hashes: Mapping[str, Any] = field(default_factory=dict)
    """What else determines its result, such as the user's data and code."""
    job: Job | None = None
    """What was typed. It is only copied into the folder, as Hydra would."""

    def to_dict(self) -> dict[str, Any]:
        """All that determines its result, by dotted key. What a search chooses is a result, and so stays `auto`."""
        values = by_key(self.settings) | dict.fromkeys(self.searched, AUTO)
        return {**{key: values[key] for key in self.keys}, **self.hashes}

    @property
    def keys_to_search(self) -> list[str]:
        return [key for key in SEARCHED_KEYS if attrgetter(key)(self.settings) == AUTO]

    @property
    def tuned(self) -> dict[str, float]:
        return {key: attrgetter(key)(self.settings) for key in self.searched}

    @property
    def watches_validation(self) -> bool:
        """Whether its result depends on its logging points."""
        train = self.settings.train
        return bool(train.keep_best or train.patience or train.goal)

    @property
    def uses_optimizer(self) -> bool:
        """Whether an optimiser trains it. A classical method or a construction is fitted in one go."""
        return not FAMILIES[self.settings.model.name].solve

    @property
    def net(self) -> Network:
        assert isinstance(self.design, Network)
        return self.design

    @property
    def loss(self) -> Loss:
        return self.given_loss or find_loss(self.settings.train.loss)

    @property
    def optimizer(self) -> Optimizer:
        return self.given_optimizer or OPTIMIZERS[self.settings.optim.name]

    @property
    def code_paths(self) -> list[str]:
        """The import paths of all the user's code that fitting it runs."""
        return code_paths(by_key(self.settings))


@dataclass(frozen=True, slots=True)
class Skipped:
    """A combination of settings that cannot be fitted. It gets a record with the reason."""

    name: str
    job: Job | None
    settings: Mapping[str, Any]
    """By dotted key."""
    reason: str
