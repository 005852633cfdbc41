"""A fitted model on points that are not in its sample."""

import dataclasses
from collections.abc import Callable

import numpy as np

from uat.data.dataset import Dataset, chunks
from uat.data.logs import from_logs
from uat.data.sample import Sample
from uat.engines.choice import scoring_engine
from uat.engines.one_network import OneNetwork
from uat.engines.pack import Arrays, Pack
from uat.models.design import ClassicalModel, Design, Solution
from uat.trial import Trial

type Predictor = Callable[[np.ndarray], np.ndarray]
"""From (rows, inputs) as a data set holds them, to (rows, outputs) in the target's own units."""

_ROWS_AT_A_TIME = 2**16


def on_sample(trial: Trial, arrays: Arrays, sample: Sample) -> OneNetwork:
    return OneNetwork(scoring_engine(trial).open(Pack([trial], [sample], [arrays]), "cpu"), 0)


def raw_outputs(trial: Trial, arrays: Arrays, sample: Sample, x: np.ndarray) -> np.ndarray:
    """A network's, for inputs as a data set holds them."""
    rows = np.arange(len(x))
    points = Dataset(x, np.zeros((len(x), trial.net.outputs)), rows, rows[:0], rows[:0])
    model = on_sample(trial, arrays, dataclasses.replace(sample, dataset=points))
    return model.predict(model.get_weights(), model.load_batch(rows))


def predictor(trial: Trial, design: Design, arrays: Arrays, sample: Sample) -> Predictor:
    def raw(x: np.ndarray) -> np.ndarray:
        if isinstance(design, ClassicalModel):
            return Solution.of(design, dict(arrays)).predict(sample.scaling.scale_x(x))
        return raw_outputs(trial, arrays, sample, x)

    def predict(x: np.ndarray) -> np.ndarray:
        outputs = np.concatenate([raw(part) for part in chunks(x, _ROWS_AT_A_TIME)])
        return from_logs(sample.predictions(outputs), sample.source.outputs)

    return predict
