"""The report: one page, with each figure also as PNG and PDF and each table as CSV."""

import re
import shlex
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from uat.records.answer import Answer, Statement, search_answer_in
from uat.records.outputs import OutputFolder
from uat.records.record import Record
from uat.records.study import Plot, Study
from uat.records.table import to_csv
from uat.report import figures, tables, verdicts
from uat.report.choices import choices_in_words
from uat.report.conclusions import conclude
from uat.report.files import REPORT, is_report_file, report_files
from uat.report.groups import Panel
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
_ANSWERS_ON_TOP = 3
"""Of a study. The others are in their own sections."""
_ANSWER_COLUMNS = ("problem", "measure", "architecture", "trial")
_HOW_TO_READ = f"{figures.BAND} An interval holds the true ratio with a confidence of 95% or more."
_PRINT_DPI = 300
TERMINAL_WIDTH = 110


@dataclass(frozen=True)
class ReportOptions:
    """The options of `uat report`."""

    metric: str | None = None
    tolerance: float | None = None
    plots: Mapping[str, Plot] = field(default_factory=dict)
    """Further figures, by name."""
    latex: bool = False
    width: float | None = None
    """Of the figures, in inches."""


@dataclass
class Written:
    page: Path
    figures: list[Path] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    """For the terminal: any study's findings, and the answers."""
    doubts: list[str] = field(default_factory=list)

    def say(self, statements: Sequence[Statement], prefix: str = "") -> None:
        """A command stays on one line, to be copied."""
        for statement in statements:
            self.lines.append(
                textwrap.fill(prefix + statement.words, TERMINAL_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
            )
            self.lines += [f"    {statement.command}"] if statement.command else []

    def text(self) -> str:
        doubts = self.doubts[:_MOST_DOUBTS]
        if len(self.doubts) > _MOST_DOUBTS:
            doubts.append(f"The report has {len(self.doubts) - _MOST_DOUBTS} more of these doubts.")
        listed = [textwrap.fill(doubt, TERMINAL_WIDTH, initial_indent="- ", subsequent_indent="  ") for doubt in doubts]
        return "\n".join([*self.lines, *(["", "Doubts:", *listed] if doubts else [])]).strip()


class _Writer:
    def __init__(
        self, folder: Path, title: str, options: ReportOptions, records: Sequence[Record], trials_in: Path
    ) -> None:
        self.folder, self.page, self.written, self.options = folder, Page(title), Written(folder / REPORT), options
        self.records, self.trials_in = {record.trial: record for record in records}, trials_in
        self._files: dict[str, bytes] = {}

    def show(self, name: str, figure: Figure | None, caption: str | None) -> None:
        """Without a caption it is saved, but is not on the page."""
        if not figure:
            return
        if self.options.width:
            fit_to_width(figure, self.options.width)
        png = self._files[f"figures/{name}.png"] = (
            render(figure, dpi=_PRINT_DPI) if self.options.width else render(figure)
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
        if self.options.latex:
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


def _show_answer(writer: _Writer, answer: Answer, prefix: str, is_brief: bool) -> None:
    """On the page and in the terminal. A brief one has only its first sentence, command and doubts."""
    page, written = writer.page, writer.written
    headline = answer.statements[: 1 if is_brief else _HEADLINE]
    written.say(headline if is_brief else answer.statements, prefix)
    page.answer([f"{prefix if is_brief else ''}{each.text}" for each in headline])
    if answer.trial:
        record, folder = writer.records[answer.trial], writer.trials_in / answer.trial
        is_named = any(answer.trial in statement.text for statement in headline)
        words = f"{'' if is_named else f'The trial to use is {answer.trial}.'} {choices_in_words(record)}".strip()
        commands = slice(1 if is_brief else 0, None)
        page.text(words)
        page.code("\n".join(_commands(record, folder.absolute())[commands]))
        written.say([Statement(words)])
        written.lines += [f"    {command}" for command in _commands(record, folder)[commands]]
    page.items(answer.doubts[:_HEADLINE] if is_brief else answer.doubts, "warning")
    written.lines.append("")


def _show_levels(writer: _Writer, panel: Panel, suffix: str, in_the_terminal: bool) -> None:
    levels = tables.levels(panel)
    if not levels.rows:
        return
    writer.save_table(levels.name + suffix, levels.header, levels.rows)
    writer.show_table(levels.name + suffix, levels.title, levels.header, levels.rows, _MOST_SERIES)
    if in_the_terminal:
        shown = [levels.header, *([number(cell) for cell in row] for row in levels.rows[:_MOST_SERIES])]
        left_out = len(levels.rows) - _MOST_SERIES
        more = f"  ... and {left_out} more series\n" if left_out > 0 else ""
        writer.written.lines += [f"{f'{panel.title}: ' if suffix else ''}{levels.title}:", aligned(shown), more]


def _show_study(writer: _Writer, study: Study, answers: Sequence[Answer], findings: Sequence[Statement]) -> None:
    page, latest = writer.page, set(study.trials)
    page.text(f"The claim: {study.claim}")
    page.text(_HOW_TO_READ)
    for answer in answers[:_ANSWERS_ON_TOP]:
        _show_answer(writer, answer, f"{answer.problem}: " if len(answers) > 1 else "", is_brief=True)
    page.heading("The findings")
    page.statements(findings)
    writer.written.say(findings)
    own = [record for record in writer.records.values() if record.trial in latest]
    for position, plot in enumerate(study.figures, 1):
        writer.show(f"study_{position}", draw(plot, own), plot.say)


def _show_panel(writer: _Writer, panel: Panel, answer: Answer, suffix: str, study: Study | None) -> None:
    """The answer, its doubts and the table of levels."""
    page, lines = writer.page, writer.written.lines
    lines_before = len(lines)
    _show_answer(writer, answer, f"{panel.title}: " if suffix else "", is_brief=False)
    page.text(_HOW_TO_READ)
    _show_levels(writer, panel, suffix, in_the_terminal=not writer.options.tolerance)
    if study and study.findings:  # the terminal has had those in their place
        del lines[lines_before:]
    writer.written.doubts += [f"{panel.title}: {doubt}" if suffix else doubt for doubt in answer.doubts]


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
    options: ReportOptions | None = None,
    problems: Sequence[str] = (),
    trials_in: Path | None = None,
) -> Written:
    """`problems` are what the reader should know of results that could not be read.

    `trials_in` is the folder of the records' trials, if it is not the report's.
    """
    options = options or ReportOptions()
    trials_in = folder if trials_in is None else trials_in
    conclusions = conclude(records, tune, study, search_answer_in(trials_in), options.metric, options.tolerance)
    judgement, found, of_search = conclusions.judgement, conclusions.by_panel, conclusions.of_search
    study = None if options.tolerance else study
    title = f"Study: {study.name}" if study else "Which architecture fits best, and with how few parameters?"
    writer = _Writer(folder, title, options, records, trials_in)
    page = writer.page

    rows = [verdict.row() for verdict in judgement.verdicts]
    writer.save_table("verdicts", verdicts.COLUMNS, rows)
    named = [[getattr(answer, column) for column in _ANSWER_COLUMNS] for answer in conclusions.answers]
    writer.save_table("answers", _ANSWER_COLUMNS, named)
    if of_search:
        _show_answer(writer, of_search, "", is_brief=False)
        page.text(f"Below are the search's trials, by their own validation and test points. {_HOW_TO_READ}")
    for name, plot in options.plots.items():
        writer.show(name, draw(plot, [record for record in records if record.status != "skipped"]), plot.say)
    if study:
        _show_study(writer, study, conclusions.answers, judgement.findings)

    for position, (panel, answer) in enumerate(found.items(), 1):
        suffix = f"_{position}_{re.sub('[^A-Za-z0-9]+', '_', panel.title)[:40].strip('_')}" if len(found) > 1 else ""
        page.heading(panel.title)
        if conclusions.has_its_own_answer(panel):
            _show_panel(writer, panel, answer, suffix, study)
        caption = None if _is_in_the_study(panel, study) else figures.caption_against_params(panel)
        writer.show(f"error_vs_params{suffix}", figures.against_params(panel), caption)
        further = [each for index, each in enumerate(answer.statements) if index >= _HEADLINE or each.command]
        if further and conclusions.has_its_own_answer(panel):
            page.heading("More verdicts", 3)
            page.statements(further)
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
