"""Outputs as classes under `train.loss=cross_entropy`: a data set then has a column of 0 and 1 for each class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uat.data.dataset import Column
from uat.errors import InfeasibleError, UatError

MAX_CLASSES = 1000
_FEW = 20
"""An output with at most so many whole numbers may be meant as classes."""


def is_one_hot(y: np.ndarray) -> bool:
    return y.shape[1] > 1 and bool(np.all((y == 0) | (y == 1)) and np.all(y.sum(axis=1) == 1))


@dataclass(frozen=True)
class Classes:
    column: Column
    labels: np.ndarray | None
    """The number that stands for each class. None if the outputs are one-hot already."""

    @classmethod
    def find(cls, outputs: Sequence[Column], y: np.ndarray) -> Classes:
        """In a column of text or of whole numbers, or in several columns that are one-hot."""
        first = outputs[0]
        if is_one_hot(y):
            names = tuple(column.name for column in outputs)
            name, levels = (first.name, first.levels) if len(outputs) == 1 else ("class", names)
            return cls(Column(name, levels, one_hot=True), None)
        needs = "train.loss=cross_entropy needs one column of classes, or one-hot columns, but"
        if len(outputs) > 1:
            raise InfeasibleError(f"{needs} the rows of these {len(outputs)} outputs are not one-hot.")
        labels = np.unique(y)
        if np.any(labels != np.round(labels)) or not 2 <= len(labels) <= MAX_CLASSES:
            raise InfeasibleError(f"{needs} {first.name!r} is not 2 to {MAX_CLASSES:,} different whole numbers.")
        levels = first.levels or tuple(str(int(label)) for label in labels)
        return cls(Column(first.name, levels, one_hot=True), labels)

    def encode(self, y: np.ndarray) -> np.ndarray:
        """(rows, outputs) -> (rows, classes)"""
        encoded = y if self.labels is None else (y == self.labels).astype(np.float64)
        for row in np.flatnonzero(encoded.sum(axis=1) != 1)[:1]:
            value = ", ".join(f"{each:g}" for each in y[row])
            raise UatError(f"The output {value} is none of the classes, which are {', '.join(self.column.levels)}.")
        return encoded


def how_it_is_fitted(outputs: Sequence[Column], y: np.ndarray, link: str) -> list[str]:
    """A note for each output that could be taken either as a number or as classes."""
    if link == "softmax":
        return [f"{outputs[0].name!r} is fitted as {len(outputs[0].levels)} classes."]
    if is_one_hot(y):
        return [
            "The outputs are one-hot, but each is fitted alone; train.loss=cross_entropy fits them as one class a row."
        ]
    notes = []
    for column, values in zip(outputs, y.T, strict=True):
        if link == "sigmoid" or np.any(values != np.round(values)):
            continue
        count = len(np.unique(values))
        if count == 2:
            advice = "train.loss=logistic fits their probability and reports accuracy"
            notes.append(f"{column.name!r} has two classes, and is fitted as a number; {advice}.")
        elif 2 < count <= min(_FEW, len(values) / 2):
            advice = "train.loss=cross_entropy fits them as classes"
            notes.append(f"{column.name!r} has {count} whole-number values, and is fitted as a number; {advice}.")
    return notes
