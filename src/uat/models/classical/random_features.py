"""A one-layer ReLU network whose hinges stay where they were drawn. Only its output layer is solved for."""

import numpy as np

from uat.data.dataset import chunks
from uat.models.architecture import Architecture
from uat.models.classical.base import Fit, Task, rows_at_a_time
from uat.models.classical.regression import regress
from uat.models.init import initial_weights


def fit_random_features(net: Architecture, task: Task) -> Fit:
    arrays, count = net.unpack(initial_weights(net, "auto", task.settings.seed)), net.widths[0] + 1
    directions, offsets, output, bias = arrays.values()

    def features(x: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(x)), np.maximum(x @ directions.T + offsets, 0)])

    def predict(x: np.ndarray) -> np.ndarray:
        return np.concatenate([features(part) @ weights for part in chunks(x, rows_at_a_time(count))])

    weights, results = regress(task, features, count)
    bias[:], output[:] = weights[0], weights[1:].T
    return Fit(net, arrays, predict, results | {"trained_params": weights.size})
