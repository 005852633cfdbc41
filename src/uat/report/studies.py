"""A study's own findings and figures, computed from its records."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from uat.records.record import Record
from uat.records.study import Finding, Plot, Where
from uat.records.table import cell
from uat.report.figures import band
from uat.report.groups import best_by_repeat, natural, value
from uat.report.page import number
from uat.report.stats import TINY, Estimate, slope
from uat.report.style import COLOURS, legend_beside, literal, log_axis, nth_look

_GROUPS = {"target": "target.name", "model": "model.name", "optim": "optim.name"}


def _get(record: Record, key: str) -> Any:
    """A setting or a result, by its name in results.csv."""
    return cell(record.settings.get(_GROUPS.get(key, key), record.results.get(key)))


def _matching(records: Sequence[Record], where: Where) -> list[Record]:
    def matches(record: Record, key: str, wanted: Any) -> bool:
        found = _get(record, key)
        return any(
            found == each or (found is None and each is False)
            for each in (wanted if isinstance(wanted, list) else [wanted])
        )

    return [
        each for each in records if each.status != "skipped" and all(matches(each, *pair) for pair in where.items())
    ]


def _split(records: Sequence[Record], keys: Sequence[str]) -> dict[str, list[Record]]:
    """By a label of their values of the keys."""
    groups: dict[str, list[Record]] = {}
    for record in records:
        found = ((key.rpartition(".")[2], _get(record, key)) for key in keys)
        words = (
            name if each is True else each if isinstance(each, str) else f"{name} {each:g}"
            for name, each in found
            if each not in (None, "none")
        )
        groups.setdefault(", ".join(words), []).append(record)
    return dict(sorted(groups.items(), key=lambda item: natural(item[0])))


def _per_seed(records: Sequence[Record], column: str) -> dict[tuple[int, int], float]:
    """The column of each seed's best record on validation."""
    return {seed: value(record, column) for seed, record in best_by_repeat(records, "val_rmse").items()}


def _by_size(records: Sequence[Record], key: str) -> dict[float, list[Record]]:
    sizes: dict[float, list[Record]] = {}
    for record in records:
        if isinstance(size := _get(record, key), int | float):
            sizes.setdefault(size, []).append(record)
    return dict(sorted(sizes.items()))


def _samples(finding: Finding, records: Sequence[Record]) -> list[float]:
    """One log ratio or slope for each seed."""

    def logs(mine: Sequence[Record], column: str) -> dict[tuple[int, int], float]:
        return {seed: math.log(max(each, TINY)) for seed, each in _per_seed(mine, column).items()}

    if finding.slope:
        sizes = {
            math.log(size): logs(mine, finding.of)
            for size, mine in _by_size(records, finding.slope).items()
            if size > 0
        }
        seeds = set.intersection(*map(set, sizes.values())) if len(sizes) > 1 else set()
        return [
            slope((np.array(list(sizes)), np.array([each[seed] for each in sizes.values()]))) for seed in sorted(seeds)
        ]
    top, bottom = finding.ratio or ({}, {})
    above, below = (
        logs(_matching(records, top), finding.of),
        logs(_matching(records, bottom), finding.over or finding.of),
    )
    return [above[seed] - below[seed] for seed in sorted(above.keys() & below.keys())]


def _measure(finding: Finding, records: Sequence[Record]) -> str:
    if not (finding.ratio or finding.slope or finding.over):
        values = np.array(list(_per_seed(records, finding.of).values()))
        low, middle, high = (number(float(each)) for each in band(values))
        return f"{middle} (median of {len(values)} seeds; {low} to {high})." if len(values) > 1 else f"{middle}."
    with np.errstate(invalid="ignore"):
        samples = _samples(finding, records)
    if not (finite := [sample for sample in samples if math.isfinite(sample)]):
        return "not measured: no seed has finished trials on both sides."
    rows = next((each.rows for each in records if each.rows and "data.split" in each.settings), None)
    estimate = Estimate.of(finite, rows[2] / rows[0] if rows else 0.0)
    text = f"{estimate.text(ratio=not finding.slope)}." + f" {len(samples) - len(finite)} more seeds diverged." * (
        len(finite) < len(samples)
    )
    if finding.expect == "same":
        return text + (
            " This supports the claim."
            if abs(estimate.mean) < 0.05
            else " This contradicts the claim."
            if estimate.sign()
            else " The seeds cannot tell."
        )
    if finding.expect:
        sign = estimate.sign() * (1 if finding.expect == "above" else -1)
        return text + (" The seeds cannot tell.", " This supports the claim.", " This contradicts the claim.")[sign]
    return text


