"""What is known about one finished trial."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, Literal

import msgspec

from uat.data.dataset import Column, Conventions, value_names
from uat.settings import AUTO, SEARCHED_KEYS, Settings, nest

FORMAT = 1

# Among a record's settings, beside the keys of the configuration:
FINGERPRINT = "fingerprint"
"""A hash of the user's files or values behind its target."""
CODE = "code_hash"
"""A hash of the user's code behind its model, loss and optimiser; then, from release 0.3, one of what it computes."""
OWN_SEED = "own_seed"
"""True if its module draws random values that its weights do not hold."""
START_WEIGHTS = "start_weights"
"""The checksum of the weights of `model.start`."""
START_HISTORY = "after"
"""How those were trained."""

REVISION = "revision"
"""The last fix to uat that changed the results of such trials."""

WORSE_THAN_A_CONSTANT = "It fits its own training rows worse than a constant does."

type Status = Literal["ok", "diverged", "skipped", "failed"]


def target_label(settings: Mapping[str, Any]) -> str:
    """A short name: a table goes by that of its file, and a simulator by its import path."""
    if "target.path" in settings:
        return PurePath(settings["target.path"]).stem[:30]
    return str(settings.get("target.fn") or settings["target.name"])


def hash_of(trial: str) -> str:
    """The end of a trial's name, which is its identity. The label before it may differ between releases."""
    return trial.rpartition("-")[2]


def common_tune(records: Sequence[Record]) -> list[str]:
    """The keys that every one of their commands tuned. Any other is then kept apart."""
    return [key for key in records[0].tune if all(key in record.tune for record in records)]


class Curve(msgspec.Struct, frozen=True):
    """The loss on standardised outputs during training. A loss that is missing or not finite is None."""

    step: list[int] = []
    train: list[float | None] = []
    val: list[float | None] = []


class Profile(msgspec.Struct, frozen=True):
    """A fit of one input, inside and beyond the domain."""

    x: Sequence[float]
    fit: Sequence[float | None]
    truth: Sequence[float | None]
    data_x: Sequence[float]
    data_y: Sequence[float]


class Probe(msgspec.Struct, frozen=True, array_like=True):
    """A run that helped to choose a trial's learning rate, weight decay or frequency."""

    steps: int
    lr: float
    weight_decay: float
    val_loss: float | None
    """None if it diverged."""
    seconds: float
    frequency: float | None = None
    """If that was chosen too."""


class Record(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    trial: str
    """The name of its folder."""
    status: Status
    reason: str = ""
    """Why the status is not `ok`. If it is, why a solver stalled, or `WORSE_THAN_A_CONSTANT`."""
    settings: dict[str, Any]
    """The settings that apply to it, by dotted key. One that a search chose is `auto`."""
    automatic: tuple[str, ...] = ()
    """The keys that were left to be worked out: as `auto`, or by default from other keys."""
    tuned: dict[str, float] = {}
    """The values that a search chose, and below it the runs that it tried."""
    probes: tuple[Probe, ...] = ()
    swept: list[str] = []
    tune: list[str] = []
    command: str = ""
    typed_in: str = ""
    """The folder in which the command was typed, and so where its relative paths start."""
    time: float = 0.0
    """When it ended, in seconds since 1970."""
    inputs: tuple[Column, ...] = ()
    outputs: tuple[Column, ...] = ()
    notes: tuple[str, ...] = ()
    """How its table was read."""
    conventions: Conventions | None = None
    """How to read new rows. Release 0.1 kept none."""
    rows: tuple[int, int, int] | None = None
    """How many rows were for training, validation and test."""
    extent: list[list[float]] = []
    """The lower ends of the inputs' training range, and the upper ones."""
    spread: float = 1.0
    """The largest standard deviation of an output over the training rows."""
    spreads: tuple[float, ...] = ()
    """Each output's, if they are scored apart."""
    design: dict[str, Any] = {}
    """All that is needed to build the model, apart from its weights."""
    results: dict[str, float | int | str | None] = {}
    """Sizes, scores and costs, by column name."""
    is_worse_than_a_constant: bool = False
    """On its own training rows."""
    extremes: int = 0
    """How many points beyond the validation and test rows count in its largest errors."""
    test_shares: list[list[float]] = []
    """If seeds may share their test rows: for each output, how the squared test error divides among blocks of rows."""
    curve: Curve = Curve()
    profile: Profile | None = None
    weights_crc32c: int | None = None
    environment: dict[str, str] = {}

    @property
    def values(self) -> dict[str, Any]:
        """Its settings as they were used. If it failed before its search ended, the searched ones are left out."""
        values = self.settings | self.tuned
        for key in SEARCHED_KEYS:
            if values.get(key) == AUTO:
                del values[key]
        return values

    @property
    def uses_optimizer(self) -> bool:
        return "optim.name" in self.settings

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Of one row. Only images have several axes."""
        return (self.conventions and self.conventions.shape) or (len(value_names(self.inputs)),)

    def typed_settings(self) -> Settings:
        return msgspec.convert(nest(self.values), Settings)
