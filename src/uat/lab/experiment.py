"""The fits behind the page. They go through the same trials, training and scoring as a sweep's."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from uat.data.catalogue import open_target
from uat.data.dataset import Request
from uat.data.functions import FunctionTarget
from uat.errors import UatError
from uat.lab.setup import STRIDES, Keys, Setup
from uat.models.families import FAMILIES, Design
from uat.models.fitted import FittedModel
from uat.records.record import Record
from uat.settings import TargetSettings, defaults, flatten, nest
from uat.sweep.fitting import tasks
from uat.sweep.networks import as_member
from uat.sweep.scores import score
from uat.sweep.trials import Job, Trial, freeze
from uat.training.loop import Training
from uat.training.pack import Pack

_FILES = ("target.path", "target.test_path", "model.weights")
_FRAMES = 100_000
_MOST_ROWS = 20_000
_MOST_LM_PARAMS = 1500


def _trial(keys: Keys, folder: Path) -> Trial:
    placed = {key: str(folder / value) if key in _FILES else value for key, value in keys.items()}
    try:
        return freeze([Job(nest(flatten(defaults()) | placed), (), frozenset())]).trials[0]
    except UatError as error:
        raise UatError(str(error).replace(f"{folder}/", "")) from None


class Fit:
    """One model on the page's points. A network starts untrained."""

    def __init__(self, keys: Keys, folder: Path) -> None:
        self._keys, self.steps, self.finished = keys, 0, True
        self.curve: list[tuple[int, float, float]] = []
        """(step, training MSE, test MSE) for each frame."""
        stride = STRIDES.get(keys.get("optim.name", ""))
        self.trial = _trial(
            keys | ({"train.steps": stride * _FRAMES, "train.log_every": stride} if stride else {}), folder
        )
        (self.task,) = tasks([self.trial], 1)
        design, self._training = self.trial.design, None
        assert design
        if design.inputs > 2 or design.outputs > 1 or len(self.task.dataset.x) > _MOST_ROWS:
            raise UatError(f"The lab shows one output of one or two inputs, on up to {_MOST_ROWS:,} rows.")
        if keys.get("optim.name") == "lm" and design.params > _MOST_LM_PARAMS:
            raise UatError(f"Above {_MOST_LM_PARAMS:,} parameters lm is too slow to watch. Choose another optimiser.")
        if method := FAMILIES[self.trial.settings.model.name].fit:
            with np.errstate(all="ignore"):
                fit = method(design, self.task)
                self._show(fit.design, fit.arrays, score(lambda rows: fit.predict(self.task.x(rows)), self.task))
        else:
            self._training, self.finished = Training(Pack([as_member(design, self.task)]), "cpu"), False
            self.advance()

    @property
    def keys(self) -> Keys:
        """The settings that give the model as it is now."""
        return self._keys | ({"train.steps": self.steps, "device": "cpu"} if self._training else {})

    def advance(self) -> None:
        if self.finished or not (training := self._training):
            return
        with np.errstate(all="ignore"):
            seen, backend, net = training.advance(), training.backend, training.pack.members[0].net
            assert seen
            self.steps, self.finished = seen.ended[0].steps if seen.ended else seen.step, bool(seen.ended)
            weights = backend.weights(0)
            scores = score(lambda rows: backend.predict(0, weights, backend.stage_for(0, rows)), self.task)
        if not np.isfinite(scores["train_rmse"]):
            raise UatError("Training diverged. Try another seed or optimiser.")
        self._show(net, net.unpack(weights), scores)
        self.curve.append((self.steps, self.train_mse, self.test_mse))

    def _show(self, design: Design, arrays: dict[str, np.ndarray], scores: dict[str, float]) -> None:
        source, scaling = self.task.source, self.task.scaling
        record = Record(trial="lab", status="ok", settings={}, inputs=source.inputs, outputs=source.outputs)
        core = design.load({name: torch.tensor(array) for name, array in arrays.items()})
        self.model = FittedModel(core, torch.tensor(scaling.shift), torch.tensor(scaling.scale), record).requires_grad_(
            False
        )
        self.train_mse, self.test_mse = scores["train_rmse"] ** 2, scores["test_rmse"] ** 2


class Experiment:
    """A setup's model and its rival. If the setup is bad, making one raises `UatError` and changes nothing."""

    def __init__(self, setup: Setup, folder: Path) -> None:
        self.setup = setup = setup.checked()
        for name, content in setup.files().items():
            (folder / name).write_bytes(content)
        self.main, self.rival = Fit(setup.data_keys() | setup.model_keys(), folder), None
        if setup.rival != "none":
            assert self.main.trial.design
            rival = setup.rival_keys(self.main.trial.design.params, len(self.main.task.dataset.train))
            self.rival = Fit(setup.data_keys() | rival, folder)
        source = self.main.task.source
        if setup.edited and setup.target != "table":
            source = open_target(Request(TargetSettings(setup.target, expr=setup.expr)))
        self.truth = source if isinstance(source, FunctionTarget) else None

    @property
    def fits(self) -> Iterator[Fit]:
        return filter(None, (self.main, self.rival))

    @property
    def extent(self) -> np.ndarray:
        """(2, inputs)"""
        return np.array(self.truth.box).T if self.truth else self.main.task.extent
