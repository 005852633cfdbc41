"""Deciding all of a report's comparisons, a problem at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from uat.records.study import Study
from uat.report import findings
from uat.report.answers import Statement
from uat.report.comparisons import Comparison, comparisons, not_made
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
    stand_ins = _stand_ins([each.comparison for each in measured if each.comparison], own)

    planned = {
        decided: replace(decided, is_planned=True, asked=asked.asked) for asked, (decided, _) in stand_ins.items()
    }
    families: dict[str, list[Comparison]] = {}
    for comparison in dict.fromkeys([*own, *planned]):
        families.setdefault(comparison.panel.problem, []).append(comparison)
    verdicts: dict[Comparison, Verdict] = {}
    for problem, family in families.items():
        left_out = sum(not_made(panel) for panel in panels if panel.problem == problem)
        verdicts |= zip(family, decide([planned.get(each, each) for each in family], left_out), strict=True)

    def verdict_on(asked: Comparison) -> Verdict:
        decided, is_flipped = stand_ins[asked]
        return verdicts[decided].flipped if is_flipped else verdicts[decided]

    of_panel: dict[Panel, list[Verdict]] = {panel: [] for panel in panels}
    for comparison in own:
        of_panel[comparison.panel].append(verdicts[comparison])
    said = [findings.statement(each, verdict_on(each.comparison) if each.comparison else None) for each in measured]
    return Judgement(list(verdicts.values()), of_panel, said)


def _identity(comparison: Comparison) -> tuple[object, ...]:
    sides = comparison.first, comparison.second
    return tuple((side.column, frozenset(record.trial for record in side.tried)) for side in sides)


def _stand_ins(asked: Sequence[Comparison], own: Sequence[Comparison]) -> dict[Comparison, tuple[Comparison, bool]]:
    """For each of a study's comparisons, the one to decide, and whether that has its sides the other way round.

    It is the report's own where that has the same trials, so that one question never gets two verdicts.
    """
    made = {_identity(each): (each, False) for each in own} if asked else {}
    made |= {identity[::-1]: (each, True) for identity, (each, _) in made.items()}
    return {each: made.get(_identity(each), (each, False)) for each in asked}
