"""Deciding all of a report's comparisons, a problem at a time."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from uat.records.answer import Statement
from uat.records.study import Study
from uat.report import findings
from uat.report.comparisons import Comparison, Side, comparisons, untested_pairs
from uat.report.groups import Panel
from uat.report.verdicts import Verdict, decide


@dataclass(frozen=True)
class Judgement:
    verdicts: list[Verdict]
    of_panel: dict[Panel, list[Verdict]]
    """Those on a panel's own series."""
    findings: list[Statement]
    """The study's."""


def judge(problems: Sequence[Panel], study: Study | None = None) -> Judgement:
    """Each output of each problem is judged on its own."""
    panels = [panel for problem in problems for panel in problem.by_output]
    own = [comparison for panel in panels for comparison in comparisons(panel)]
    measured = list(findings.measure(study, panels)) if study else []
    of_the_study = [each.comparison for each in measured if each.comparison]

    # Where the report compares the same trials anyway, that is the study's comparison too, and has one verdict.
    by_trials = {_trials(each): each for each in own} if study else {}
    same_as = {each: by_trials.get(_trials(each), each) for each in of_the_study}
    planned = {
        same_as[each]: replace(same_as[each], is_planned=True, varied_keys=each.varied_keys) for each in of_the_study
    }

    families: dict[str, list[Comparison]] = {}
    for comparison in dict.fromkeys([*own, *planned]):
        families.setdefault(comparison.panel.problem, []).append(comparison)
    verdicts: dict[Comparison, Verdict] = {}
    for problem, family in families.items():
        left_out = sum(untested_pairs(panel) for panel in panels if panel.problem == problem)
        verdicts |= zip(family, decide([planned.get(each, each) for each in family], left_out), strict=True)

    def verdict_on(comparison: Comparison) -> Verdict:
        verdict = verdicts[same_as[comparison]]
        is_the_same_way_round = _trials_of(verdict.comparison.first) == _trials_of(comparison.first)
        return verdict if is_the_same_way_round else verdict.flipped

    of_panel: dict[Panel, list[Verdict]] = {panel: [] for panel in panels}
    for comparison in own:
        of_panel[comparison.panel].append(verdicts[comparison])
    said = [findings.statement(each, verdict_on(each.comparison) if each.comparison else None) for each in measured]
    return Judgement(list(verdicts.values()), of_panel, said)


def _trials_of(side: Side) -> Hashable:
    return side.column, frozenset(record.trial for record in side.tried)


def _trials(comparison: Comparison) -> Hashable:
    return frozenset(map(_trials_of, (comparison.first, comparison.second)))
