"""The report: one page, with each figure also as PNG and PDF and each table as CSV."""

import re
import shlex
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from uat.records.outputs import OutputFolder
from uat.records.record import Record
from uat.records.study import Plot, Study
from uat.records.table import to_csv
from uat.report import figures, tables, verdicts
from uat.report.answers import Statement, answer, trial_to_use
from uat.report.files import REPORT, is_report_file, report_files
from uat.report.flags import flags
from uat.report.groups import Panel, panels
from uat.report.judge import judge
from uat.report.latex import to_latex
from uat.report.page import Page, number
from uat.report.selection import matching
from uat.report.study_figures import draw
from uat.report.style import fit_to_width, render
from uat.report.summary import aligned, tally
from uat.settings import code_paths

_PANELS_IN_FULL = 6
"""With more problems than this, each gets only its main figure."""
_VERDICTS_TITLE = "The ratio is the first one's test error over the second one's"
_MOST_ROWS = 300
_MOST_SERIES = 12
_MOST_DOUBTS = 6
_HEADLINE = 2
"""Statements before the first figure."""
_PRINT_DPI = 300
TERMINAL_WIDTH = 110


@dataclass(frozen=True)
class Wishes:
    """The options of `uat report`."""

    metric: str = "rmse"
    tolerance: float | None = None
    plot: Plot | None = None
    """A figure against another key."""
    latex: bool = False
    width: float | None = None
    """Of the figures, in inches."""


@dataclass
class Written:
    page: Path
    figures: list[Path] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    """For the terminal: the study's findings, or else the answers."""
    doubts: list[str] = field(default_factory=list)

    def say(self, statements: Sequence[Statement], prefix: str = "") -> None:
        """A command stays on one line, to be copied."""
        for statement in statements:
            self.lines.append(textwrap.fill(prefix + statement.words, TERMINAL_WIDTH, subsequent_indent="  "))
            self.lines += [f"    {statement.command}"] if statement.command else []

    def text(self) -> str:
        doubts = self.doubts[:_MOST_DOUBTS]
        if len(self.doubts) > _MOST_DOUBTS:
            doubts.append(f"The report has {len(self.doubts) - _MOST_DOUBTS} more of these doubts.")
        listed = [textwrap.fill(doubt, TERMINAL_WIDTH, initial_indent="- ", subsequent_indent="  ") for doubt in doubts]
        return "\n".join([*self.lines, *(["", "Doubts:", *listed] if doubts else [])]).strip()


