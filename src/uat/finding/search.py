"""Running the search: round after round of ordinary trials, in one folder."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

from uat.finding import policy
from uat.finding.judging import Checked, check, recorded_excess, rmse_on
from uat.finding.plan import Plan
from uat.finding.policy import Attempt, Candidate, smallest
from uat.finding.space import Series
from uat.records.store import read_record
from uat.sweep.run import Runner
from uat.sweep.trials.freeze import freeze

_SAMPLE_FITTED = 3.0
"""A trial with so many times its training RMSE on other points calls for more points."""


class Search:
    def __init__(self, plan: Plan, all_series: Sequence[Series], folder: Path, progress: bool) -> None:
        self.plan, self.all_series, self.folder, self._progress = plan, all_series, folder, progress
        self.attempts: list[Attempt] = []
        self.checked: dict[str, Checked] = {}
        """By trial."""
        self.is_out_of_time = False

    def run(self, runner: Runner, started: float, seconds: float) -> None:
        """`started` is by `time.monotonic`."""
        candidates = policy.first_round(self.all_series, len(self.plan.source.inputs))
        while candidates:
            self._try(candidates, runner, started + seconds)
            self._show(time.monotonic() - started)
            if not (candidates := policy.next_round(self.all_series, self.attempts, runner.workers)):
                self.winners()  # one that fails its check opens the search again
                candidates = policy.next_round(self.all_series, self.attempts, runner.workers)
            if self.is_out_of_time or (candidates and time.monotonic() > started + seconds):
                self.is_out_of_time = True
                return

    def winners(self) -> list[Attempt]:
        """Each family's smallest model that passes the check, the smallest first."""
        winners = []
        for family in dict.fromkeys(series.family for series in self.all_series):
            own = [each for each in self.attempts if each.candidate.series.family == family]
            while (best := smallest(own)) and self.check(best).excess > 1:
                pass
            winners += [best] if best else []
        return sorted(winners, key=lambda each: each.params)

    def check(self, attempt: Attempt) -> Checked:
        """It also gives the attempt its true excess."""
        trial, record = attempt.trial, attempt.record
        assert trial and record
        if trial.name not in self.checked:
            self.checked[trial.name] = check(trial, record, self.folder, self.plan.tolerance, attempt.excess)
            self._heed_the_sample(attempt, self.checked[trial.name].reported.rmse)
        attempt.excess = self.checked[trial.name].excess
        return self.checked[trial.name]

    def _try(self, candidates: Sequence[Candidate], runner: Runner, deadline: float) -> None:
        sweep = freeze(map(self.plan.job, candidates), is_full_sweep=False, source=self.plan.source)
        done, trials = runner.run(sweep, {}, deadline), {trial.name: trial for trial in sweep.trials}
        number = self.attempts[-1].round + 1 if self.attempts else 0
        for candidate, name in zip(candidates, sweep.trial_of_job, strict=True):
            if name not in done:
                self.is_out_of_time = True
                continue
            record = read_record(self.folder / name)
            trial = None if record.status == "skipped" else trials[name]
            excess = recorded_excess(trial, record, self.plan.tolerance) if trial else float("inf")
            self.attempts.append(attempt := Attempt(candidate, trial, record, excess, number))
            if record.status == "ok":
                self._heed_the_sample(attempt, rmse_on(record, "val"))

    def _heed_the_sample(self, attempt: Attempt, rmse_elsewhere: float) -> None:
        record, plan = attempt.record, self.plan
        assert record and record.rows
        allowed, on_its_rows = plan.tolerance.rmse or plan.tolerance.max or 0.0, rmse_on(record, "train")
        is_starved = on_its_rows < allowed < rmse_elsewhere and rmse_elsewhere > _SAMPLE_FITTED * on_its_rows
        if is_starved and record.rows[0] >= plan.least_points and attempt.candidate.series.family == self._leader():
            plan.take_more_points()

    def _leader(self) -> str:
        return (smallest(self.attempts) or min(self.attempts, key=lambda each: each.excess)).candidate.series.family

    def _show(self, seconds: float) -> None:
        if not (self._progress and self.attempts):
            return
        nearest = min(self.attempts, key=lambda each: each.excess)
        news = f"the nearest has {nearest.excess:.3g} times the error allowed"
        if best := smallest(self.attempts):
            news = f"the smallest to pass has {best.params:,} parameters"
        print(f"{seconds:4.0f} s, {len(self.attempts):3} tried: {news}.", file=sys.stderr)
