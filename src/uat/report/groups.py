"""Arranging records for comparison: a panel for each problem, a series for each kind of model, a point a size.

Nothing is averaged over but the seed, and every choice here is made on validation error.
"""

import math
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np

from uat.errors import UatError, choose
from uat.losses import find_loss
from uat.models.families import size_key_of
from uat.records.record import CODE, FINGERPRINT, OWN_SEED, REVISION, START_WEIGHTS, Record, target_label
from uat.records.table import cell
from uat.settings import ARGUMENT_KEYS, AUTO, CODE_KEYS, LOGGING_KEYS, SIZE_KEYS, DataSettings

METRICS = {
    "rmse": "RMSE",
    "max": "largest error",
    "relative": "relative error",
    "accuracy": "accuracy",
    "log_loss": "log loss",
}
METRIC_COLUMNS = {
    "rmse": "rmse",
    "max": "max_error",
    "relative": "relative_error",
    "accuracy": "error_rate",
    "log_loss": "log_loss",
}
"""The ends of their columns' names. Lower is better in each."""
CLASS_METRICS = ("accuracy", "log_loss")
_REPEATS = ("seed", "data.seed")
_POINTS = ("data.n_train", "data.sampling")
WORST_ERROR = "worst_error"
"""Among a record's results, once `worst_points` has searched for it. It is not stored."""

type Key = tuple[tuple[str, Any], ...]
type Repeat = tuple[int, int]
"""The seed, and that of the data."""


def value(record: Record, column: str) -> float:
    """A trial without that result, such as one that diverged, counts as infinitely bad."""
    if column.endswith("_error_rate"):
        accuracy = value(record, column.replace("error_rate", "accuracy"))
        return 1 - accuracy if accuracy < math.inf else math.inf
    found = record.results.get(column)
    return float(found) if isinstance(found, int | float) else math.inf


def has(record: Record, column: str) -> bool:
    return column.replace("_error_rate", "_accuracy") in record.results


def repeat_of(record: Record) -> Repeat:
    return record.settings["seed"], record.settings.get("data.seed", 0)


