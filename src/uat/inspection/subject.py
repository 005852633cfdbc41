"""The model under inspection, with its data and target if they are still to be had."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from uat.data.dataset import Column, Dataset, Source, chunks, value_names
from uat.data.functions import FunctionTarget
from uat.data.simulator import Simulator
from uat.errors import UatError
from uat.models.architecture import Architecture
from uat.models.design import Design
from uat.models.families import design_of
from uat.models.fitted import FittedModel, load
from uat.records.own_data import open_own_data
from uat.records.record import Record
from uat.records.store import read_weights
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
    def open(cls, folder: Path, trust: bool) -> Subject:
        model = load(folder, trust)
        settings = model.record.typed_settings()
        if (settings.target.name == "python" or is_import_path(settings.data.sampling)) and not trust:
            return cls(model, None, None, "The data come from the code that the trial names. Pass --trust to see them.")
        try:
            source = open_own_data(folder, model.record, read_weights(folder, model.record))
        except UatError as error:
            return cls(model, None, None, f"{error}, so no data are shown.")
        return cls(model, source, source.draw(settings.data), "")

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
        """The inputs that are numbers."""
        return [axes[0] for column, axes in self.columns if not column.levels]

    @cached_property
    def columns(self) -> list[tuple[Column, range]]:
        """Each input column, and the model's inputs that stand for it."""
        ends = np.cumsum([len(column.value_names) for column in self.record.inputs]).tolist()
        pairs = zip(self.record.inputs, ends, strict=True)
        return [(column, range(end - len(column.value_names), end)) for column, end in pairs]

    @cached_property
    def usual_row(self) -> np.ndarray:
        """Numbers at their training means, and text at its commonest value: a model knows nothing of a mixture."""
        row = self.model.scaling.shift[: len(self.inputs)].copy()
        for column, axes in self.columns:
            if column.levels:
                row[axes] = np.arange(len(axes)) == row[axes].argmax() if len(axes) > 1 else row[axes].round()
        return row

    def at_each_level(self, column: Column, axes: range) -> np.ndarray:
        """(levels, inputs): a text column at each of its values, with the other inputs as in the usual row."""
        points = np.tile(self.usual_row, (len(column.levels), 1))
        points[:, axes] = np.eye(len(column.levels))[:, -len(axes) :]
        return points

    @property
    def outputs(self) -> list[str]:
        return value_names(self.record.outputs)

    @cached_property
    def extent(self) -> np.ndarray:
        """(2, inputs), never of zero length."""
        low, high = np.array(self.record.extent)
        return np.array([low, np.where(high > low, high, low + np.maximum(np.abs(low), 1))])

    def line(self, axis: int, beyond: float = BEYOND, count: int = 1200) -> np.ndarray:
        """(count, inputs): points along one input, with the others as in the usual row."""
        low, high = self.extent[:, axis]
        points = np.tile(self.usual_row, (count, 1))
        points[:, axis] = np.linspace(low - beyond * (high - low), high + beyond * (high - low), count)
        return points

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([self.model(part.astype(np.float64)).numpy() for part in chunks(x, 4096)])

    def truth(self, x: np.ndarray) -> np.ndarray | None:
        """The target without noise, NaN where it is not finite. None for a table or a simulator."""
        if not isinstance(self.source, FunctionTarget) or isinstance(self.source.function, Simulator):
            return None
        return self.source.truth(x)
