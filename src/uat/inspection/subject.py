"""The model under inspection, with its data and target if they are still to be had."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from uat.data.catalogue import open_target
from uat.data.dataset import Dataset, Request, Source, chunks, value_names
from uat.data.functions import FunctionTarget
from uat.data.simulator import Simulator
from uat.errors import UatError
from uat.models.architecture import Architecture
from uat.models.design import Design
from uat.models.families import design_of
from uat.models.fitted import FittedModel, load
from uat.records.record import FINGERPRINT, Record
from uat.usercode import is_import_path

BEYOND = 0.3
"""Figures reach past the training range by this share of it."""


@dataclass(frozen=True)
class Subject:
    whole: FittedModel
    source: Source | None
    data: Dataset | None
    missing: str
    """Why there are no data, if there are none."""

    @classmethod
    def open(cls, folder: Path, trust: bool) -> "Subject":
        model = load(folder, trust)
        settings = model.record.frozen_settings()
        if (settings.target.name == "python" or is_import_path(settings.data.sampling)) and not trust:
            return cls(model, None, None, "The data come from the code that the trial names. Pass --trust to see them.")
        try:
            source = open_target(Request.of(settings))
            if source.fingerprint != model.record.settings.get(FINGERPRINT, ""):
                return cls(
                    model, None, None, "The target gives other data now than it did for the fit, so none are shown."
                )
            return cls(model, source, source.draw(settings.data), "")
        except (UatError, OSError):
            return cls(model, None, None, "The target's file cannot be read from here, so no data are shown.")

    @cached_property
    def model(self) -> FittedModel:
        """Figures show a column on a log scale as the model sees it."""
        return self.whole.without_logs()

    @property
    def record(self) -> Record:
        return self.model.record

    @cached_property
    def design(self) -> Design:
        return design_of(self.record)

    @property
    def net(self) -> Architecture | None:
        return self.design if isinstance(self.design, Architecture) else None

    @property
    def piecewise_linear(self) -> bool:
        return bool(self.net and self.net.plain and self.net.name == "relu")

    @cached_property
    def inputs(self) -> list[str]:
        return value_names(self.record.inputs)

    @cached_property
    def numeric(self) -> list[int]:
        """The inputs that are numbers, or all of them if none is."""
        flags = [not column.levels for column in self.record.inputs for _ in column.value_names]
        return [axis for axis, flag in enumerate(flags) if flag or not any(flags)]

    @property
    def outputs(self) -> list[str]:
        return value_names(self.record.outputs)

    @cached_property
    def extent(self) -> np.ndarray:
        """(2, inputs), never of zero length."""
        low, high = np.array(self.record.extent)
        return np.array([low, np.where(high > low, high, low + np.maximum(np.abs(low), 1))])

    def line(self, axis: int, beyond: float = BEYOND, count: int = 1200) -> np.ndarray:
        """(count, inputs): points along one input, with the others at their training means."""
        low, high = self.extent[:, axis]
        points = np.tile(self.model.scaling.shift[: len(self.inputs)], (count, 1))
        points[:, axis] = np.linspace(low - beyond * (high - low), high + beyond * (high - low), count)
        return points

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([self.model(part).numpy() for part in chunks(x, 4096)])

    def truth(self, x: np.ndarray) -> np.ndarray | None:
        """The target without noise, NaN where it is not finite. None for a table or a simulator."""
        if not isinstance(self.source, FunctionTarget) or isinstance(self.source.function, Simulator):
            return None
        return self.source.truth(x)
