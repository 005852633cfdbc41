"""`fit(trials)`: from trials to their results, a little at a time."""

import dataclasses
import functools
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from uat.data.sample import Sample, Scaling
from uat.engines.choice import choose_engine
from uat.engines.engine import Engine
from uat.engines.pack import Arrays, Pack
from uat.fitting.loop import Training
from uat.fitting.metrics import Observation
from uat.fitting.results import Result, network_result, solve
from uat.losses import find_loss
from uat.models.constructed import initial_arrays
from uat.records.checkpoint import Checkpoint
from uat.trial import Trial

_STRIDE_SECONDS = 0.25
"""About how long training runs between two updates, whatever `train.log_every` is."""


@dataclass(frozen=True)
class Update:
    """Where a fit stands. It goes on when the caller asks for the next update."""

    finished: Iterable[tuple[int, Result]] = ()
    """The trials that have just ended, by index. Each is scored as it is taken."""
    training: Training | None = None
    """The state of a pack of networks, to checkpoint or to look at."""
    observation: Observation | None = None
    """The metrics, if this is a logging point."""


def fit(
    trials: Sequence[Trial], device: str = "cpu", engine: Engine | None = None, checkpoints: Sequence[Checkpoint] = ()
) -> Iterator[Update]:
    """Fit trials that can share a pack. To resume, give a checkpoint for each, all from one step."""
    if not trials[0].is_trained:
        for index, (trial, sample) in enumerate(zip(trials, draw_samples(trials, keep=1), strict=True)):
            yield Update(finished=[(index, solve(trial, sample))])
        return

    engine = engine or choose_engine(trials[0], device)
    samples = list(draw_samples(trials, keep=None))
    pack = Pack(trials, samples, list(map(_initial_arrays, trials, samples)))
    training = Training(engine.open(pack, device))
    if checkpoints:
        training.load_state_dicts(checkpoints[0].step, [checkpoint.state for checkpoint in checkpoints])

    costs = np.array(engine.seconds(trials))
    stride = max(1, int(_STRIDE_SECONDS / 4 * (pack.settings.train.steps or 1) / costs.sum()))
    while len(active := training.active):
        step_before, started = training.step, time.perf_counter()
        observation = training.advance(stride)
        took = time.perf_counter() - started
        if step_before >= 0:  # the first call loads the kernel, and may compile it
            training.seconds[active] += took * costs[active] / costs[active].sum()
            growth = min(4.0, _STRIDE_SECONDS / (took + 1e-9))
            stride = max(1, int((training.step - step_before) * growth))
        ended = np.setdiff1d(active, training.active).tolist() if len(training.active) < len(active) else []
        yield Update(((index, network_result(training, index, engine.name)) for index in ended), training, observation)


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


def _initial_arrays(trial: Trial, sample: Sample) -> Arrays:
    if trial.start:
        return {name: array for name, array in trial.start.items() if not name.startswith("scaling.")}
    return initial_arrays(trial.net, sample, trial.settings)
