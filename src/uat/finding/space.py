"""What is searched: a series for each kind of model, with the sizes that it may take."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from uat.data.dataset import Source
from uat.errors import InfeasibleError, UatError
from uat.models.families import FAMILIES, size_key_of, size_model
from uat.report.groups import is_problem
from uat.settings import MAX_DEGREE, MAX_GRID, OPTION_KEYS, Settings, flatten, nest, parse, with_values
from uat.sweep.trials.resolve import resolve
from uat.trial import Job

FAMILIES_SEARCHED = ("mlp", "polynomial", "spline", "piecewise_linear", "random_features", "boosted_trees")
ACTIVATIONS_SEARCHED = ("gelu", "tanh", "swiglu", "sin", "relu")
DEPTHS_SEARCHED = (1, 2, 3)
LARGEST_NETWORK = 5000
LARGEST_CLASSICAL = 20_000
_RANGES = {"model.degree": (0, MAX_DEGREE), "model.grid": (1, MAX_GRID), "model.knots": (2, LARGEST_CLASSICAL)}
_GROWTH = 1.06
"""From one size to the next, once that is more than adding 1."""
_NARROW = 12
_NOT_FOR_A_SEARCH = ("model.start", "model.aspect", "train.goal", "train.goal_max", "train.goal_relative", "dry_run")


class Size(NamedTuple):
    params: int
    values: Mapping[str, Any]
    """The setting that gives it."""


@dataclass(frozen=True, eq=False)
class Series:
    job: Job
    settings: Settings
    config: Mapping[str, Any]
    sizes: Sequence[Size]
    """Rising."""

    @property
    def family(self) -> str:
        return self.settings.model.name

    @property
    def is_trained(self) -> bool:
        return "optim.name" in self.config

    @property
    def kind(self) -> str:
        """Its name, without the depth."""
        return " ".join(filter(None, [self.config.get("model.activation"), self.family]))

    @property
    def depth(self) -> int | None:
        return self.config.get("model.depth")


def changed(job: Job, values: Mapping[str, Any]) -> Job:
    """With these values for the keys that the user has not given."""
    new = {key: value for key, value in values.items() if not is_given(job, key)}
    words = (f"{key.removesuffix('.name')}={value}".replace(" ", "") for key, value in new.items())
    return Job(nest(flatten(job.config) | new), (*job.overrides, *words), job.overridden_keys)


def is_given(job: Job, key: str) -> bool:
    return not job.overridden_keys.isdisjoint((key, key.removesuffix(".name")))


def check_typed(jobs: Sequence[Job]) -> None:
    configs = [flatten(job.config) for job in jobs]
    for key in configs[0]:
        is_shared = is_problem(key) or key in ("seed", "data.seed") or key in OPTION_KEYS
        if is_shared and any(config[key] != configs[0][key] for config in configs):
            raise UatError(f"uat find solves one problem, so {key.removesuffix('.name')} cannot take several values.")
    for key in _NOT_FOR_A_SEARCH:
        if is_given(jobs[0], key):
            raise UatError(f"uat find cannot take {key}.")


def every_kind(jobs: Sequence[Job]) -> list[Job]:
    """The user's jobs, each with every family, activation and depth that they leave open."""
    typed = {key for key in jobs[0].overridden_keys if key.startswith("model.")} - {"model.name", "model.params"}
    families = [name for name in FAMILIES_SEARCHED if typed <= {*FAMILIES[name].keys, FAMILIES[name].size_key}]
    choices = itertools.product(families or FAMILIES_SEARCHED, ACTIVATIONS_SEARCHED, DEPTHS_SEARCHED)
    keys = "model.name", "model.activation", "model.depth"
    return [changed(job, dict(zip(keys, choice, strict=True))) for choice in choices for job in jobs]


def all_series(jobs: Sequence[Job], source: Source) -> list[Series]:
    """Jobs that differ only in size are one series, and in keys that do not apply to them one job."""
    found: dict[str, Series] = {}
    for job in jobs:
        settings = parse(job.config).settings
        size_key, config = size_key_of(settings.model.name, settings.model.width), resolve(settings)
        identity = repr({key: value for key, value in config.items() if key not in (size_key, "model.params")})
        is_fixed = not size_key or is_given(job, size_key) or "model.params" in config
        if is_fixed or identity not in found:
            sizes = [*found[identity].sizes] if identity in found else []
            sizes += _given_size(settings, config, source) if is_fixed else _sizes(settings, size_key, source)
            by_params = {size.params: size for size in sizes}
            found[identity] = Series(job, settings, config, [by_params[each] for each in sorted(by_params)])
    return [series for series in found.values() if series.sizes]


def _given_size(settings: Settings, config: Mapping[str, Any], source: Source) -> Iterator[Size]:
    keys = size_key_of(settings.model.name, settings.model.width) or "model.params", "model.params"
    try:
        yield Size(size_model(settings.model, source).params, {key: config[key] for key in keys if key in config})
    except InfeasibleError:
        return


def _values(key: str, depth: int) -> Iterator[int | tuple[int, ...]]:
    """Rising. A narrow network also takes the step between two widths, since one unit more in every layer is much."""
    value, most = _RANGES.get(key, (1, LARGEST_CLASSICAL))
    while value <= most:
        yield value
        if depth > 1 and 1 < value < _NARROW:
            yield (value + 1,) * (depth - depth // 2) + (value,) * (depth // 2)
        value = max(value + 1, int(value * _GROWTH))


def _sizes(settings: Settings, key: str | None, source: Source) -> Iterator[Size]:
    assert key
    model = settings.model
    largest = LARGEST_CLASSICAL if FAMILIES[model.name].solve else LARGEST_NETWORK
    for value in _values(key, (model.depth or 1) if model.name in ("mlp", "siren") else 1):
        try:
            params = size_model(with_values(settings, {key: value}).model, source).params
        except InfeasibleError:
            return
        if params > largest:
            return
        yield Size(params, {key: list(value) if isinstance(value, tuple) else value})
