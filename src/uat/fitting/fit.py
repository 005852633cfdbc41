"""`Fit(trials)`: from trials to their results, a little at a time, with any search for their settings."""

import dataclasses
import functools
import itertools
import math
import time
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from uat.data.sample import Sample, Scaling
from uat.engines.choice import able_engines, scoring_engine
from uat.engines.engine import Engine
from uat.engines.pack import Arrays, Pack
from uat.fitting.loop import Trained, Training
from uat.fitting.metrics import Observation
from uat.fitting.results import Result, network_result, solve
from uat.models.starting import initial_arrays
from uat.records.checkpoint import Checkpoint
from uat.records.record import Probe
from uat.records.store import without_scaling
from uat.search import Run, as_probe, next_probe, with_choice
from uat.trial import Trial

_CALL_SECONDS = 0.25
"""About how long training runs between two reports of progress, whatever `train.log_every` is."""


@dataclass(frozen=True)
class Event:
    """Where a fit stands. It goes on when the caller asks for the next one."""

    indices: Sequence[int] = ()
    """The trials that are being fitted now. All else here goes by a trial's place among these."""
    training: Training | None = None
    """Their pack, if they are networks."""
    is_probe: bool = False
    """Whether this run only serves their search."""
    steps: int = 0
    """Those just taken."""
    observation: Observation | None = None
    """The metrics, if this is a logging point."""
    ended: Sequence[int] = ()
    """The places of those whose run has just ended."""
    results: Iterable[Result] = ()
    """Theirs, unless it is a probe. Each is scored as it is taken."""
    message: str = ""
    """For the user."""


class Fit:
    """Fits trials that can share a pack. Networks train in rounds: each one's probes, and then their real runs.

    A trial's probes depend on its own earlier ones alone, so its choice is independent of its pack.
    """

    def __init__(
        self,
        trials: Sequence[Trial],
        device: str = "cpu",
        engine: Engine | None = None,
        checkpoints: Mapping[int, Checkpoint] | None = None,
        samples: Sequence[Sample] = (),
    ) -> None:
        """`checkpoints` are by index. `samples` are the trials', if they have been drawn already."""
        self.trials, self._device, self._engine, self._samples = list(trials), device, engine, samples
        checkpoints = checkpoints or {}
        self.probes = [list(checkpoints[index].probes) if index in checkpoints else [] for index in range(len(trials))]
        self._resumed = {index: checkpoint for index, checkpoint in checkpoints.items() if checkpoint.state}
        """Runs that were interrupted: a trial's next probe, or if it needs none, its real run."""
        self._unfinished = set(range(len(trials)))
        self._latest = Event()
        self._may_search = True

    def __iter__(self) -> Iterator[Event]:
        if not self.trials[0].uses_optimizer:
            for index, (trial, sample) in enumerate(zip(self.trials, draw_samples(self.trials, keep=1), strict=True)):
                yield Event([index], ended=[0], results=[solve(trial, sample)])
            return
        self._samples = self._samples or list(draw_samples(self.trials, keep=None))
        while self._may_search and (runs := self._next_probes()):
            yield from self._train({index: as_probe(self.trials[index], run) for index, run in runs.items()}, runs)
        self.trials = list(map(with_choice, self.trials, self.probes))
        for first_step in dict.fromkeys(map(self._first_step, range(len(self.trials)))):
            indices = [index for index in sorted(self._unfinished) if self._first_step(index) == first_step]
            yield from self._train({index: self.trials[index] for index in indices}, {})

    def end_search(self) -> None:
        """Go on to the real runs, with the best values so far."""
        self._may_search = False

    def checkpoints(self) -> dict[int, Checkpoint]:
        """Those of the unfinished trials that have got on since the ones given. Their `event_bytes` are 0."""
        training = self._latest.training
        if not training:
            return {}
        where = training.engine.name, training.device
        waiting = (index for index in sorted(self._unfinished) if self.probes[index] and index not in self._resumed)
        found = {index: Checkpoint(0, {}, 0, *where, self.probes[index]) for index in waiting}
        for place in training.active.tolist():
            index = self._latest.indices[place]
            found[index] = Checkpoint(training.step, training.state_dict(place), 0, *where, self.probes[index])
        return found

    def _first_step(self, index: int) -> int:
        return self._resumed[index].step if index in self._resumed else -1

    def _next_probes(self) -> dict[int, Run]:
        """The shortest of those that are due, by trial. They must also start from one step, and log alike."""
        rounds: dict[tuple[int, int, bool], dict[int, Run]] = {}
        for index, trial in enumerate(self.trials):
            if run := next_probe(trial, self.probes[index]):
                rounds.setdefault((run.steps, -self._first_step(index), trial.watches_validation), {})[index] = run
        return rounds[min(rounds)] if rounds else {}

    def _train(self, by_index: Mapping[int, Trial], probes: Mapping[int, Run]) -> Iterator[Event]:
        """One round. `probes` is empty for real runs."""
        indices, trials = list(by_index), list(by_index.values())
        samples = [self._samples[index] for index in indices]
        pack = Pack(trials, samples, list(_initial_arrays(trials, samples)))
        self._engine, message = (self._engine or able_engines(trials[0], self._device)[0]).proven(pack, self._device)
        training = Training(pack, self._engine, self._device)
        training.trainer.warm_up()
        if resumed := [self._resumed.pop(index) for index in indices if index in self._resumed]:
            training.load_state_dicts(resumed[0].step, [checkpoint.state for checkpoint in resumed])

        costs = np.array(self._engine.seconds(trials, self._device)) + 1e-9
        steps_per_call = 1  # it grows with the measured speed, so that no call is long on any device
        while len(active := training.active) and (self._may_search or not probes):
            step_before, started = training.step, time.perf_counter()
            observation = training.advance(steps_per_call)
            training.trainer.wait()
            took, steps = time.perf_counter() - started, training.step - max(step_before, 0)
            if steps:  # the first call takes none
                training.seconds[active] += took * costs[active] / costs[active].sum()
                steps_per_call = max(1, int(steps * min(4.0, _CALL_SECONDS / (took + 1e-9))))
            ended = np.setdiff1d(active, training.active).tolist() if len(training.active) < len(active) else []
            for place in ended:
                if probes:
                    self.probes[indices[place]].append(_probe(probes[indices[place]], training, place))
                else:
                    self._unfinished.remove(indices[place])
            results = () if probes else results_so_far(training, ended)
            self._latest = Event(indices, training, bool(probes), steps, observation, ended, results, message)
            yield self._latest
            message = ""


