"""The picture of a fit that TensorBoard shows during training."""

import io

import numpy as np

from uat.data.dataset import thinned
from uat.data.sample import Sample
from uat.fitting.scores import Predict


def fit_picture(sample: Sample, predict: Predict) -> bytes:
    """A PNG of the first output on training rows: against the input if there is one, else against the truth."""
    from matplotlib.figure import Figure

    rows = thinned(sample.dataset.train, 1000)
    x, y = sample.dataset.x[rows], sample.dataset.y[rows, 0]
    predicted = sample.predictions(predict(rows))[:, 0]
    figure = Figure(figsize=(4.5, 3.2), dpi=90)
    axes = figure.add_axes((0.17, 0.16, 0.8, 0.8))
    if x.shape[1] == 1:
        order = np.argsort(x[:, 0])
        axes.plot(x[:, 0], y, ".", color="#56B4E9", markersize=4)
        axes.plot(x[order, 0], predicted[order], color="black")
        axes.set(xlabel="input", ylabel="data (dots) and fit (line)")
    else:
        axes.plot(y, predicted, ".", color="#0072B2", markersize=3)
        axes.plot([y.min(), y.max()], [y.min(), y.max()], color="black", linewidth=1)
        axes.set(xlabel="true", ylabel="predicted")
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()
