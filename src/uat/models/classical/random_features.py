"""A one-layer ReLU network whose hinges stay where they were drawn. Only its output layer is solved for."""

import numpy as np

from uat.data.dataset import chunks
from uat.data.sample import Sample
from uat.models.architecture import Architecture
from uat.models.classical.regression import regress
from uat.models.design import Solution, rows_at_a_time
from uat.models.init import initial_weights
from uat.settings import Settings


def fit_random_features(net: Architecture, sample: Sample, settings: Settings) -> Solution:
    arrays, count = net.unpack(initial_weights(net, "auto", settings.seed)), net.widths[0] + 1
    directions, offsets, output, bias = arrays.values()

    def features(x: np.ndarray) -> np.ndarray:
        return np.vstack([np.ones(len(x)), np.maximum(directions @ x.T + offsets[:, None], 0)]).T

    def predict(x: np.ndarray) -> np.ndarray:
        return np.concatenate([features(part) @ weights for part in chunks(x, rows_at_a_time(count))])

    weights, results = regress(sample, features, count, settings.model.weight_decay)
    bias[:], output[:] = weights[0], weights[1:].T
    return Solution(net, arrays, predict, results | {"trained_params": weights.size})
