"""The fits behind the page. They go through the same `build_sweep` and `Fit` as a sweep's."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from uat.data.catalogue import open_target
from uat.data.dataset import Request
from uat.data.functions import FunctionTarget
from uat.errors import UatError
from uat.fitting.fit import Fit, draw_samples, results_so_far
from uat.fitting.results import Result
from uat.lab.setup import INTERPOLANT, MOST_ROWS, STRIDES, Keys, Setup, interpolant
from uat.models.fitted import FittedModel
from uat.report.groups import value
from uat.settings import TargetSettings
from uat.sweep.trials.build import build_sweep
from uat.trial import Job, Trial

_FILES = ("target.path", "target.test_path", "model.weights")
_FRAMES = 100_000
_LARGEST_VALUE = 1e30
"""The browser draws in float32."""
_MOST_LM_PARAMS = 1500


def _trial(keys: Keys, folder: Path) -> Trial:
    placed = {key: str(folder / value) if key in _FILES else value for key, value in keys.items()}
    try:
        return build_sweep([Job.from_defaults(placed)]).trials[0]
    except UatError as error:
        raise UatError(str(error).replace(f"{folder}/", "")) from None


class LiveFit:
    """One model on the page's points. A network starts untrained, and trains a frame at a time."""

    def __init__(self, keys: Keys, folder: Path) -> None:
        self._keys = keys
        self.steps, self.finished = 0, False
        self.curve: list[tuple[int, float, float]] = []
        """(step, training RMSE, test RMSE) for each frame."""
        stride = STRIDES.get(keys.get("optim.name", ""))
        frames = {"train.steps": stride * _FRAMES, "train.log_every": stride} if stride else {}
        self.trial = _trial(keys | frames, folder)
        (self.sample,) = draw_samples([self.trial], keep=1)
        design = self.trial.design
        if (
            design.inputs > 2
            or design.outputs > 1
            or sum(self.trial.source.sizes(self.trial.settings.data)) > MOST_ROWS
        ):
            raise UatError(f"The lab shows one output of one or two inputs, on up to {MOST_ROWS:,} rows.")
        if (largest := np.abs(self.sample.dataset.y).max()) > _LARGEST_VALUE:
            raise UatError(f"The values reach {largest:.2g}, and the lab draws only up to {_LARGEST_VALUE:g}.")
        if keys.get("optim.name") == "lm" and design.params > _MOST_LM_PARAMS:
            raise UatError(f"Above {_MOST_LM_PARAMS:,} parameters lm is too slow to watch. Choose another optimiser.")
        self._events = iter(Fit([self.trial]))
        self.advance()

    @property
    def keys(self) -> Keys:
        """The settings that give the model as it is now."""
        return self._keys | ({"train.steps": self.steps, "device": "cpu"} if self.trial.uses_optimizer else {})

    def advance(self) -> None:
        if self.finished:
            return
        with np.errstate(all="ignore"):
            record, arrays = self._next_frame()
        if arrays is None:
            self.finished = True
            raise UatError("Training diverged. Try another seed or optimiser.")
        self.model = FittedModel.of(record, arrays)
        self.steps = int(value(record, "steps"))
        self.train_rmse, self.test_rmse = value(record, "train_rmse"), value(record, "test_rmse")
        if self.trial.uses_optimizer:
            self.curve.append((self.steps, self.train_rmse, self.test_rmse))

    def _next_frame(self) -> Result:
        while True:
            event = next(self._events)
            for result in event.results:
                self.finished = True
                return result
            if event.training and event.observation:
                return next(results_so_far(event.training, [0]))


class Experiment:
    """A setup's model and its rival. If the setup is bad, making one raises `UatError` and changes nothing."""

    def __init__(self, setup: Setup, folder: Path) -> None:
        self.setup = setup = setup.checked()
        self.files = setup.files()
        """Those that its commands read, apart from an uploaded table."""
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        self.main, self.rival = LiveFit(setup.data_keys() | setup.model_keys(), folder), None
        design, data = self.main.trial.design, self.main.sample.dataset
        self.knots = 0
        """How many points the rival passes through, if it is an interpolant."""
        if setup.interpolates(design.inputs):
            self.files[INTERPOLANT], self.knots = interpolant(
                data.x[data.train, 0], data.y[data.train, 0], design.params
            )
            (folder / INTERPOLANT).write_bytes(self.files[INTERPOLANT])
        if setup.rival != "none":
            rival = setup.rival_keys(design.params, design.inputs, len(data.train))
            self.rival = LiveFit(setup.data_keys() | rival, folder)
        source = self.main.sample.source
        if setup.edited and setup.target != "table":
            source = open_target(Request(TargetSettings(setup.target, expr=setup.expr)))
        self.truth = source if isinstance(source, FunctionTarget) else None

    @property
    def fits(self) -> Iterator[LiveFit]:
        return filter(None, (self.main, self.rival))

    @property
    def extent(self) -> np.ndarray:
        """(2, inputs)"""
        return np.array(self.truth.box).T if self.truth else self.main.sample.extent
