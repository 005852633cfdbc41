"""Every setting, with its default and its valid range. `docs/configuration.md` explains each."""

import dataclasses
import math
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import msgspec
from msgspec import Meta

from uat.errors import UatError, nearest
from uat.usercode import is_import_path

MAX_ROWS = 50_000_000
MAX_PARAMS = 100_000_000
MAX_DEPTH = 1000
MAX_DEGREE = 1000
MAX_GRID = 1000
SIZE_KEYS = ("model.width", "model.params", "model.degree", "model.knots", "model.trees")
ARGUMENT_KEYS = ("model.activation_args", "model.factory_args", "optim.args")
CODE_KEYS = ("model.factory", "model.activation", "train.loss", "optim.cls", "data.sampling")
"""The keys that may name code of the user's, which runs wherever the trial is fitted."""
LOGGING_KEYS = ("train.log_weights", "train.log_fit")
"""These change no result, and so are no part of a trial's identity."""
POINTWISE_GOALS = ("train.goal_max", "train.goal_relative")

AUTO = "auto"
SEARCHED_KEYS = ("optim.lr", "optim.weight_decay", "model.frequency")
AUTO_KEYS = ("data.n_train", "data.sampling", *SEARCHED_KEYS, "train.batch_size", "train.keep_best")
"""These are `auto` by default. `sweep/trials/automatic.py` works them out, or leaves them to a search."""
_CONFIG_DEFAULTS = dict.fromkeys(AUTO_KEYS, AUTO) | {"model.least_squares": True}
"""Where a configuration's default is not that of the dataclass, which is what a record means by leaving the key out."""

Count = Annotated[int, Meta(ge=1, le=10**9)]
Rows = Annotated[int, Meta(ge=0, le=MAX_ROWS)]
Seed = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Fraction = Annotated[float, Meta(ge=0, lt=1)]
Auto = Literal["auto"]
"""For a value that a search on validation rows is yet to choose."""
type Bound = float | str
"""An end of an interval: a number, or a constant formula such as `2*pi`."""


@dataclass(frozen=True)
class TargetSettings:
    name: str = "exp_sin"
    expr: str | None = None
    domain: tuple[tuple[Bound, ...] | Bound, ...] | None = None
    dim: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    folds: Annotated[int, Meta(ge=1, le=40)] = 4
    hidden: tuple[Annotated[int, Meta(ge=1, le=4096)], ...] = (3, 3)
    seed: Seed = 0
    fn: str | None = None
    path: str | None = None
    y: str | tuple[str, ...] | None = None
    x: str | tuple[str, ...] | None = None
    text: str | tuple[str, ...] | None = None
    drop: str | tuple[str, ...] | None = None
    test_path: str | None = None
    sheet: str | None = None
    header: Annotated[int, Meta(ge=0)] | None = None
    """`false` is held as 0, since a key that is false counts as not set."""
    rows: tuple[Count, Count] | None = None
    decimal: Literal["point", "comma"] | None = None
    missing: tuple[float, ...] | None = None


@dataclass(frozen=True)
class DataSettings:
    n_train: Annotated[int, Meta(ge=1, le=MAX_ROWS)] = 1024
    n_val: Rows = 512
    n_test: Rows = 2048
    noise: NonNegative = 0.0
    sampling: str = "uniform"
    seed: Seed | None = None
    log: str | tuple[str, ...] | None = None
    beyond: Annotated[float, Meta(ge=0, le=100)] | None = None
    nudge: float | None = None
    val_fraction: Fraction = 0.15
    test_fraction: Fraction = 0.15
    split: Literal["auto", "random", "group", "ordered"] = "auto"
    group: str | tuple[str, ...] | None = None

    @property
    def fills_domain(self) -> bool:
        """Whether a function's points are spread over its domain. Otherwise they follow a distribution of their own."""
        return self.sampling in ("uniform", "sobol", "faces", "grid")


@dataclass(frozen=True)
class ModelSettings:
    name: str = "mlp"
    depth: Annotated[int, Meta(ge=1, le=MAX_DEPTH)] | None = None
    width: Count | Annotated[tuple[Count, ...], Meta(max_length=MAX_DEPTH)] = 32
    params: Annotated[int, Meta(ge=1, le=MAX_PARAMS)] | None = None
    aspect: Annotated[float, Meta(gt=0, le=10**6)] | None = None
    start: str | None = None
    activation: str = "relu"
    init: str = "auto"
    init_gain: Positive | None = None
    gated: bool = False
    residual: bool = False
    norm: Literal["none", "layer", "rms"] = "none"
    activation_args: str | None = None
    """As JSON, which can be hashed. So is `factory_args`."""
    factory: str | None = None
    factory_args: str | None = None
    grid: Annotated[int, Meta(ge=1, le=MAX_GRID)] = 10
    spline_degree: Annotated[int, Meta(ge=1, le=15)] = 3
    frequency: Annotated[float, Meta(gt=0, le=10**6)] | Auto = 1.0
    construction: str = "auto"
    weights: str | None = None
    degree: Annotated[int, Meta(ge=0, le=MAX_DEGREE)] = 3
    knots: Annotated[int, Meta(ge=2, le=10**9)] = 8
    least_squares: bool = False
    weight_decay: NonNegative = 0.0
    trees: Count = 100
    leaves: Annotated[int, Meta(ge=2, le=10**6)] = 8
    shrinkage: Annotated[float, Meta(gt=0, le=1)] | None = None