class _Writer:
    def __init__(self, folder: Path, title: str, wishes: Wishes) -> None:
        self.folder, self.page, self.written, self.wishes = folder, Page(title), Written(folder / REPORT), wishes
        self._files: dict[str, bytes] = {}

    def show(self, name: str, figure: Figure | None, caption: str | None) -> None:
        """Without a caption it is saved, but is not on the page."""
        if not figure:
            return
        if self.wishes.width:
            fit_to_width(figure, self.wishes.width)
        png = self._files[f"figures/{name}.png"] = (
            render(figure, dpi=_PRINT_DPI) if self.wishes.width else render(figure)
        )
        self._files[f"figures/{name}.pdf"] = render(figure, "pdf")
        self.written.figures.append(self.folder / "figures" / f"{name}.png")
        if caption is not None:
            self.page.figure(png, caption)

    def table(self, name: str, title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self.save_table(name, header, rows)
            self.show_table(name, title, header, rows)

    def save_table(self, name: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        self._files[f"tables/{name}.csv"] = to_csv(header, rows)
        if self.wishes.latex:
            self._files[f"tables/{name}.tex"] = to_latex(header, rows)

    def show_table(
        self, name: str, title: str, header: Sequence[str], rows: Sequence[Sequence[Any]], most: int = _MOST_ROWS
    ) -> None:
        if len(rows) > most:
            title += f" (the first {most} of {len(rows):,}; tables/{name}.csv has all)"
        self.page.heading(title, 3)
        self.page.table(header, rows[:most])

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


def _commands(record: Record, trial: Path) -> list[str]:
    path, trust = shlex.quote(str(trial)), " --trust" if code_paths(record.settings) else ""
    return [f"uat inspect {path}{trust}", f"uat export {path}{trust}"]


def _answer(
    writer: _Writer, panel: Panel, statements: Sequence[Statement], use: Record | None, suffix: str, trials_in: Path
) -> list[str]:
    """The top of a section: two sentences, the trial to use, and the table of levels. Returns the terminal's lines."""
    page, terminal, levels = writer.page, Written(writer.folder), tables.levels(panel)
    prefix = f"{panel.title}: " if suffix else ""
    if levels.rows and not writer.wishes.tolerance:
        shown = [levels.header, *([number(cell) for cell in row] for row in levels.rows[:_MOST_SERIES])]
        left_out = len(levels.rows) - _MOST_SERIES
        more = f"  ... and {left_out} more series\n" if left_out > 0 else ""
        terminal.lines += [f"{prefix}{levels.title}:", aligned(shown), more]
    terminal.say(statements, prefix)
    page.answer([each.text for each in statements[:_HEADLINE]])
    if any("(interval" in each.text for each in statements[:_HEADLINE]):
        page.text("An interval holds the true ratio with a confidence of 95% or more.")
    if use:
        words = "The trial to use is the seed of that architecture with the lowest validation error."
        trial = trials_in / use.trial
        page.text(f"{words} These commands write a page about it, and a PyTorch file that runs without uat:")
        page.code("\n".join(_commands(use, trial.absolute())))
        terminal.lines += [
            f"{words} To inspect and export it:",
            *(f"    {command}" for command in _commands(use, trial)),
        ]
    if levels.rows:
        writer.save_table(levels.name + suffix, levels.header, levels.rows)
        writer.show_table(levels.name + suffix, levels.title, levels.header, levels.rows, _MOST_SERIES)
    return [*terminal.lines, ""]


def _is_in_the_study(panel: Panel, study: Study | None) -> bool:
    """Whether one of its figures has the panel's errors against their parameters already."""
    plots = (
        plot for plot in (study.figures if study else ()) if (plot.x, plot.y) == ("params", f"test_{panel.metric}")
    )
    return any(len(matching(panel.records, plot.where)) == len(panel.records) for plot in plots)


def _further_figures(writer: _Writer, panel: Panel, suffix: str) -> None:
    writer.show(
        f"error_vs_arithmetic{suffix}",
        figures.against_arithmetic(panel),
        "The same errors against the cost of one fit. Grids, trees and constructions have no such count.",
    )
    writer.show(
        f"heat_map{suffix}", figures.heat_maps(panel), "Size against depth. An empty cell was skipped or diverged."
    )
    writer.show(f"learning_curves{suffix}", figures.learning_curves(panel), "The best architecture of each series.")


def write_report(
    records: Sequence[Record],
    folder: Path,
    tune: Sequence[str],
    study: Study | None = None,
    wishes: Wishes | None = None,
    problems: Sequence[str] = (),
    trials_in: Path | None = None,
) -> Written:
    """`problems` are what the reader should know of results that could not be read.

    `trials_in` is the folder of the records' trials, if it is not the report's.
    """
    wishes = wishes or Wishes()
    wholes = panels(records, tune, wishes.metric)
    judgement = judge(wholes, study)
    found = wholes if wishes.tolerance else list(judgement.of_panel)  # a tolerance is for all of a model's outputs
    title = f"Study: {study.name}" if study else "Which architecture fits best, and with how few parameters?"
    writer = _Writer(folder, title, wishes)
    page, written = writer.page, writer.written

    rows = [verdict.row() for verdict in judgement.verdicts]
    writer.save_table("verdicts", verdicts.COLUMNS, rows)
    if wishes.plot:
        figure = draw(wishes.plot, [record for record in records if record.status != "skipped"])
        writer.show("error_vs_key", figure, f"{figures.BAND} {wishes.plot.say}")
    if study:
        page.answer([f"The claim: {study.claim}"])
        page.statements(judgement.findings)
        written.say([] if wishes.tolerance else judgement.findings)
        latest = set(study.trials)
        own = [record for record in records if record.trial in latest]
        for place, plot in enumerate(study.figures, 1):
            writer.show(f"study_{place}", draw(plot, own), plot.say)
    states_the_answers = not written.lines

    for place, panel in enumerate(found, 1):
        suffix = f"_{place}_{re.sub('[^A-Za-z0-9]+', '_', panel.title)[:40].strip('_')}" if len(found) > 1 else ""
        its_verdicts = [verdict for part in panel.by_output for verdict in judgement.of_panel[part]]
        page.heading(panel.title)
        statements = answer(panel, its_verdicts, wishes.tolerance)
        use = trial_to_use(panel, its_verdicts, wishes.tolerance)
        lines = _answer(writer, panel, statements, use, suffix, folder if trials_in is None else trials_in)
        written.lines += lines if states_the_answers else []
        caption = None if _is_in_the_study(panel, study) else figures.caption_against_params(panel)
        writer.show(f"error_vs_params{suffix}", figures.against_params(panel), caption)

        doubts = list(flags(panel))
        written.doubts += [f"{panel.title}: {doubt}" if suffix else doubt for doubt in doubts]
        further = [each for index, each in enumerate(statements) if index >= _HEADLINE or each.command]
        if further or doubts:
            page.heading("More verdicts, and doubts", 3)
            page.statements(further)
            page.items(doubts, "warning")
        if len(found) <= _PANELS_IN_FULL:
            _further_figures(writer, panel, suffix)
        for table in (tables.exponents(panel), tables.architectures(panel, tune)):
            writer.table(table.name + suffix, table.title, table.header, table.rows)
    if len(found) > _PANELS_IN_FULL:
        page.text(f"With over {_PANELS_IN_FULL} problems, heat maps and learning curves are left out.")

    if rows:
        page.heading("The verdicts")
        writer.show_table("verdicts", _VERDICTS_TITLE, verdicts.COLUMNS, rows)

    page.heading("The trials")
    page.items([*tally(records), *problems])
    chosen = dict.fromkeys(key for panel in found for key in tables.chosen_keys(panel, tune))
    page.text(f"Chosen for each architecture and seed on validation error: {', '.join(chosen) or 'nothing'}.")
    _provenance(page, records)
    return writer.close()
