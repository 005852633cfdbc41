"""`fit(trials)`: from trials to their results, a little at a time."""

import dataclasses
import functools
import itertools
import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from uat.data.sample import Sample, Scaling
from uat.engines.choice import able_engines, scoring_engine
from uat.engines.engine import Engine
from uat.engines.pack import Arrays, Pack
from uat.fitting.loop import Trained, Training
from uat.fitting.metrics import Observation
from uat.fitting.results import Result, network_result, solve
from uat.losses import find_loss
from uat.models.starting import initial_arrays
from uat.records.checkpoint import Checkpoint
from uat.records.store import without_scaling
from uat.trial import Trial

_CALL_SECONDS = 0.25
"""About how long training runs between two reports of progress, whatever `train.log_every` is."""


@dataclass(frozen=True)
class FitProgress:
    """Where a fit stands. It goes on when the caller asks for the next one."""

    ended: Sequence[int] = ()
    """The trials that have just ended, by index."""
    results: Iterable[Result] = ()
    """Theirs. Each is scored as it is taken."""
    training: Training | None = None
    """The state of a pack of networks, to checkpoint or to look at."""
    observation: Observation | None = None
    """The metrics, if this is a logging point."""
    message: str = ""
    """For the user."""


def fit(
    trials: Sequence[Trial],
    device: str = "cpu",
    engine: Engine | None = None,
    checkpoints: Sequence[Checkpoint] = (),
    samples: Sequence[Sample] = (),
) -> Iterator[FitProgress]:
    """Fit trials that can share a pack, and whose search, if any, has ended.

    To resume, give a checkpoint for each, all from one step. `samples` are theirs, if they have been drawn already.
    """
    if not trials[0].uses_optimizer:
        for index, (trial, sample) in enumerate(zip(trials, draw_samples(trials, keep=1), strict=True)):
            yield FitProgress([index], [solve(trial, sample)])
        return

    assert not any(trial.needs_search for trial in trials)
    samples = samples or list(draw_samples(trials, keep=None))
    pack = Pack(trials, samples, list(_initial_arrays(trials, samples)))
    engine, message = (engine or able_engines(trials[0], device)[0]).proven(pack, device)
    if message:
        yield FitProgress(message=message)
    training = Training(pack, engine, device)
    training.trainer.warm_up()
    if checkpoints:
        training.load_state_dicts(checkpoints[0].step, [checkpoint.state for checkpoint in checkpoints])

    costs = np.array(engine.seconds(trials, device)) + 1e-9
    steps_per_call = 1  # it grows with the measured speed, so that no call is long on any device
    while len(active := training.active):
        step_before, started = training.step, time.perf_counter()
        observation = training.advance(steps_per_call)
        training.trainer.wait()
        took = time.perf_counter() - started
        if step_before >= 0:  # the first call takes no step
            training.seconds[active] += took * costs[active] / costs[active].sum()
            growth = min(4.0, _CALL_SECONDS / (took + 1e-9))
            steps_per_call = max(1, int((training.step - step_before) * growth))
        ended = np.setdiff1d(active, training.active).tolist() if len(training.active) < len(active) else []
        yield FitProgress(ended, results_so_far(training, ended), training, observation)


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
    losses = functools.cache(find_loss)
    draw = functools.lru_cache(keep)(Sample.draw)
    for trial in trials:
        sample = draw(trial.source, trial.settings.data, losses(trial.settings.train.loss))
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
