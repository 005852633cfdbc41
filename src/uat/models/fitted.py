"""A fitted model, loaded from its trial's folder."""

import warnings
from collections.abc import Callable, Sequence
from os import PathLike

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from uat import usercode
from uat.data import logs
from uat.data.dataset import Column, value_names
from uat.data.given import as_array, column_names, with_columns
from uat.data.sample import Scaling
from uat.errors import UatError
from uat.losses import find_loss
from uat.models.families import design_of
from uat.models.module_info import check_probe
from uat.models.modules import load_module
from uat.models.network import Network
from uat.records.record import Record
from uat.records.store import read_model_record, read_weights, trial_folder, without_scaling


class FittedModel(nn.Module):
    """Maps (rows, inputs) to (rows, outputs), both in the data's own units. Images may keep their shape.

    For classes the outputs are probabilities. `core` is the model itself, which works on
    standardised values; `record` is the trial's record.
    """

    shift: Tensor
    scale: Tensor

    def __init__(self, core: nn.Module, shift: Tensor, scale: Tensor, record: Record) -> None:
        super().__init__()
        self.core, self.record = core, record
        self.inputs = len(value_names(record.inputs))
        self.loss = find_loss(record.settings.get("train.loss", "mse"))
        self.register_buffer("shift", shift)
        self.register_buffer("scale", scale)

    @classmethod
    def of(cls, record: Record, arrays: dict[str, np.ndarray]) -> FittedModel:
        """From what a trial saves, with its parameters frozen."""
        own = without_scaling(arrays)
        shift, scale = torch.tensor(arrays["scaling.shift"]), torch.tensor(arrays["scaling.scale"])
        return cls(load_module(design_of(record), own), shift, scale, record).requires_grad_(False).eval()

    @property
    def coefficients(self) -> np.ndarray:
        """A linear model's or polynomial's coefficients of plain powers, in the data's units, constant first.

        (terms,), or (terms, outputs) for several outputs. For classes they give the logits.
        """
        coefficients = self.core.get_buffer("coefficients").numpy()
        if not self.powers_are_accurate:
            warnings.warn(
                "At this degree the powers cancel, so their sum loses digits that the model keeps.", stacklevel=2
            )
        return coefficients[:, 0] if coefficients.shape[1] == 1 else coefficients

    @property
    def powers_are_accurate(self) -> bool:
        """Whether `coefficients` give a polynomial's values to about 7 digits of the outputs' spread."""
        with np.errstate(all="ignore"):
            reach = np.prod(np.abs(self.record.extent).max(axis=0) ** self.exponents, axis=1)
            largest = reach @ np.abs(self.core.get_buffer("coefficients").numpy())
        return bool(np.all(largest < 1e9 * self.scaling.scale[self.inputs :]))

    @property
    def exponents(self) -> np.ndarray:
        """(terms, inputs): each input's power in the term that a coefficient belongs to."""
        return self.core.design.exponents  # type: ignore[union-attr, return-value]

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.shift.cpu().numpy(), self.scale.cpu().numpy(), self.inputs)

    def without_logs(self) -> FittedModel:
        """The same model between the logarithms of the columns that are on a log scale."""
        sides = (
            tuple(Column(f"ln({each.name})") if each.log else each for each in side)
            for side in (self.record.inputs, self.record.outputs)
        )
        record = msgspec.structs.replace(self.record, **dict(zip(("inputs", "outputs"), sides, strict=True)))
        return FittedModel(self.core, self.shift, self.scale, record)

    def standardise(self, x: Tensor) -> Tensor:
        """Inputs as `core` takes them."""
        x = _on_log_columns(torch.log, x.flatten(1) * torch.ones_like(self.shift[:1]), self.record.inputs)
        return ((x - self.shift[: self.inputs]) / self.scale[: self.inputs]).to(next(self.core.parameters()).dtype)

    def evaluate(self, x: Tensor) -> Tensor:
        """The outputs in float64, with no checks. This is what an export holds."""
        y = self.core(self.standardise(x)) * self.scale[self.inputs :] + self.shift[self.inputs :]
        return self.loss.predictions(_on_log_columns(torch.exp, y, self.record.outputs))

    def forward(self, x: Tensor | np.ndarray) -> Tensor:
        """A DataFrame that has any of the inputs' names is read by name. What a mask hides gives NaN."""
        names = value_names(self.record.inputs) if column_names(x) else []
        if not set(names).isdisjoint(column_names(x)):
            x = with_columns(x, names, "The DataFrame")
        x = x if isinstance(x, Tensor) else torch.tensor(as_array("x", x).copy())
        if x.shape[1:] not in (self.record.input_shape, (self.inputs,)):
            sizes = ", ".join(map(str, self.record.input_shape))
            raise UatError(f"Expected a tensor of shape (rows, {sizes}), got {tuple(x.shape)}.")
        return self.evaluate(x).to(x.dtype if x.is_floating_point() else torch.float64)


def _on_log_columns(function: Callable[[Tensor], Tensor], values: Tensor, columns: Sequence[Column]) -> Tensor:
    chosen = logs.mask(columns).tolist()
    if not any(chosen):
        return values
    return torch.stack([function(values[:, i]) if log else values[:, i] for i, log in enumerate(chosen)], dim=1)


def _is_harmless(code: str) -> bool:
    """Torch's own elementwise activations. Their arguments are numbers."""
    own = set(nn.modules.activation.__all__) - {"MultiheadAttention"}
    return code.removeprefix("torch.nn.") in own and code.startswith("torch.nn.")


def load(trial: str | PathLike[str], trust: bool = False) -> FittedModel:
    """The model that a trial fitted, on the CPU, with its parameters frozen.

    A model with the user's own activation or factory needs `trust`, since loading it runs the code that it names.
    """
    folder = trial_folder(trial)
    record = read_model_record(folder)
    design = design_of(record)
    code = design.code if isinstance(design, Network) else None
    if code and not _is_harmless(code):
        if not trust:
            raise UatError(
                f"{folder} needs {code!r}, which loading would run. If you trust it, pass --trust (trust=True)."
            )
        usercode.fingerprint(code)  # drops a module that has changed since it was imported
    arrays = read_weights(folder, record)
    if isinstance(design, Network) and code:
        check_probe(design, arrays, folder)
    return FittedModel.of(record, arrays)
