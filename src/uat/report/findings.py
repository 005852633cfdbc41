"""A study's findings, computed from its records. Their verdicts are decided together with the report's."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from uat.records.answer import Statement
from uat.records.record import Record
from uat.records.study import Finding, Study, Where
from uat.report.answers import figures_of
from uat.report.checks.blocking import EQUIVALENT, LOG_EQUIVALENT
from uat.report.comparisons import Comparison, Side, on_shared_seeds, ratio_of_test_errors
from uat.report.figures import band
from uat.report.groups import Panel
from uat.report.page import number
from uat.report.selection import apart, best, by_size, key_of, matching, split, values
from uat.report.stats import Estimate, SharedVariance, logs, slope
from uat.report.verdicts import Outcome, Verdict

_EXPECTED: dict[str, Outcome] = {"above": "second", "below": "first", "same": "equivalent"}
_DOUBLING = math.log(2)
"""A slope is judged as the ratio that twice the size gives."""
_MISSING = "not measured: no seed has the finished trials, or the validation rows to choose among them."


@dataclass(frozen=True)
class Measured:
    """A finding on one group of trials: a comparison, or else a plain figure."""

    finding: Finding
    subject: str
    comparison: Comparison | None = None
    figure: str = ""


def _side(name: str, records: Sequence[Record], column: str) -> Side:
    chosen = best(records, column)
    return Side(name, column, logs(chosen, column), records, chosen)


def _name(where: Where) -> str:
    return ", ".join(f"{key}={'null' if wanted is None else wanted}" for key, wanted in where.items()) or "the best"


def _ratio(finding: Finding, label: str, records: Sequence[Record], panel: Panel) -> Comparison | None:
    wheres = finding.ratio or ({}, {})
    columns = finding.of, finding.over or finding.of
    compares_models = columns[0] == columns[1] and bool(re.match(r"test_.*(rmse|error)", columns[0]))
    sides = []
    for where, column in zip(wheres, columns, strict=True):
        words = (
            _name(where) if finding.ratio else "",
            "" if column == f"test_{panel.metric}" and compares_models else column,
        )
        sides.append(_side(", ".join(filter(None, [*words, label])), matching(records, where), column))
    first, second = on_shared_seeds(*sides)
    if not (first.chosen and second.chosen):
        return None
    if compares_models:
        estimate = ratio_of_test_errors(panel, first, second)
    else:
        estimate = Estimate.of_ratio(first.logs, second.logs, SharedVariance.of_splits(records))
    varied_keys = frozenset(key_of(key) for where in wheres for key in where)
    params = round(max(side.median("params") for side in sides))
    return Comparison(
        panel,
        first,
        second,
        estimate,
        params,
        is_planned=True,
        compares_models=compares_models,
        varied_keys=varied_keys,
    )


def _slope(finding: Finding, label: str, records: Sequence[Record], panel: Panel) -> Comparison | None:
    assert finding.slope
    sizes = {size: best(matched, finding.of) for size, matched in by_size(records, finding.slope).items() if size > 0}
    errors = [logs(chosen, finding.of) for chosen in sizes.values()]
    if len(sizes) < 2 or not (estimate := slope(list(sizes), errors, SharedVariance.of_splits(records))):
        return None
    names = (", ".join(filter(None, [f"{finding.of} at {size} {finding.slope}", label])) for size in ("twice the", "a"))
    first, second = (_side(name, records, finding.of) for name in names)
    return Comparison(panel, first, second, estimate.scaled(_DOUBLING), is_planned=True, compares_models=False)


def _figure(finding: Finding, records: Sequence[Record]) -> str:
    found = values(records, finding.of)
    low, middle, high = (number(float(each)) for each in band(found))
    spread = f" (median of {len(found)} seeds; {low} to {high})" if low != high else ""
    return _MISSING if np.isnan(found).any() else f"{middle}{spread}."


def _for_each_output(finding: Finding, records: Sequence[Record], panels: Sequence[Panel]) -> list[Finding]:
    """A ratio of errors is found for each output, since pooled only the one in the largest units would count."""
    matched = [record for record in matching(records, finding.where) if record.status == "ok"]
    outputs = dict.fromkeys(panel.output for panel in panels if panel.output)
    scored = [name for name in outputs if matched and all(f"{finding.of}_{name}" in each.results for each in matched)]
    if finding.over or not (finding.ratio and scored):
        return [finding]
    return [
        msgspec.structs.replace(finding, say=f"{finding.say}, on {name}", of=f"{finding.of}_{name}") for name in scored
    ]


def measure(study: Study, panels: Sequence[Panel]) -> Iterator[Measured]:
    """On the trials of its latest run. Different problems are never pooled, unless a finding itself compares them."""
    latest = set(study.trials)
    records = list({each.trial: each for panel in panels for each in panel.records if each.trial in latest}.values())
    for finding in (each for whole in study.findings for each in _for_each_output(whole, records, panels)):
        judging = [panel for panel in panels if panel.output and finding.of.endswith(panel.suffix)]
        panel_of = {record.trial: panel for panel in (*panels[::-1], *judging) for record in panel.records}
        matched = matching(records, finding.where)
        named = [*finding.per, *filter(None, [finding.slope]), *(key for side in finding.ratio or () for key in side)]
        groups = split(matched, [*finding.per, *apart(matched, named)])
        if not groups:
            yield Measured(finding, finding.say, figure="not measured, as no trial matches.")
        for label, some in groups.items():
            subject = f"{finding.say} ({label})" if label else finding.say
            if finding.slope or finding.ratio or finding.over:
                compare = _slope if finding.slope else _ratio
                yield Measured(finding, subject, compare(finding, label, some, panel_of[some[0].trial]), _MISSING)
            else:
                yield Measured(finding, subject, figure=_figure(finding, some))


def statement(measured: Measured, verdict: Verdict | None) -> Statement:
    finding = measured.finding
    if not (verdict and (estimate := verdict.comparison.estimate)):
        return Statement(f"{measured.subject}: {measured.figure}")
    if finding.slope:
        figures = estimate.text(verdict.interval, lambda log: f"{log / _DOUBLING:.2f}")
    else:
        figures = figures_of(verdict)
    names_them = all(name in measured.subject.lower() for name in verdict.optimisers.lower().split(" and "))
    text = f"{measured.subject}: {figures}{'' if names_them else f', under {verdict.optimisers}'}."
    if verdict.outcome == "undecided" and (finding.expect or verdict.comparison.compares_models):
        return Statement(f"{text} Undecided. {verdict.why}", verdict.command)
    if not finding.expect:
        return Statement(f"{text} {verdict.why}".strip() if verdict.comparison.compares_models else text)
    if (
        finding.expect == "same"
        and verdict.outcome != "equivalent"
        and min(map(abs, verdict.interval)) < LOG_EQUIVALENT
    ):
        return Statement(
            f"{text} They differ, but perhaps by less than a ratio of {EQUIVALENT}, so the claim stays open."
        )
    support = "supports" if verdict.outcome == _EXPECTED[finding.expect] else "contradicts"
    equivalent = " They are equivalent." if verdict.outcome == "equivalent" else ""
    return Statement(f"{text}{equivalent} This {support} the claim. {verdict.why}".strip())
