"""Arranging records for comparison: a panel for each problem, a series for each kind of model, a point a size."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from uat.records.record import FINGERPRINT, Record, target_label
from uat.records.table import cell, swept_keys

TUNED = ("optim.lr", "optim.weight_decay", "model.weight_decay")
_SIZE_KEYS = ("model.width", "model.params", "model.degree", "model.knots", "model.trees")


@dataclass(frozen=True)
class Point:
    """One architecture, with the record that validation error picks for each seed."""

    series: str
    name: str
    params: int
    records: list[Record]

    def values(self, key: str) -> list[float]:
        return [float(value) if (value := record.results.get(key)) is not None else math.inf for record in self.records]


@dataclass(frozen=True)
class Panel:
    title: str
    points: list[Point]
    """By rising parameter count."""

    @property
    def validated(self) -> bool:
        return "val_rmse" in self.points[0].records[0].results

    def front(self) -> list[Point]:
        """The points whose median validation error is below that of every smaller one."""
        front, best = list[Point](), math.inf
        for point in sorted(self.points, key=lambda point: (point.params, statistics.median(point.values("val_rmse")))):
            if (error := statistics.median(point.values("val_rmse"))) < best or not front:
                front.append(point)
                best = error
        return front


def _describe(record: Record, keys: Iterable[str]) -> list[str]:
    return [f"{key.rpartition('.')[2]}={cell(record.settings[key])}" for key in keys if key in record.settings]


def panels(records: Sequence[Record]) -> list[Panel]:
    """Nothing that was swept is averaged over, except the seed."""
    done = [record for record in records if record.status == "ok"]
    swept = [key for key in swept_keys(records) if key != "data.seed"]
    problem = [key for key in swept if key.startswith(("target.", "data.")) or key in ("train.loss", FINGERPRINT)]
    several_optims = len({record.settings.get("optim.name") for record in done} - {None}) > 1
    groups: dict[str, dict[tuple[str, str], dict[Any, list[Record]]]] = {}
    for record in done:
        settings, results = record.settings, record.results
        named = ("model.activation", "model.depth", *_SIZE_KEYS, *(TUNED if "val_rmse" in results else ()))
        extras = _describe(record, (key for key in swept if key not in problem and key not in named))
        extras = [settings["optim.name"], *extras] if several_optims and "optim.name" in settings else extras
        if "optim.name" in settings:
            series = ", ".join([f"{results['activation']}, depth {results['depth']}", *extras])
            name = ", ".join([f"{results['activation']} {results['width']} x {results['depth']}", *extras])
        else:
            series = ", ".join([settings["model.name"], *extras])
            name = ", ".join(
                [series, *(f"{key}={results[key]}" for key in ("degree", "knots", "width", "trees") if key in results)]
            )
        title = ", ".join([settings.get("target.expr") or target_label(settings), *_describe(record, problem)])
        repeat = settings["seed"], settings.get("data.seed")
        groups.setdefault(title, {}).setdefault((series, name), {}).setdefault(repeat, []).append(record)

    def point(series: str, name: str, repeats: dict[Any, list[Record]]) -> Point:
        chosen = [min(tried, key=lambda record: record.results.get("val_rmse") or 0.0) for tried in repeats.values()]
        return Point(series, name, int(chosen[0].results["params"] or 0), chosen)

    return [
        Panel(
            title,
            sorted((point(*key, repeats) for key, repeats in points.items()), key=lambda each: each.params),
        )
        for title, points in groups.items()
    ]
