"""What a search has found, as a table and in words."""

import math
import shlex
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from uat.data.tolerance import Tolerance
from uat.errors import UatError
from uat.exporting.program import operations
from uat.finding.judging import FRESH_POINTS, Errors, fresh_errors
from uat.finding.obstacles import obstacle
from uat.finding.policy import Attempt
from uat.finding.search import ModelSearch
from uat.fitting.minimax import free_function
from uat.records.answer import Answer, Statement
from uat.records.record import Record, target_label
from uat.records.store import read_weights
from uat.report.groups import is_table
from uat.report.page import number
from uat.report.summary import aligned
from uat.report.write import TERMINAL_WIDTH

_SIZES = ("depth", "width", "grid", "degree", "knots", "trees")
_HEADINGS = {"params": "parameters", "rmse": "RMSE", "max_error": "largest error", "relative_error": "largest relative"}
_Z_95 = 1.96


@dataclass(frozen=True)
class Found:
    met: bool
    """Whether the model meets every tolerance. If not, it is the nearest."""
    trial: Path
    """Its folder, for `uat.load` and `uat.export`."""
    table: pd.DataFrame = field(repr=False)
    """Each family's smallest model that passed, the smallest first; or else the nearest."""
    text: str = field(repr=False)
    """The answer as the terminal shows it."""


def named(search: ModelSearch) -> list[Attempt]:
    if winners := search.winners():
        return winners
    fitted = [each for each in search.attempts if each.record and each.record.status == "ok"]
    if not fitted:
        reasons = (each.record.reason for each in search.attempts if each.record)
        raise UatError(f"No trial gave a model. {next(reasons, 'The time ran out first; allow more --seconds.')}")
    return [min(fitted, key=lambda each: each.excess)]


def _fresh(search: ModelSearch, attempt: Attempt) -> Errors:
    assert attempt.trial and attempt.record
    return fresh_errors(attempt.trial, attempt.record, search.folder, search.maker.tolerance)


def _row(search: ModelSearch, attempt: Attempt, errors: Errors) -> dict[str, Any]:
    record = attempt.record
    assert record
    folder = search.folder / record.trial
    sizes = (f"{key} {record.results[key]}" for key in _SIZES if key in record.results)
    return {
        "model": ", ".join([attempt.candidate.series.kind, *sizes]),
        "params": attempt.params,
        "rmse": errors.rmse,
        "max_error": errors.max,
        **({"relative_error": errors.relative} if search.maker.tolerance.relative else {}),
        **({"accuracy": record.results["test_accuracy"]} if "test_accuracy" in record.results else {}),
        "operations": operations(record, read_weights(folder, record)),
        "trial": record.trial,
    }


def _asked(tolerance: Tolerance) -> str:
    names = {"an RMSE": tolerance.rmse, "a largest error": tolerance.max, "a relative error": tolerance.relative}
    return " and ".join(f"{name} of {allowed:g}" for name, allowed in names.items() if allowed)


def _how_sure(attempt: Attempt, errors: Errors, tolerance: Tolerance) -> str:
    trial, record = attempt.trial, attempt.record
    assert trial and record and record.rows
    if free_function(trial):
        return (
            f"The errors are on points that chose nothing: the RMSE on {FRESH_POINTS:,} random ones, and the largest "
            "by a hunt over corners, faces and a dense sample, with a local search."
        )
    rows = record.rows[2]
    words = [f"The errors are on {rows:,} test rows, which chose nothing."]
    if record.settings["target.name"] == "python":
        words.insert(0, f"The search had the simulator's values at {sum(record.rows):,} points, and at no others.")
    if tolerance.rmse:
        low, high = _interval(record, errors.rmse)
        words.append(f"The RMSE's 95% interval is {low:.3g} to {high:.3g}.")
        if errors.rmse <= tolerance.rmse < high:
            words.append(f"So it may miss the tolerance on new {'rows' if is_table(record) else 'points'}.")
    if tolerance.is_pointwise and errors.excess(tolerance) <= 1:
        share = 1 - 0.05 ** (1 / rows)
        words.append(
            f"With 95% confidence, fewer than {100 * share:.2g}% of new rows like them have an error too large."
        )
    return " ".join(words)


def _interval(record: Record, rmse: float) -> tuple[float, float]:
    """From the scatter of the squared error among blocks of the test rows."""
    assert record.rows
    variances = [len(shares) * pd.Series(shares).var() for shares in record.test_shares if len(shares) > 1]
    factor = math.exp(_Z_95 * math.sqrt(max(variances, default=2 / record.rows[2])) / 2)
    return rmse / factor, rmse * factor


def answer(search: ModelSearch, attempts: list[Attempt]) -> tuple[Found, Answer]:
    tolerance, best = search.maker.tolerance, attempts[0]
    all_errors = [_fresh(search, attempt) for attempt in attempts]
    rows = [_row(search, *each) for each in zip(attempts, all_errors, strict=True)]
    missed = [
        each.candidate.series.family
        for each, errors in zip(attempts, all_errors, strict=True)
        if errors.excess(tolerance) > 1
    ]
    errors, trial = all_errors[0], search.folder / rows[0]["trial"]
    met = best.passed and errors.excess(tolerance) <= 1
    keys = [key for key in rows[0] if key != "trial"]
    cells = [[_HEADINGS.get(key, key) for key in keys], *([number(row[key]) for key in keys] for row in rows)]
    trials = f"{len(search.attempts):,} {'trial' if len(search.attempts) == 1 else 'trials'}"
    words = [_how_sure(best, errors, tolerance)]
    if best.passed:
        where = "" if best.trial and free_function(best.trial) else " on the rows that there are"
        heading = f"The smallest of each family with {_asked(tolerance)}{where}, from {trials}:"
        families = {series.family for series in search.all_series} - {each.candidate.series.family for each in attempts}
        if missed:
            words.insert(
                0, f"The {' and the '.join(missed)} passed in the search, but not on the points of this table."
            )
        if families:
            words.append(f"None passed, at the sizes tried, among {', '.join(sorted(families))}.")
        if search.is_out_of_time:
            words.append("The time ran out, so there may be a smaller one. With more --seconds the search goes on.")
    else:
        heading = f"No model has {_asked(tolerance)}, after {trials}. The nearest:"
        words.insert(0, obstacle(search, best, errors))
    how = "--trust" if rows[0]["operations"] is None else "--out model.c"
    text = "\n\n".join(
        [heading, aligned(cells), _wrapped(words), f"Export:  uat export {shlex.quote(str(trial))} {how}"]
    )
    figures = ", ".join(
        f"{_HEADINGS.get(key, key)} {number(rows[0][key])}" for key in keys[1:] if rows[0][key] is not None
    )
    lead = f"The smallest model found with {_asked(tolerance)} is"
    lead = lead if met else f"No model was shown to have {_asked(tolerance)}. The nearest is"
    statements = [Statement(f'{lead} "{rows[0]["model"]}": {figures}.'), Statement(" ".join(words))]
    assert best.record
    measure = "rmse" if tolerance.rmse or not tolerance.max else "max"
    stored = Answer(
        target_label(best.record.settings),
        measure,
        statements,
        rows[0]["model"],
        best.record.trial,
        tolerance=getattr(tolerance, measure),
    )
    return Found(met, trial, pd.DataFrame(rows), text), stored


def _wrapped(sentences: list[str]) -> str:
    return textwrap.fill(" ".join(sentences), TERMINAL_WIDTH, break_on_hyphens=False)
