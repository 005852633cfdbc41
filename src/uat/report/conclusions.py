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

    def has_its_own_answer(self, panel: Panel) -> bool:
        """The search's takes the place of that of a panel with only its trials."""
        return not (self.of_search and all(record.command.startswith("uat find") for record in panel.records))

    @property
    def answers(self) -> list[Answer]:
        own = (answer for panel, answer in self.by_panel.items() if self.has_its_own_answer(panel))
        return [*filter(None, [self.of_search]), *own]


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
    if tolerance:  # an accuracy is no tolerance for a problem without classes
        wholes = [panel for panel in wholes if panel.measure == metric]
    judgement = judge(wholes, study)
    by_panel = {}
    for panel in wholes if tolerance else judgement.of_panel:  # a tolerance is for all of a model's outputs
        verdicts = [verdict for part in panel.by_output for verdict in judgement.of_panel[part]]
        by_panel[panel] = answer_to(panel, verdicts, tolerance)
    return Conclusions(judgement, by_panel, of_search)
