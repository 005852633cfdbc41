"""The report: one page, with each figure also as PNG and PDF and each table as CSV."""

import collections
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from uat.records.outputs import OutputFolder
from uat.records.record import Record
from uat.records.study import Study
from uat.records.table import to_csv
from uat.report import figures
from uat.report.answers import answer, at_equal_size, exponent, one_layer, shared_sizes
from uat.report.files import REPORT, is_report_file, report_files
from uat.report.findings import findings
from uat.report.flags import flags
from uat.report.groups import Panel, panels
from uat.report.page import Page
from uat.report.study_figures import draw
from uat.report.style import render
from uat.report.summary import tally

_PANELS_IN_FULL = 6
"""With more problems than this, each gets only its main figure."""
_MOST_ROWS = 300


@dataclass
class Written:
    page: Path
    figures: list[Path] = field(default_factory=list)
    sentences: list[str] = field(default_factory=list)
    """The study's findings, or else the answers."""


class _Writer:
    def __init__(self, folder: Path, title: str) -> None:
        self.folder, self.page, self.written = folder, Page(title), Written(folder / REPORT)
        self._files: dict[str, bytes] = {}

    def show(self, name: str, figure: Figure | None, caption: str) -> None:
        if figure:
            png = self._files[f"figures/{name}.png"] = render(figure)
            self._files[f"figures/{name}.pdf"] = render(figure, "pdf")
            self.page.figure(png, caption)
            self.written.figures.append(self.folder / "figures" / f"{name}.png")

    def table(self, name: str, title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self._files[f"tables/{name}.csv"] = to_csv(header, rows)
            if len(rows) > _MOST_ROWS:
                title += f" (the first {_MOST_ROWS}; tables/{name}.csv has all)"
            self.page.heading(title, 3)
            self.page.table(header, rows[:_MOST_ROWS])

    def close(self) -> Written:
        """Write the files, and remove those of an earlier report that this one does not have."""
        self._files[REPORT] = self.page.html()
        assert all(map(is_report_file, self._files))
        folder = OutputFolder(self.folder)
        folder.write(self._files)
        for name in report_files(self.folder):
            if name not in self._files:
                folder.remove(name)
        return self.written


def _tables(writer: _Writer, panel: Panel, suffix: str, tune: Sequence[str]) -> None:
    fits = [(series.name, *found) for series in panel.series if (found := exponent(panel, series))]
    header = ["series", "exponent", "95% low", "95% high", "from parameters", "to parameters", "seeds", "seeds lost"]
    rows = [
        (name, fit.mean, *_finite(*fit.interval()), low, high, fit.seeds, fit.lost) for name, fit, low, high in fits
    ]
    writer.table(f"exponents{suffix}", "Scaling exponents: test error goes as parameters to this power", header, rows)

    ratios = []
    for deep in panel.series:
        for params in shared_sizes(deep, shallow) if (shallow := one_layer(panel, deep)) else ():
            if shallow and (found_ratio := at_equal_size(panel, deep, shallow, params)):
                ends = (
                    math.exp(each) if abs(each) < 700 else math.inf
                    for each in (found_ratio.mean, *found_ratio.interval())
                )
                ratios.append((deep.name, params, *_finite(*ends), found_ratio.seeds, found_ratio.lost))
    header = ["series", "parameters", "times lower", "95% low", "95% high", "seeds", "seeds lost"]
    writer.table(f"depth{suffix}", "Test error against the one-layer net's, at equal parameters", header, ratios)

    splits = [f"{split}_{panel.metric}" for split in ("train", "val", "test")] + ["test_accuracy"]
    columns = [column for column in splits if column in panel.sample.results]
    tuned = [
        key
        for key in tune
        if len({str(each.settings[key]) for each in panel.records if key in each.settings}) > 1 and panel.validated
    ]
    lines = []
    for point in panel.points:
        picks = (
            collections.Counter(str(each.settings.get(key, "")) for each in point.chosen.values()).most_common(1)[0][0]
            for key in tuned
        )
        lost = sum(each.status != "ok" for each in point.tried)
        front = "yes" if point in panel.front else ""
        lines.append(
            (point.name, point.params, *_finite(*map(point.median, columns)), *picks, len(point.chosen), lost, front)
        )
    header = [
        "architecture",
        "params",
        *columns,
        *(f"usual {key}" for key in tuned),
        "seeds",
        "diverged or failed",
        "on the front",
    ]
    writer.table(f"architectures{suffix}", "Every architecture: medians over seeds", header, lines)


def _finite(*values: float) -> list[float | None]:
    return [float(each) if math.isfinite(each) else None for each in values]


def _provenance(page: Page, records: Sequence[Record]) -> None:
    page.heading("To reproduce it")
    page.code("\n".join(dict.fromkeys(record.command for record in records)))
    seen: dict[str, dict[str, None]] = {}
    for record in records:
        for name, version in record.environment.items():
            seen.setdefault(name, {})[version] = None
    page.table(list(seen), [[", ".join(filter(None, versions)) for versions in seen.values()]])
    page.items(list(dict.fromkeys(note for record in records for note in record.notes)))


def write_report(
    records: Sequence[Record],
    folder: Path,
    tune: Sequence[str],
    study: Study | None = None,
    metric: str = "rmse",
    tolerance: float | None = None,
    problems: Sequence[str] = (),
) -> Written:
    """`problems` are what the reader should know of results that could not be read."""
    found = panels(records, tune, metric)
    writer = _Writer(folder, f"Study: {study.name}" if study else "Which architecture needs the fewest parameters?")
    page, sentences = writer.page, writer.written.sentences
    if study:
        latest = set(study.trials)
        own = [record for record in records if record.trial in latest]
        page.text(f"The claim: {study.claim}")
        sentences += findings(study.findings, own)
        page.items(sentences, "answer")
        for number, plot in enumerate(study.figures, 1):
            writer.show(f"study_{number}", draw(plot, own), plot.say)
    answers = [[claim.text for claim in answer(panel, tolerance)] for panel in found]
    if tolerance or not sentences:
        sentences[:] = [
            f"{panel.title}: {text}" if len(found) > 1 else text
            for panel, claims in zip(found, answers, strict=True)
            for text in claims
        ]

    for number, (panel, claims) in enumerate(zip(found, answers, strict=True), 1):
        suffix = f"_{number}_{re.sub('[^A-Za-z0-9]+', '_', panel.title)[:40].strip('_')}" if len(found) > 1 else ""
        page.heading(panel.title)
        page.items(claims, "answer")
        page.items(list(flags(panel)), "warning")
        writer.show(f"error_vs_params{suffix}", figures.against_params(panel), figures.BAND)
        if len(found) <= _PANELS_IN_FULL:
            if len(panel.points) > 1:
                writer.show(
                    f"error_vs_arithmetic{suffix}",
                    figures.against_arithmetic(panel),
                    "The same errors against the cost of one fit. Grids, trees and constructions have no such count.",
                )
            writer.show(
                f"heat_map{suffix}",
                figures.heat_maps(panel),
                "Size against depth. An empty cell was skipped or diverged.",
            )
            writer.show(
                f"learning_curves{suffix}", figures.learning_curves(panel), "The best architecture of each series."
            )
        _tables(writer, panel, suffix, tune)

    page.heading("The trials")
    page.items([*tally(records), *problems])
    page.text(f"Chosen for each architecture and seed on validation error: {', '.join(tune) or 'nothing'}.")
    _provenance(page, records)
    return writer.close()
