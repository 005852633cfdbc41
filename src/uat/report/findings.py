"""A study's findings, computed from its records."""

from collections.abc import Iterator, Sequence

import numpy as np

from uat.records.record import Record
from uat.records.study import Finding
from uat.report.figures import band
from uat.report.groups import overlap_of
from uat.report.page import number
from uat.report.selection import apart, best, by_size, matching, split, values
from uat.report.stats import Estimate, logs, slope

_SAME = 0.05
"""A log ratio this near to 0 supports a claim that two things are the same."""
_VERDICTS = {1: " This supports the claim.", 0: " The seeds cannot tell.", -1: " This contradicts the claim."}


def _estimate(finding: Finding, records: Sequence[Record]) -> Estimate | None:
    overlap = max(map(overlap_of, records))
    if not finding.slope:
        top, bottom = (best(matching(records, side)) for side in finding.ratio or ({}, {}))
        return Estimate.of_ratio(logs(top, finding.of), logs(bottom, finding.over or finding.of), overlap)
    sizes = {
        size: logs(best(matched), finding.of) for size, matched in by_size(records, finding.slope).items() if size > 0
    }
    seeds = set.intersection(*map(set, sizes.values())) if len(sizes) > 1 else set()
    with np.errstate(invalid="ignore"):
        slopes = {
            seed: slope((np.log(list(sizes)), np.array([each[seed] for each in sizes.values()]))) for seed in seeds
        }
    return Estimate.of(slopes, overlap)


def _measure(finding: Finding, records: Sequence[Record]) -> str:
    missing = "not measured: no seed has the finished trials, or the validation rows to choose among them."
    if not (finding.ratio or finding.slope or finding.over):
        found = values(records, finding.of)
        low, middle, high = (number(float(each)) for each in band(found))
        spread = f" (median of {len(found)} seeds; {low} to {high})" if low != high else ""
        return missing if np.isnan(found).any() else f"{middle}{spread}."
    if not (estimate := _estimate(finding, records)):
        return missing
    sign = estimate.sign()
    support = {"above": sign, "below": -sign, "same": 1 if abs(estimate.mean) < _SAME else -abs(sign)}
    return f"{estimate.text(ratio=not finding.slope)}.{_VERDICTS[support[finding.expect]] if finding.expect else ''}"


def findings(wanted: Sequence[Finding], records: Sequence[Record]) -> Iterator[str]:
    """Different problems are never pooled, unless the finding itself compares them."""
    for finding in wanted:
        matched = matching(records, finding.where)
        named = [*finding.per, *filter(None, [finding.slope]), *(key for side in finding.ratio or () for key in side)]
        groups = split(matched, [*finding.per, *apart(matched, named)])
        if not groups:
            yield f"{finding.say}: not measured, as no trial matches."
        for label, some in groups.items():
            subject = f"{finding.say} ({label})" if label else finding.say
            yield f"{subject}: {_measure(finding, some)}"