def _probe(run: Run, training: Training, place: int) -> Probe:
    val_loss, seconds = training.val_loss(place), round(float(training.seconds[place]), 4)
    return Probe(**run._asdict(), val_loss=val_loss if math.isfinite(val_loss) else None, seconds=seconds)


def results_so_far(training: Training, indices: list[int]) -> Iterator[Result]:
    """Score these networks, whether or not they have ended."""
    if not indices:
        return
    pack, trained = training.pack, training.trained(indices)
    if training.device == "cpu":
        yield from (network_result(training.trainer, *each) for each in zip(indices, trained, strict=True))
    else:
        yield from score_on_cpu([pack.trials[index] for index in indices], trained)


def score_on_cpu(trials: Sequence[Trial], trained: Sequence[Trained]) -> Iterator[Result]:
    """Score networks that a GPU has trained. They are from one pack."""
    samples = list(draw_samples(trials, keep=None))
    engines_and_kinds = [(scoring_engine(trial), trial.net.kind) for trial in trials]
    for (engine, _), indices in itertools.groupby(range(len(trials)), engines_and_kinds.__getitem__):
        own_trials, own_samples, own_trained = zip(*((trials[i], samples[i], trained[i]) for i in indices), strict=True)
        arrays = [
            trial.net.unpack(each.weights) | each.buffers for trial, each in zip(own_trials, own_trained, strict=True)
        ]
        trainer = engine.open(Pack(own_trials, own_samples, arrays), "cpu")
        yield from (network_result(trainer, index, each) for index, each in enumerate(own_trained))


def draw_samples(trials: Sequence[Trial], keep: int | None) -> Iterator[Sample]:
    """Each trial's sample. The last `keep` are kept for the trials that share them."""
    draw = functools.lru_cache(keep)(Sample.draw)
    for trial in trials:
        sample = draw(trial.source, trial.settings.data, trial.loss)
        if trial.start:  # its weights mean what they did only on its own scale
            scaling = Scaling(trial.start["scaling.shift"], trial.start["scaling.scale"], trial.design.inputs)
            sample = dataclasses.replace(sample, scaling=scaling)
        yield sample


def _initial_arrays(trials: Sequence[Trial], samples: Sequence[Sample]) -> Iterator[Arrays]:
    """Trials that differ only in their optimiser's settings start alike, and share the arrays."""
    drawn: dict[Hashable, Arrays] = {}
    for trial, sample in zip(trials, samples, strict=True):
        if trial.start:
            yield without_scaling(trial.start)
            continue
        key = trial.net, trial.settings.model, trial.settings.seed, id(sample)
        if key not in drawn:
            drawn[key] = initial_arrays(trial.net, sample, trial.settings)
        yield drawn[key]