def median(records: Mapping[Repeat, Record], column: str) -> float:
    """The middle one, or the mean of the middle two."""
    if column.endswith("_accuracy"):  # for which a lost trial must count as the lowest
        return max(1 - median(records, column.replace("accuracy", "error_rate")), 0.0)
    ordered = sorted(value(record, column) for record in records.values())
    return ordered[(len(ordered) - 1) // 2] / 2 + ordered[len(ordered) // 2] / 2


def is_table(record: Record) -> bool:
    return "data.split" in record.settings


def tie_breaker(record: Record) -> tuple[float, str]:
    """Accuracies are often equal."""
    return value(record, "val_log_loss"), record.trial


def best_by_repeat(records: Iterable[Record], column: str) -> dict[Repeat, Record]:
    """For each seed, the record that is lowest in a validation column."""
    best: dict[Repeat, Record] = {}
    for record in sorted(records, key=lambda record: (repeat_of(record), value(record, column), *tie_breaker(record))):
        best.setdefault(repeat_of(record), record)
    return best


@dataclass(frozen=True, eq=False)
class Point:
    """One architecture."""

    name: str
    metric: str
    tried: list[Record]
    shared_seeds: frozenset[Repeat]
    """Those that every architecture of its panel has. A median over other seeds would be over other data."""

    @cached_property
    def on_every_seed(self) -> dict[Repeat, Record]:
        """For each seed, the best of the tuned settings."""
        return best_by_repeat(self.tried, f"val_{self.metric}")

    @cached_property
    def chosen(self) -> dict[Repeat, Record]:
        """Likewise, on the shared seeds if there are any."""
        return {
            seed: each for seed, each in self.on_every_seed.items() if seed in self.shared_seeds
        } or self.on_every_seed

    @cached_property
    def params(self) -> int:
        return round(self.median("params"))

    def values(self, column: str) -> np.ndarray:
        return np.array([value(record, column) for record in self.chosen.values()])

    def median(self, column: str) -> float:
        return median(self.chosen, column)

    @cached_property
    def reached(self) -> float:
        """The lowest validation error that more than half of its seeds reach."""
        return sorted(map(self.reached_by, self.chosen.values()))[len(self.chosen) // 2]

    def reached_by(self, record: Record) -> float:
        worst = value(record, WORST_ERROR) if WORST_ERROR in record.results else 0.0
        return max(value(record, f"val_{self.metric}"), worst)

    @cached_property
    def val(self) -> float:
        return self.median(f"val_{self.metric}")

    @cached_property
    def test(self) -> float:
        return self.median(f"test_{self.metric}")


@dataclass(frozen=True, eq=False)
class Series:
    kind: str
    """Its name without the depth. Series of one kind differ in depth alone."""
    depth: int | None
    points: list[Point]
    """By rising parameter count."""

    @property
    def name(self) -> str:
        first, *rest = self.kind.split(", ", 1)
        return ", ".join([first, f"depth {self.depth}", *rest]) if self.depth else self.kind

    @property
    def example(self) -> Record:
        return self.points[0].tried[0]

    @cached_property
    def best(self) -> Point:
        """On validation error."""
        return min(self.points, key=lambda point: point.val)


@dataclass(frozen=True, eq=False)
class Panel:
    problem: str
    measure: str
    """A key of `METRICS`."""
    series: list[Series]
    validated: bool
    output: str | None = None
    """The one that it judges, if the target has several."""

    @property
    def title(self) -> str:
        return f"{self.problem}, output {self.output}" if self.output else self.problem

    @property
    def metric(self) -> str:
        """The end of its columns' names, after `val_` or `test_`."""
        return METRIC_COLUMNS[self.measure] + self.suffix

    @property
    def suffix(self) -> str:
        return f"_{self.output}" if self.output else ""

    @property
    def output_index(self) -> int:
        return [column.name for column in self.example.outputs].index(self.output) if self.output else 0

    @property
    def spread(self) -> float:
        """The standard deviation of what it judges, or 0 if that is not known."""
        if not self.output:
            return self.example.spread
        return self.example.spreads[self.output_index] if self.example.spreads else 0.0

    @cached_property
    def points(self) -> list[Point]:
        return sorted(
            (point for series in self.series for point in series.points), key=lambda each: (each.params, each.val)
        )

    @cached_property
    def records(self) -> list[Record]:
        return [record for point in self.points for record in point.tried]

    @cached_property
    def example(self) -> Record:
        return next((record for record in self.records if record.status == "ok"), self.records[0])

    @property
    def metric_name(self) -> str:
        return METRICS[self.measure]

    @property
    def is_by_accuracy(self) -> bool:
        return self.measure == "accuracy"

    def shown[T: (float, np.ndarray)](self, error: T) -> T:
        """An error as the reader sees it, which for an error rate is the accuracy. This is its own inverse."""
        return 1 - error if self.is_by_accuracy else error

    def columns(self) -> dict[str, str]:
        """Those of results.csv that tables show, with their headings."""
        own = "accuracy" if self.is_by_accuracy else self.metric
        headings = {f"{split}_{own}": f"{split} {self.metric_name}" for split in ("train", "val", "test")}
        headings |= {f"test_{name}": f"test {METRICS[name]}" for name in CLASS_METRICS if not self.output}
        return {column: heading for column, heading in headings.items() if column in self.example.results}

    @cached_property
    def front(self) -> list[Point]:
        """The points whose median validation error is below that of every smaller one."""
        front: list[Point] = []
        for point in self.points:
            if point.val < (front[-1].val if front else math.inf):
                front.append(point)
        return front

    @cached_property
    def by_output(self) -> list[Panel]:
        """A panel for each output that has scores of its own. Pooled, only the one in the largest units would count."""
        if self.output:
            return [self]
        names = _scored_outputs(self.example) if self.measure not in CLASS_METRICS else []
        return [self._judging(name) for name in names] or [self]

    def _judging(self, output: str) -> Panel:
        metric = f"{self.metric}_{output}"
        series = [
            replace(each, points=[replace(point, metric=metric) for point in each.points]) for each in self.series
        ]
        return replace(self, series=series, validated=_is_validated(self.records, metric), output=output)

    def series_of(self, point: Point) -> Series:
        return next(series for series in self.series if point in series.points)


def _scored_outputs(record: Record) -> list[str]:
    return [column.name for column in record.outputs if f"train_rmse_{column.name}" in record.results]


def check_metric(records: Sequence[Record], metric: str | None) -> None:
    choose("metric", metric or "rmse", METRICS)
    if metric in CLASS_METRICS and not any("train_accuracy" in record.results for record in records):
        raise UatError(f"The metric {metric} is for classes, and these trials have none.")
    if metric == "relative" and not any("test_relative_error" in record.results for record in records):
        raise UatError("These trials have no relative error: a true value is 0, or there are no test rows.")


def measure_for(records: Sequence[Record], asked: str | None) -> str:
    """By default accuracy for classes, unless there are several outputs. Other problems have no measure of classes."""
    classifier = next((record for record in records if "train_accuracy" in record.results), None)
    if not classifier:
        return "rmse" if asked is None or asked in CLASS_METRICS else asked
    return asked or ("rmse" if _scored_outputs(classifier) else "accuracy")


def _key(settings: Mapping[str, Any], keys: Iterable[str]) -> Key:
    return tuple((key, cell(settings[key])) for key in keys)


def _without(key: Key, name: str) -> Key:
    return tuple(pair for pair in key if pair[0] != name)


def _differences(keys: Sequence[Key], peers: Sequence[Any]) -> list[list[str]]:
    """For each key, the settings in which it differs from some other with the same entry in `peers`."""
    groups: dict[Any, list[dict[str, Any]]] = {}
    for key, peer in zip(keys, peers, strict=True):
        groups.setdefault(peer, []).append(dict(key))
    varied = {
        peer: {name for name in set().union(*group) if len({each.get(name) for each in group}) > 1}
        for peer, group in groups.items()
    }
    for names in varied.values():
        if not names.isdisjoint((*CODE_KEYS, *ARGUMENT_KEYS)):
            names.discard(CODE)  # its import path or its arguments say more
        if len(set(keys)) == len({_without(key, REVISION) for key in keys}):
            names.discard(REVISION)  # it only follows from the other settings
        if "train.steps" in names and len(set(keys)) == len({_without(key, "train.log_every") for key in keys}):
            names.discard("train.log_every")  # it only follows from the steps
        names.add("model.aspect")  # which stands in the place of the depth
    return [
        [_shown(name, value) for name, value in key if name in varied[peer]]
        for key, peer in zip(keys, peers, strict=True)
    ]


def _shown(key: str, value: Any) -> str:
    name = {FINGERPRINT: "file", CODE: "code"}.get(key, key.rpartition(".")[2])
    return name if value is True else f"{name}={value:g}" if isinstance(value, float) else f"{name}={str(value)[:60]}"


def is_problem(key: str) -> bool:
    return key not in _REPEATS and (key.startswith(("target.", "data.")) or key in ("train.loss", FINGERPRINT))


def _sets_the_panel(key: str, record: Record) -> bool:
    """Losses for regression share a panel, since their errors are of the same kind."""
    return find_loss(record.settings[key]).classifies if key == "train.loss" else is_problem(key)


def _by_problem(records: Sequence[Record]) -> dict[Key, list[Record]]:
    """The points that `data.n_train=auto` gives each optimiser are one problem."""
    keyed: list[tuple[dict[str, Any], Record]] = []
    for record in records:
        if record.status != "skipped":
            # A file is known by its contents, however its path was spelled.
            keys = (key for key in record.settings if _sets_the_panel(key, record) and not key.endswith("path"))
            keyed.append((dict(_key(record.settings, sorted(keys))), record))
    as_asked = {"data.n_train": AUTO, "data.sampling": DataSettings().sampling}
    left_to_auto = {
        tuple(key.items()): {name: as_asked[name] for name in _POINTS if name in key and name in record.automatic}
        for key, record in keyed
        if "data.n_train" in record.automatic
    }
    groups: dict[Key, list[Record]] = {}
    for key, record in keyed:
        merged = key | left_to_auto.get(tuple(key.items()), {})
        groups.setdefault(tuple(merged.items()), []).append(record)
    return groups


def panels(records: Sequence[Record], tune: Sequence[str], measure: str | None = None) -> list[Panel]:
    groups = _by_problem(records)
    names = [group[0].settings.get("target.expr") or target_label(group[0].settings) for group in groups.values()]
    all_paths = [_paths(its_records) for its_records in groups.values()]
    titles = []
    for name, paths, differences in zip(names, all_paths, _differences(list(groups), names), strict=True):
        words = [name, *(word for word in differences if not word.startswith("file="))]
        namesakes = [each for other, each in zip(names, all_paths, strict=True) if other == name]
        for key, path in paths.items():
            if any(each.get(key) != path for each in namesakes):
                words.append(f"tested on {path}" if key == "target.test_path" else path)
        titles.append(", ".join(words))

    # Where the same files or code have given other data, say which version is which, and put the latest first.
    ended = [max(record.time for record in its_records) for its_records in groups.values()]
    found = []
    for title, paths, end, its_records in zip(titles, all_paths, ended, groups.values(), strict=True):
        versions = [time for other, time in zip(titles, ended, strict=True) if other == title]
        age = sum(time > end for time in versions)
        if len(versions) > 1:
            what = "file" if paths else "values"
            title = f"{title}, earlier {what} {age}" if age else f"{title}, latest {what}"
        found.append((age, _panel(title, its_records, tune, measure_for(its_records, measure))))
    return [panel for _, panel in sorted(found, key=lambda pair: (pair[0], natural(pair[1].title)))]


def _paths(records: Sequence[Record]) -> dict[str, str]:
    settings = records[0].settings
    return {key: str(PurePath(settings[key])) for key in ("target.path", "target.test_path") if key in settings}


def natural(text: str) -> list[Any]:
    """A sort key under which 10 comes after 2."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text))]


def _is_sized_by_grid(record: Record) -> bool:
    """A KAN with a list of widths has a structure, which its series keeps."""
    return size_key_of(record.settings["model.name"], record.settings.get("model.width")) == "model.grid"


def _describe(record: Record) -> tuple[str, int | None, str]:
    """What kind of model it is, its depth if that sets it apart from its kind, and its size."""
    settings, results = record.settings, record.results
    model, shape = settings["model.name"], f"depth {results.get('depth')}, width {results.get('width')}"
    if _is_sized_by_grid(record):
        nodes = [record.design["inputs"], *record.design["widths"], record.design["outputs"]]
        return f"kan {cell(nodes)}", None, f"grid {results['grid']}"
    if "optim.name" in settings:
        what = settings.get("model.factory") or settings.get("model.activation") or model
        what = f"fourier {what}" if model == "fourier" else what
        depth = None if "model.aspect" in settings else settings["model.depth"]
        return what, depth, shape
    if model == "construction":
        return f"{settings.get('model.construction', 'typed')} construction", None, shape
    sizes = (f"{key} {results[key]}" for key in ("degree", "knots", "width", "trees", "leaves") if key in results)
    return model, None, "" if model == "linear" else ", ".join(sizes)


def optimizer_label(settings: Mapping[str, Any]) -> str | None:
    return settings["optim.cls"].rpartition(".")[2] if "optim.cls" in settings else settings.get("optim.name")


def _is_validated(records: Sequence[Record], metric: str) -> bool:
    return any(has(record, f"val_{metric}") for record in records)


def _shared_seeds(of_each: Sequence[frozenset[Repeat]]) -> frozenset[Repeat]:
    """None if they are few, or one stray trial would set aside most of a sweep."""
    shared = frozenset.intersection(*of_each)
    return shared if 3 * len(shared) >= statistics.median_low(map(len, of_each)) else frozenset()


def _panel(title: str, records: list[Record], tune: Sequence[str], measure: str) -> Panel:
    metric = METRIC_COLUMNS[measure]
    validated = _is_validated(records, metric)
    hidden = {
        *SIZE_KEYS,
        *_REPEATS,
        *LOGGING_KEYS,
        "model.start",
        START_WEIGHTS,
        OWN_SEED,
        "model.name",
        "model.activation",
        "model.factory",
        "model.depth",
        *(tune if validated else ()),
    }
    tuned_activation = validated and "model.activation" in tune
    groups: dict[tuple[str, Key], dict[int | None, dict[str, list[Record]]]] = {}
    for record in records:
        (what, depth, size), settings = _describe(record), record.settings
        own_keys = (key for key in settings if key in _POINTS or not _sets_the_panel(key, record))
        shown = (key for key in own_keys if key not in hidden)
        rest = _key(settings, (key for key in shown if not (key == "model.grid" and _is_sized_by_grid(record))))
        what = settings["model.name"] if tuned_activation and "model.activation" in settings else what
        groups.setdefault((what, rest), {}).setdefault(depth, {}).setdefault(size, []).append(record)

    optims = [optimizer_label(dict(rest)) for _, rest in groups]
    extras = _differences(
        [rest for _, rest in groups], [(what, optim) for (what, _), optim in zip(groups, optims, strict=True)]
    )
    by_architecture = [group for depths in groups.values() for sizes in depths.values() for group in sizes.values()]
    seeds = _shared_seeds([frozenset(map(repeat_of, group)) for group in by_architecture])
    series = []
    for ((what, _), depths), optim, more in zip(groups.items(), optims, extras, strict=True):
        more = [optim, *more] if optim and len(set(optims) - {None}) > 1 else more
        for depth, sizes in depths.items():
            points = [
                Point(", ".join(filter(None, [what, size, *more])), metric, group, seeds)
                for size, group in sizes.items()
            ]
            series.append(Series(", ".join([what, *more]), depth, sorted(points, key=lambda point: point.params)))
    return Panel(
        title, measure, sorted(series, key=lambda each: (each.depth is None, natural(each.kind), each.depth)), validated
    )
