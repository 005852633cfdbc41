"""The verdicts. The terminal, the page, the studies and tables/verdicts.csv all speak from these."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from uat.report.checks.answer import ENOUGH_SEEDS
from uat.report.checks.blocking import EQUIVALENT, LOG_EQUIVALENT
from uat.report.checks.fairness import Caveat
from uat.report.checks.table import against_the_winner, notes_on_the_win, unfair
from uat.report.commands import as_asked, sweep_of, train_command, without_defaults
from uat.report.comparisons import Comparison
from uat.report.groups import is_table, optimizer_label
from uat.report.stats import ALPHA, Estimate, as_ratio
from uat.settings import AUTO, Options

type Outcome = Literal["first", "second", "equivalent", "undecided"]

COLUMNS = ("problem", "output", "first", "second", "params", "ratio", "low", "high", "verdict", "why")
_MORE_SEEDS = (ENOUGH_SEEDS, 10, 20, 40, 80, 160)
_OTHER_WAY: dict[Outcome, Outcome] = {"first": "second", "second": "first"}


@dataclass(frozen=True)
class Verdict:
    comparison: Comparison
    outcome: Outcome
    interval: tuple[float, float]
    """Of the log ratio, as it was decided on."""
    caveat: Caveat | None = None
    """Why it is undecided, if it is."""
    note: str = ""
    """What a decided verdict is really about, if not the architectures alone."""

    @property
    def flipped(self) -> Verdict:
        outcome, (low, high) = _OTHER_WAY.get(self.outcome, self.outcome), self.interval
        return replace(self, comparison=self.comparison.flipped, outcome=outcome, interval=(-high, -low))

    @property
    def why(self) -> str:
        return self.caveat.why if self.caveat else self.note

    @property
    def optimisers(self) -> str:
        """As in "adam", or empty if neither side is trained."""
        sides = self.comparison.first, self.comparison.second
        labels = (optimizer_label(record.settings) for side in sides for record in side.chosen.values())
        return " and ".join(dict.fromkeys(filter(None, labels)))

    @cached_property
    def command(self) -> str:
        """The sweep that would settle it, if there is one."""
        return _settling(self.comparison, self.caveat) if self.caveat and self.caveat.remedy is not None else ""

    def row(self) -> tuple[Any, ...]:
        """Its `COLUMNS`."""
        comparison = self.comparison
        logs = comparison.estimate.mean if comparison.estimate else math.inf, *self.interval
        ratios = [as_ratio(log) if abs(log) < 700 else None for log in logs]
        words = [self.why, f"Under {self.optimisers}." if self.optimisers else ""]
        if comparison.first.column.endswith("_error_rate"):
            words.append("The ratio is of the odds of a wrong class.")
        if command := self.command:
            words.append(f"To settle it: {command}")
        names = comparison.panel.problem, comparison.panel.output, comparison.first.name, comparison.second.name
        return *names, comparison.params, *ratios, self.outcome, " ".join(filter(None, words))


def _outcome(low: float, high: float) -> Outcome:
    if low >= -LOG_EQUIVALENT and high <= LOG_EQUIVALENT:
        return "equivalent"
    return "first" if high < 0 else "second" if low > 0 else "undecided"


def _spent(estimate: Estimate) -> float:
    """Less than `ALPHA`, since the intervals are approximate, above all where the seeds share their test rows."""
    return ALPHA * (0.65 if estimate.shared.test_variance else 0.9)


def decide(comparisons: Sequence[Comparison], untested_pairs: int = 0) -> list[Verdict]:
    """The verdicts on one problem. The chance that any of them is false is at most `ALPHA`.

    This is Holm's method: the open comparisons share `ALPHA`, and when some are decided the rest share it anew.
    Those that were planned, and so are made whatever the errors, start with half of it.
    """
    caveats = {each: caveat for each in comparisons if (caveat := unfair(each))}
    still_open = [each for each in comparisons if each not in caveats and each.estimate]
    planned = sum(each.is_planned for each in still_open)
    unplanned = untested_pairs + sum(each.candidates for each in still_open if not each.is_planned)
    weight = {each: max(unplanned / planned, 1.0) if each.is_planned else 1.0 for each in still_open}
    intervals = {each: each.estimate.interval() if each.estimate else (-math.inf, math.inf) for each in comparisons}
    while still_open:
        total = untested_pairs + sum(weight[each] * each.candidates for each in still_open)
        for each in still_open:
            assert each.estimate
            intervals[each] = each.estimate.interval(_spent(each.estimate) * weight[each] / total)
        undecided = [each for each in still_open if _outcome(*intervals[each]) == "undecided"]
        still_open = undecided if len(undecided) < len(still_open) else []
    return [_verdict(each, intervals[each], caveats.get(each)) for each in comparisons]


def _verdict(comparison: Comparison, interval: tuple[float, float], caveat: Caveat | None) -> Verdict:
    outcome = _outcome(*interval)
    leader = comparison.flipped if comparison.estimate and comparison.estimate.mean > 0 else comparison
    leading = [leader, leader.flipped] if outcome == "equivalent" else [leader]
    if comparison.estimate and not caveat:  # also where it is undecided, as more seeds would not remove these
        caveat = next(filter(None, map(against_the_winner, leading)), None)
    if outcome == "undecided" and not caveat:
        caveat = _too_uncertain(comparison)
    if caveat:
        return Verdict(comparison, "undecided", interval, caveat)
    said = map(notes_on_the_win, leading)
    return Verdict(comparison, outcome, interval, note=next(filter(None, said), ""))


def _too_uncertain(comparison: Comparison) -> Caveat:
    estimate = comparison.estimate
    if not estimate:
        searches = all("optim.lr" in side.example.settings for side in (comparison.first, comparison.second))
        return Caveat("On every seed one of them diverged or failed.", {"optim.lr": [AUTO]} if searches else None)
    if estimate.variance == math.inf:
        why = "One seed gives no interval." if estimate.seeds == 1 else "The seeds repeat one result on one sample."
        return Caveat(why, {"seed": list(range(ENOUGH_SEEDS))}, dropped=["data.seed"])
    why = f"The interval holds both equal errors and errors over {EQUIVALENT - 1:.0%} apart."
    if seeds := _seeds_needed(estimate):
        return Caveat(why, {"seed": list(range(seeds))})
    if is_table(comparison.first.example):
        return Caveat(f"{why} More seeds would not settle it, since they share one data set; more data would.")
    return Caveat(why, {"seed": list(range(max(_MORE_SEEDS[-1], 2 * estimate.seeds)))})


def _seeds_needed(estimate: Estimate) -> int | None:
    """So many that the same mean and spread would be decided with room to spare."""
    enough = (
        seeds
        for seeds in _MORE_SEEDS
        if seeds > estimate.seeds and _outcome(*replace(estimate, seeds=seeds).interval(ALPHA / 5)) != "undecided"
    )
    return next(enough, None)


def _settling(comparison: Comparison, caveat: Caveat) -> str:
    """Both sides again, with the remedy. Sides that have different keys need a command each, into one folder."""
    by_keys: dict[frozenset[str], list[dict[str, Any]]] = {}
    records = comparison.records
    for settings in as_asked(records):
        kept = {key: value for key, value in settings.items() if key not in caveat.dropped}
        by_keys.setdefault(frozenset(kept), []).append(kept)
    sweeps = [_remedied(group, caveat) for group in by_keys.values()]
    if (tune := records[0].tune) and tuple(tune) != Options().tune:
        sweeps = [sweep | {"tune": [tune]} for sweep in sweeps]
    sweeps = [sweep for place, sweep in enumerate(sweeps) if sweep not in sweeps[:place]]
    if len(sweeps) > 1:
        folder = f"outputs/settle-{hashlib.sha256(repr(sweeps).encode()).hexdigest()[:6]}"
        sweeps = [sweep | {"hydra.sweep.dir": [folder]} for sweep in sweeps]
    return " && ".join(map(train_command, sweeps))


def _remedied(all_settings: Iterable[dict[str, Any]], caveat: Caveat) -> dict[str, list[Any]]:
    sweep, remedy = sweep_of(all_settings), caveat.remedy or {}
    if "seed" in remedy and len(sweep.get("data.seed", ())) > 1:
        del sweep["data.seed"]  # each seed then has a sample of its own
    if len(sweep["seed"]) < ENOUGH_SEEDS and sweep.get("data.seed") == [None]:
        sweep["seed"] = list(range(ENOUGH_SEEDS))
    model, is_trained = sweep["model.name"][0], "optim.name" in sweep

    def applies(key: str) -> bool:
        if key == "model.least_squares":
            return model == "piecewise_linear"
        return is_trained or not key.startswith(("optim.", "train.", "dtype"))

    return without_defaults(sweep | {key: values for key, values in remedy.items() if applies(key)})
