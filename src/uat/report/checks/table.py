"""Every check, with what it applies to and whether it blocks that. Earlier ones come first in what is said."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from uat.report.checks import answer, blocking, exponent, fairness, qualifying
from uat.report.checks.fairness import Caveat
from uat.report.comparisons import Comparison
from uat.report.groups import Panel, Point

type Subject = Literal["comparison", "win", "exponent", "answer"]
"""A win is a comparison in which the first side leads, or is as good as the second."""


class Check(NamedTuple):
    applies_to: Subject
    find: Callable[..., Any]
    """It gives a `Caveat` if it blocks, and else a sentence or several. Anything false means that all is well."""
    blocks: bool = False
    only_between_models: bool = True
    """A study may also compare other things, such as a training error with a test error."""


CHECKS = (
    Check("comparison", fairness.other_seeds, blocks=True, only_between_models=False),
    Check("comparison", fairness.one_class_only, blocks=True, only_between_models=False),
    Check("comparison", fairness.other_points, blocks=True),
    Check("comparison", fairness.other_training, blocks=True),
    Check("comparison", fairness.largest_errors_unlike, blocks=True),
    Check("win", blocking.lost_seeds, blocks=True, only_between_models=False),
    Check("win", blocking.no_better_than_guessing, blocks=True),
    Check("win", blocking.at_rounding_floor, blocks=True),
    Check("win", blocking.evaluates_the_target, blocks=True),
    Check("win", blocking.is_larger, blocks=True),
    Check("win", blocking.far_from_its_sizes, blocks=True),
    Check("win", blocking.rate_at_edge, blocks=True),
    Check("win", blocking.short_of_data, blocks=True),
    Check("win", blocking.catching_up, blocks=True),
    Check("win", qualifying.table_decided),
    Check("win", qualifying.optimiser_decided),
    Check("win", qualifying.what_the_loser_lacked),
    Check("win", qualifying.on_other_points),
    Check("win", qualifying.at_one_rate),
    Check("exponent", exponent.set_by_the_optimiser),
    Check("exponent", exponent.set_by_the_data),
    Check("answer", answer.outliers),
    Check("answer", answer.lost_trials),
    Check("answer", answer.unequal_seeds),
    Check("answer", answer.worse_than_the_mean),
    Check("answer", answer.rates_at_edges),
    Check("answer", answer.no_decay),
    Check("answer", answer.unfinished_training),
    Check("answer", answer.earlier_weights),
    Check("answer", answer.floors),
    Check("answer", answer.too_few_samples),
)


def _found(applies_to: Subject, blocks: bool, *subject: Any, between_models: bool = True) -> Iterator[Any]:
    for check in CHECKS:
        applies = (check.applies_to, check.blocks) == (applies_to, blocks)
        if applies and (between_models or not check.only_between_models) and (found := check.find(*subject)):
            yield found


def unfair(comparison: Comparison) -> Caveat | None:
    """What is wrong with how the two were run."""
    return next(_found("comparison", True, comparison, between_models=comparison.compares_models), None)


def against_the_winner(win: Comparison) -> Caveat | None:
    """Why the first side's success may not be its own."""
    return next(_found("win", True, win, between_models=win.compares_models), None)


def notes_on_the_win(win: Comparison) -> str:
    return " ".join(_found("win", False, win, between_models=win.compares_models))


def notes_on_the_exponent(panel: Panel, points: Sequence[Point]) -> str:
    return " ".join(_found("exponent", False, panel, points))


def doubts_about(panel: Panel) -> list[str]:
    return [sentence for sentences in _found("answer", False, panel) for sentence in sentences]