@dataclass(frozen=True)
class OptimSettings:
    name: str = "adam"
    lr: Positive | Auto = 1e-2
    weight_decay: NonNegative | Auto = 0.0
    schedule: Literal["cosine", "constant", "linear", "exponential", "step"] = "cosine"
    warmup: Fraction = 0.0
    momentum: Fraction = 0.9
    beta1: Fraction = 0.9
    beta2: Fraction = 0.999
    eps: Annotated[float, Meta(ge=1e-30)] = 1e-8
    cls: str | None = None
    args: str | None = None
    """As JSON."""


@dataclass(frozen=True)
class TrainSettings:
    steps: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    batch_size: Count | None = None
    keep_best: bool = False
    patience: Count | None = None
    goal: Positive | None = None
    goal_max: Positive | None = None
    goal_relative: Positive | None = None
    loss: str = "mse"
    log_every: Count | None = None
    matmul: Literal["tf32", "bfloat16"] | None = None
    log_weights: bool = False
    log_fit: bool = False


@dataclass(frozen=True)
class Settings:
    """What determines one trial's result."""

    target: TargetSettings = TargetSettings()
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    optim: OptimSettings = OptimSettings()
    train: TrainSettings = TrainSettings()
    seed: Seed = 0
    dtype: Literal["auto", "float32", "float64"] = "auto"
    backend: Literal["auto", "torch", "graph", "triton"] = "auto"


@dataclass(frozen=True)
class RayOptions:
    address: str | None = None


@dataclass(frozen=True)
class SlurmOptions:
    partition: str | None = None
    account: str | None = None
    minutes: Count = 60
    memory_gb: Positive = 4.0
    arguments: tuple[str, ...] = ()
    cluster: Literal["slurm", "local"] = "slurm"


@dataclass(frozen=True)
class Options:
    """How a sweep runs. These are the same for all of its trials."""

    device: str = "auto"
    workers: Count | None = None
    report: bool = True
    tune: tuple[str, ...] = ("optim.lr", "optim.weight_decay", "model.weight_decay")
    progress: bool = True
    dry_run: bool = False
    fail_fast: bool = False
    checkpoint_seconds: NonNegative = 30.0
    executor: Literal["local", "ray", "slurm"] = "local"
    ray: RayOptions = RayOptions()
    slurm: SlurmOptions = SlurmOptions()


def listed(value: str | Sequence[str] | None) -> tuple[str, ...]:
    """A setting that takes one name or several."""
    return (value,) if isinstance(value, str) else tuple(value or ())


def defaults() -> dict[str, Any]:
    """The whole configuration, as plain containers."""
    settings, options = (msgspec.json.decode(msgspec.json.encode(each)) for each in (Settings(), Options()))
    return nest(flatten(settings | options) | _CONFIG_DEFAULTS)


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    """Name the values in the configuration's sections by dotted keys."""

    def items() -> Iterator[tuple[str, Any]]:
        for section, value in nested.items():
            if isinstance(value, Mapping):
                yield from ((f"{section}.{key}", item) for key, item in value.items())
            else:
                yield section, value

    return dict(items())


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `flatten`."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    return nested


DEFAULTS: Mapping[str, Any] = flatten(defaults())
"""By dotted key."""