def findings(wanted: Sequence[Finding], records: Sequence[Record]) -> Iterator[str]:
    for finding in wanted:
        groups = _split(_matching(records, finding.where), finding.per)
        if not groups:
            yield f"{finding.say}: not measured, as no trial matches."
        for label, mine in groups.items():
            yield f"{finding.say}{f' ({label})' * bool(label)}: {_measure(finding, mine)}"


def draw(plot: Plot, records: Sequence[Record]) -> Figure | None:
    panels = _split([each for each in _matching(records, plot.where) if each.profile or plot.y != "fit"], plot.panels)
    if not panels:
        return None
    labels = list(_split([record for mine in panels.values() for record in mine], plot.lines))
    columns = min(len(panels), 2 if len(panels) == 4 else 4 if len(panels) > 6 else 3)
    rows, figure = math.ceil(len(panels) / columns), Figure(layout="constrained")
    for index, (title, mine) in enumerate(panels.items()):
        axes, lines = figure.add_subplot(rows, columns, index + 1), _split(mine, plot.lines)
        (_fits if plot.y == "fit" else _lines)(
            axes, plot, {label: (each, nth_look(labels.index(label))) for label, each in lines.items()}
        )
        axes.set_title(literal(title), fontsize=10)
        axes.set_ylabel("" if index % columns else axes.get_ylabel())
    size = (6.2, 4.4) if len(panels) == 1 else (0.4 + (4.0 if columns == 2 else 3.1) * columns, 0.2 + 3.0 * rows)
    legend_beside(figure, max(figure.axes, key=lambda axes: len(axes.get_legend_handles_labels()[0])), size)
    return figure


Lines = Mapping[str, tuple[list[Record], dict[str, Any]]]


def _axis_name(key: str) -> str:
    named = {"params": "parameters", "model.params": "parameter budget", "target.dim": "inputs"}
    return literal(named.get(key, key.replace("_", " ").replace("rmse", "RMSE")))


def _lines(axes: Any, plot: Plot, lines: Lines) -> None:
    for label, (records, look) in lines.items():
        sizes = _by_size(records, plot.x)
        for column in filter(None, (plot.y, plot.beside)):
            found = np.array(
                [(size, *band(np.array(list(_per_seed(mine, column).values())))) for size, mine in sizes.items()]
            ).reshape(-1, 4)
            x, low, middle, high = np.where(
                np.isfinite(found) & ((found > 0) | (np.arange(4) == 0) | (not plot.log_y)), found, np.nan
            ).T
            if column == plot.y:
                axes.plot(x, middle, label=literal(label) or column, markersize=5, **look)
                axes.fill_between(x, low, high, color=look["color"], alpha=0.15, linewidth=0)
            elif np.isfinite(middle).any():
                axes.plot(
                    x, middle, color=look["color"], linestyle=":", linewidth=1, label=literal(f"{label}: {column}")
                )
    axes.set(xlabel=_axis_name(plot.x), ylabel=_axis_name(plot.y))
    if any(np.isfinite(line.get_ydata()).any() for line in axes.lines):
        if min(line.get_xdata().min(initial=np.inf) for line in axes.lines) > 0:
            log_axis(axes, "x")
        if plot.log_y:
            log_axis(axes, "y")


def _fits(axes: Any, plot: Plot, lines: Lines) -> None:
    """The first seed's fits, over its data."""
    for index, (label, (records, look)) in enumerate(lines.items()):
        profile = next(iter(best_by_repeat(records, "val_rmse").values())).profile
        assert profile
        if not index:
            axes.plot(profile.x, np.array(profile.truth, float), color="0.8", linewidth=5, label="target")
            axes.plot(
                profile.data_x, profile.data_y, ".", color=COLOURS[-1], markersize=5, zorder=5, label="training data"
            )
            low, high = axes.get_ylim()
            axes.set_ylim(low - (high - low) / 2, high + (high - low) / 2)
        axes.plot(
            profile.x,
            np.array(profile.fit, float),
            label=literal(label) or "fit",
            linewidth=1.4,
            markevery=0.2,
            markersize=4,
            **look,
        )
    axes.set(xlabel="x", ylabel="y")
