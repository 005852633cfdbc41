"""The report: one page, with each figure also as PNG and PDF and each table as CSV."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from uat.records.outputs import OutputFolder
from uat.records.record import Record
from uat.records.study import Study
from uat.records.table import to_csv
from uat.report import figures, tables, verdicts
from uat.report.answers import Statement, answer
from uat.report.files import REPORT, is_report_file, report_files
from uat.report.flags import flags
from uat.report.groups import panels
from uat.report.judge import judge
from uat.report.page import Page
from uat.report.study_figures import draw
from uat.report.style import render
from uat.report.summary import tally

_PANELS_IN_FULL = 6
"""With more problems than this, each gets only its main figure."""
_VERDICTS_TITLE = "The ratio is the first one's test error over the second one's"
_MOST_ROWS = 300
_MOST_DOUBTS = 6
TERMINAL_WIDTH = 110


@dataclass
class Written:
    page: Path
    figures: list[Path] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    """The study's findings, or else the answers."""
    doubts: list[str] = field(default_factory=list)

    def text(self) -> str:
        """For the terminal. A command stays on one line, to be copied."""
        lines = []
        for statement in self.statements:
            lines.append(textwrap.fill(statement.words, TERMINAL_WIDTH, subsequent_indent="  "))
            lines += [f"    {statement.command}"] if statement.command else []
        doubts = self.doubts[:_MOST_DOUBTS]
        if len(self.doubts) > _MOST_DOUBTS:
            doubts.append(f"The report has {len(self.doubts) - _MOST_DOUBTS} more of these doubts.")
        lines += ["", "Doubts:"] if doubts else []
        lines += [textwrap.fill(doubt, TERMINAL_WIDTH, initial_indent="- ", subsequent_indent="  ") for doubt in doubts]
        return "\n".join(lines)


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
            self.save_table(name, header, rows)
            self.show_table(name, title, header, rows)

    def save_table(self, name: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        self._files[f"tables/{name}.csv"] = to_csv(header, rows)

    def show_table(self, name: str, title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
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
    wholes = panels(records, tune, metric)
    judgement = judge(wholes, study)
    found = wholes if tolerance else list(judgement.of_panel)  # a tolerance is for one model, with all its outputs
    writer = _Writer(folder, f"Study: {study.name}" if study else "Which architecture needs the fewest parameters?")
    page, written = writer.page, writer.written

    rows = [verdict.row() for verdict in judgement.verdicts]
    writer.save_table("verdicts", verdicts.COLUMNS, rows)
    if study:
        page.text(f"The claim: {study.claim}")
        written.statements += judgement.findings
        page.statements(judgement.findings)
        latest = set(study.trials)
        own = [record for record in records if record.trial in latest]
        for number, plot in enumerate(study.figures, 1):
            writer.show(f"study_{number}", draw(plot, own), plot.say)
    if tolerance:
        written.statements.clear()
    states_the_answers = not written.statements

    for number, panel in enumerate(found, 1):
        suffix = f"_{number}_{re.sub('[^A-Za-z0-9]+', '_', panel.title)[:40].strip('_')}" if len(found) > 1 else ""
        its_verdicts = [verdict for part in panel.by_output for verdict in judgement.of_panel[part]]
        statements, doubts = answer(panel, its_verdicts, tolerance), list(flags(panel))
        prefix = f"{panel.title}: " if len(found) > 1 else ""
        if states_the_answers:
            written.statements += [each._replace(text=prefix + each.text) for each in statements]
        written.doubts += [prefix + doubt for doubt in doubts]
        page.heading(panel.title)
        page.statements(statements)
        page.items(doubts, "warning")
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
        for table in (tables.levels(panel), tables.exponents(panel), tables.architectures(panel, tune)):
            writer.table(table.name + suffix, table.title, table.header, table.rows)

    if rows:
        page.heading("The verdicts")
        writer.show_table("verdicts", _VERDICTS_TITLE, verdicts.COLUMNS, rows)

    page.heading("The trials")
    page.items([*tally(records), *problems])
    chosen = dict.fromkeys(key for panel in found for key in tables.chosen_keys(panel, tune))
    page.text(f"Chosen for each architecture and seed on validation error: {', '.join(chosen) or 'nothing'}.")
    _provenance(page, records)
    return writer.close()
