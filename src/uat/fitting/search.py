"""Running the probes that `optim/search.py` asks for. Each round trains one probe of many trials, as a pack."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from uat.data.sample import Sample
from uat.engines.engine import Engine
from uat.fitting.fit import fit
from uat.fitting.loop import Training
from uat.optim.search import Run, next_probe
from uat.records.checkpoint import Checkpoint
from uat.records.record import Probe
from uat.settings import with_values
from uat.trial import Trial


class SearchProgress(NamedTuple):
    indices: Sequence[int]
    """The trials that have just taken steps."""
    steps: int
    message: str


class Search:
    """A trial's probes depend on its own earlier ones alone, so its choice is independent of its pack."""

    def __init__(
        self, trials: Sequence[Trial], samples: Sequence[Sample], checkpoints: Mapping[int, Checkpoint]
    ) -> None:
        self._trials, self._samples = trials, samples
        self.probes = [list(checkpoints[index].probes) if index in checkpoints else [] for index in range(len(trials))]
        self.resumed = {index: checkpoint for index, checkpoint in checkpoints.items() if checkpoint.state}
        """Runs that were interrupted: a trial's next probe, or if it needs none, its real run."""
        self._training: Training | None = None
        self._in_training: dict[int, int] = {}
        """From a trial's index to its probe's index in that pack."""

    def unfinished(self) -> list[int]:
        return [index for index, trial in enumerate(self._trials) if next_probe(trial, self.probes[index])]

    def run(self, device: str, engine: Engine) -> Iterator[SearchProgress]:
        while runs := self._next_round():
            yield from self._train(runs, device, engine)

    def checkpoint(self, index: int, device: str, engine: Engine) -> Checkpoint:
        if index in self.resumed:
            return self.resumed[index]
        step, state = 0, {}
        if self._training and index in self._in_training:
            step, state = self._training.step, self._training.state_dict(self._in_training[index])
        return Checkpoint(step, state, 0, engine.name, device, self.probes[index])

    def _next_round(self) -> dict[int, Run]:
        """The shortest of the probes that are due, by trial. They must also start from one step, and log alike."""
        rounds: dict[tuple[int, int, bool], dict[int, Run]] = {}
        for index, trial in enumerate(self._trials):
            if run := next_probe(trial, self.probes[index]):
                first_step = self.resumed[index].step if index in self.resumed else -1
                rounds.setdefault((run.steps, -first_step, trial.watches_validation), {})[index] = run
        return rounds[min(rounds)] if rounds else {}

    def _train(self, runs: Mapping[int, Run], device: str, engine: Engine) -> Iterator[SearchProgress]:
        indices = list(runs)
        probes = [_as_trial(self._trials[index], run) for index, run in runs.items()]
        samples = [self._samples[index] for index in indices]
        resumed = [self.resumed.pop(index) for index in indices if index in self.resumed]
        step = resumed[0].step if resumed else 0
        message = ""
        for progress in fit(probes, device, engine, resumed, samples):
            if not (training := progress.training):
                message = progress.message
                continue
            for place in progress.ended:
                val_loss = training.val_loss(place)
                self.probes[indices[place]].append(
                    Probe(
                        **runs[indices[place]]._asdict(),
                        val_loss=val_loss if math.isfinite(val_loss) else None,
                        seconds=round(float(training.seconds[place]), 4),
                    )
                )
            self._training = training
            self._in_training = {indices[place]: place for place in training.active.tolist()}
            yield SearchProgress(indices, training.step - step, message)
            step = training.step


def _as_trial(trial: Trial, run: Run) -> Trial:
    values = run.values
    if not trial.watches_validation:
        values["train.log_every"] = max(run.steps, 1)
    return dataclasses.replace(trial, settings=with_values(trial.settings, values), probes=())