def _key_types(kind: type, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field in dataclasses.fields(kind):
        if isinstance(field.type, type) and dataclasses.is_dataclass(field.type):
            yield from _key_types(field.type, f"{field.name}.")
        else:
            yield prefix + field.name, field.type


KEY_TYPES = dict(_key_types(Settings)) | dict(_key_types(Options))
OPTION_KEYS = frozenset(dict(_key_types(Options)))
_SETTING_KEYS = tuple(key for key in KEY_TYPES if key not in OPTION_KEYS)
_read_all = operator.attrgetter(*_SETTING_KEYS)


def by_key(settings: Settings) -> dict[str, Any]:
    """Every setting, by dotted key."""
    return dict(zip(_SETTING_KEYS, _read_all(settings), strict=True))


def is_users_code(value: str) -> bool:
    """Whether a setting is an import path, other than that of one of torch's optimisers."""
    return is_import_path(value) and not re.fullmatch(r"torch\.optim\.[A-Z]\w+", value)


def code_paths(settings: Mapping[str, Any]) -> list[str]:
    """The import paths of the user's code among settings by dotted key, apart from a simulator."""
    return [settings[key] for key in CODE_KEYS if is_users_code(settings.get(key) or "")]


def with_values(settings: Settings, values: Mapping[str, Any]) -> Settings:
    """A copy with other values for some dotted keys."""
    sections = {name: dataclasses.replace(getattr(settings, name), **new) for name, new in nest(values).items()}
    return dataclasses.replace(settings, **sections)


def as_configured(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """A record's settings as a configuration holds them: without its hashes, and with dictionaries for arguments."""
    unset: dict[str, Any] = {}
    if "optim.name" in recorded:
        unset = {"train.batch_size": None, "train.keep_best": False}
    if recorded["model.name"] == "piecewise_linear":
        unset = {"model.least_squares": False}
    return unset | {
        key: msgspec.json.decode(value) if key in ARGUMENT_KEYS else value
        for key, value in recorded.items()
        if key in KEY_TYPES
    }


def unknown_key(key: str) -> UatError:
    """The error for a key that is not in the configuration."""
    in_a_section = [known for known in KEY_TYPES if known.endswith(f".{key}")]
    hint = f"Did you mean {in_a_section[0]!r}?" if in_a_section else nearest(key, KEY_TYPES)
    return UatError(f"Unknown key {key!r}. {hint.partition(' Choose')[0]} `uat train --help` lists the keys.")


def check_tune(keys: list[str]) -> list[str]:
    for key in keys:
        if key not in _SETTING_KEYS:
            raise unknown_key(key)
        if key.startswith(("target.", "data.")) or key in (
            "seed",
            "train.loss",
            "model.name",
            *SIZE_KEYS,
            "model.depth",
        ):
            raise UatError(
                f"tune cannot hold {key}: it sets the problem, the seed or the size, which the report compares."
            )
    return keys


class Parsed(NamedTuple):
    settings: Settings
    options: Options
    automatic: tuple[str, ...]
    """The keys that are `auto`. In `settings` they hold the dataclass's default."""


def parse(config: Mapping[str, Any]) -> Parsed:
    """Check a composed configuration."""
    flat = flatten(config)
    automatic = tuple(key for key in AUTO_KEYS if flat.get(key) == AUTO)
    for key in automatic:
        del flat[key]
    if isinstance(flat.get("tune"), str | None):
        flat["tune"] = listed(flat.get("tune"))
    if flat.get("target.header") is True:
        raise UatError("target.header is the number of the header's line, as in target.header=1, or false.")
    if flat.get("target.header") is False:
        flat["target.header"] = 0
    for key in ARGUMENT_KEYS:
        if flat.get(key) is not None:
            if not isinstance(flat[key], Mapping):
                raise UatError(f"{key} must be a dictionary, as in {key}={{a:1}}.")
            flat[key] = msgspec.json.encode(flat[key], order="sorted").decode() if flat[key] else None
    for key, value in flat.items():
        if key not in KEY_TYPES:
            raise unknown_key(key)
        if isinstance(value, float) and not math.isfinite(value):
            raise UatError(f"{key}={value} is not a finite number.")
    config = nest(flat)
    try:
        settings = msgspec.convert(config, Settings, strict=False)
        return Parsed(settings, msgspec.convert(config, Options, strict=False), automatic)
    except msgspec.ValidationError as error:
        raise _explain(str(error), flat) from None


def _explain(message: str, flat: Mapping[str, Any]) -> UatError:
    """Reword msgspec's "Expected `int` >= 1 - at `$.model.width`"."""
    problem, _, place = message.rpartition(" - at `$.")
    key = re.split(r"[\[`]", place)[0]
    kind, value = KEY_TYPES.get(key), flat.get(key)
    if get_origin(kind) is Literal:
        return UatError(f"Unknown {key} {value!r}. {nearest(str(value), get_args(kind))}")
    problem = problem.replace("`", "").replace("array", "list").replace(" | ", " or ")
    if key in AUTO_KEYS:
        problem = re.sub(r"Invalid enum value.*", "Expected float", problem.replace(" or str", ""))
    or_auto = f" It may also be {AUTO}." if key in AUTO_KEYS else ""
    return UatError(f"{key}={'null' if value is None else value} is not valid. {problem}.{or_auto}")
