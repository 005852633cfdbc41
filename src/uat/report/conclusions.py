"""From records to verdicts and answers, before anything is drawn or printed."""

from collections.abc import Sequence
from dataclasses import dataclass

from uat.records.answer import Answer
from uat.records.record import Record
from uat.records.study import Study
from uat.report.answers import answer_to
from uat.report.groups import Panel, panels
from uat.report.judge import Judgement, judge


@dataclass(frozen=True)
class Conclusions:
    judgement: Judgement
    by_panel: dict[Panel, Answer]
    of_search: Answer | None
    """If there is one, it takes the place of the panels' own."""

    @property
    def answers(self) -> list[Answer]:
        return [self.of_search] if self.of_search else list(self.by_panel.values())


def conclude(
    records: Sequence[Record],
    tune: Sequence[str],
    study: Study | None = None,
    of_search: Answer | None = None,
    metric: str | None = None,
    tolerance: float | None = None,
) -> Conclusions:
    """`of_search` is what `uat find` answered on these records. It stands unless another `tolerance` is asked for."""
    if of_search:
        asks_the_same = not tolerance or (metric or "rmse", tolerance) == (of_search.measure, of_search.tolerance)
        is_among_them = any(record.trial == of_search.trial for record in records)
        of_search = of_search if asks_the_same and is_among_them else None
    metric = metric or ("rmse" if tolerance else of_search.measure if of_search else None)
    wholes = panels(records, tune, metric)
    judgement = judge(wholes, study)
    by_panel = {}
    for panel in wholes if tolerance else judgement.of_panel:  # a tolerance is for all of a model's outputs
        verdicts = [verdict for part in panel.by_output for verdict in judgement.of_panel[part]]
        by_panel[panel] = answer_to(panel, verdicts, tolerance)
    return Conclusions(judgement, by_panel, of_search)
