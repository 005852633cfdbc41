"""Running the search: round after round of ordinary trials, in one folder."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

from uat.finding import policy
from uat.finding.jobs import JobMaker
from uat.finding.judging import checked_excess, recorded_excess, rmse_on
from uat.finding.policy import Attempt, Candidate, smallest
from uat.finding.space import Series
from uat.records.store import read_record
from uat.sweep.run import Runner
from uat.sweep.trials.build import build_sweep

_SAMPLE_FITTED = 3.0
"""A trial with so many times its training RMSE on other points calls for more points."""
_SAMPLE_MISSED = 1.5
"""So does one that passed on its own points, and has this excess in the check."""


def _stopped_too_soon(attempt: Attempt) -> bool:
    """Whether it stopped at the goal on its training points, and misses the tolerance on others."""
    return attempt.record is not None and attempt.record.results.get("ended") == "reached_goal" and attempt.excess > 1


class ModelSearch:
    def __init__(self, maker: JobMaker, all_series: Sequence[Series], folder: Path, progress: bool) -> None:
        self.maker, self.all_series, self.folder, self._progress = maker, all_series, folder, progress
        self.attempts: list[Attempt] = []
        self._checked: set[int] = set()
        """The identities of the attempts whose excess is that of the thorough check."""
        self.is_out_of_time = False

    def run(self, runner: Runner, started: float, seconds: float) -> None:
        """`started` is by `time.monotonic`."""
        candidates = policy.first_round(self.all_series, len(self.maker.source.inputs))
        while candidates:
            self._try(candidates, runner, started + seconds)
            self._check_the_winners()
            if self.maker.tolerance.rmse and any(map(_stopped_too_soon, self.attempts[-len(candidates) :])):
                self.maker.aim_lower()
            self._show(time.monotonic() - started)
            if self.is_out_of_time:
                return
            candidates = policy.next_round(self.all_series, self.attempts, runner.workers)
            if candidates and time.monotonic() > started + seconds:
                self.is_out_of_time = True
                return

    def winners(self) -> list[Attempt]:
        """Each family's smallest model that passed, the smallest first."""
        families = dict.fromkeys(series.family for series in self.all_series)
        found = (
            smallest([each for each in self.attempts if each.candidate.series.family == name]) for name in families
        )
        return sorted(filter(None, found), key=lambda each: each.params)

    def _check_the_winners(self) -> None:
        """One that fails gives way to the next, which is then checked in turn."""
        while due := [each for each in self.winners() if id(each) not in self._checked]:
            for attempt in due:
                assert attempt.trial and attempt.record
                self._checked.add(id(attempt))
                attempt.excess = checked_excess(attempt.trial, attempt.record, self.folder, self.maker.tolerance)
                if attempt.excess > _SAMPLE_MISSED:
                    self._take_more_points(attempt)

    def _try(self, candidates: Sequence[Candidate], runner: Runner, deadline: float) -> None:
        sweep = build_sweep(
            map(self.maker.job, candidates), is_full_sweep=False, folder=self.folder, source=self.maker.source
        )
        done, trials = runner.run(sweep, {}, deadline, is_whole=False), {trial.name: trial for trial in sweep.trials}
        number = self.attempts[-1].round + 1 if self.attempts else 0
        for candidate, name in zip(candidates, sweep.trial_of_job, strict=True):
            if name not in done:
                self.is_out_of_time = True
                continue
            record = read_record(self.folder / name)
            trial = None if record.status == "skipped" else trials[name]
            excess = recorded_excess(trial, record, self.maker.tolerance) if trial else float("inf")
            self.attempts.append(attempt := Attempt(candidate, trial, record, excess, number))
            if record.status == "ok":
                on_its_rows, elsewhere = rmse_on(record, "train"), rmse_on(record, "val")
                if on_its_rows < self.maker.least_allowed < elsewhere and elsewhere > _SAMPLE_FITTED * on_its_rows:
                    self._take_more_points(attempt)

    def _take_more_points(self, attempt: Attempt) -> None:
        """Only for the family that leads, and once for each size of sample."""
        assert attempt.record and attempt.record.rows
        if attempt.record.rows[0] >= self.maker.least_points and attempt.candidate.series.family == self._leader():
            self.maker.take_more_points()

    def _leader(self) -> str:
        return (smallest(self.attempts) or min(self.attempts, key=lambda each: each.excess)).candidate.series.family

    def _show(self, seconds: float) -> None:
        if not (self._progress and self.attempts):
            return
        nearest = min(self.attempts, key=lambda each: each.excess)
        news = f"the nearest has {nearest.excess:.3g} times the error allowed"
        if best := smallest(self.attempts):
            news = f"the smallest to pass has {best.params:,} {'parameter' if best.params == 1 else 'parameters'}"
        print(f"{seconds:4.0f} s, {len(self.attempts):3} tried: {news}.", file=sys.stderr)
