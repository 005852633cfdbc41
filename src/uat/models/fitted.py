"""A fitted model, loaded from its trial's folder."""

from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from uat.data.dataset import Scaling, value_names
from uat.errors import UatError
from uat.models.families import design_of
from uat.records.record import Record
from uat.records.store import read_record, read_weights


class FittedModel(nn.Module):
    """Maps (rows, inputs) to (rows, outputs), both in the data's own units.

    Under the logistic loss the outputs are probabilities. `core` is the model itself, which works on
    standardised values; `record` is the trial's record.
    """

    shift: Tensor
    scale: Tensor

    def __init__(self, core: nn.Module, shift: Tensor, scale: Tensor, record: Record) -> None:
        super().__init__()
        self.core, self.record = core, record
        self.inputs = len(value_names(record.inputs))
        self.logistic = record.settings.get("train.loss") == "logistic"
        self.register_buffer("shift", shift)
        self.register_buffer("scale", scale)

    @property
    def coefficients(self) -> np.ndarray:
        """A linear model's or polynomial's coefficients of plain powers, in the data's units, constant first.

        (terms,), or (terms, outputs) for several outputs. Under the logistic loss they give the log-odds.
        """
        coefficients = self.core.get_buffer("coefficients").numpy()
        return coefficients[:, 0] if coefficients.shape[1] == 1 else coefficients

    @property
    def exponents(self) -> np.ndarray:
        """(terms, inputs): each input's power in the term that a coefficient belongs to."""
        return self.core.design.exponents  # type: ignore[union-attr, return-value]

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.shift.cpu().numpy(), self.scale.cpu().numpy(), self.inputs)

    def standardise(self, x: Tensor) -> Tensor:
        """Inputs as `core` takes them."""
        scaled = (x - self.shift[: self.inputs]) / self.scale[: self.inputs]
        return scaled.to(next(self.core.parameters()).dtype)

    def evaluate(self, x: Tensor) -> Tensor:
        """The outputs in float64, with no checks. This is what an export holds."""
        y = self.core(self.standardise(x)) * self.scale[self.inputs :] + self.shift[self.inputs :]
        return y.sigmoid() if self.logistic else y

    def forward(self, x: Tensor | np.ndarray) -> Tensor:
        x = x if isinstance(x, Tensor) else torch.tensor(np.array(x))
        if x.ndim != 2 or x.shape[1] != self.inputs:
            raise UatError(f"Expected a tensor of shape (rows, {self.inputs}), got {tuple(x.shape)}.")
        return self.evaluate(x).to(x.dtype if x.is_floating_point() else torch.float64)


def load(trial: str | PathLike[str]) -> FittedModel:
    """The model that a trial fitted, on the CPU, with its parameters frozen."""
    folder = Path(trial)
    record = read_record(folder)
    if record.status != "ok":
        raise UatError(f"{folder} holds no model: its status is {record.status}. {record.reason}")
    arrays = {name: torch.tensor(array) for name, array in read_weights(folder, record).items()}
    shift, scale = arrays.pop("scaling.shift"), arrays.pop("scaling.scale")
    core = design_of(record).load(arrays)
    return FittedModel(core, shift, scale, record).requires_grad_(False).eval()
