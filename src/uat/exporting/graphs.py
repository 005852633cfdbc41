"""A model as a graph: a torch program or ONNX."""

import contextlib
import copy
import importlib.util
import io
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from uat.engines.numba.ops import TAIL_SCALE, tail_coefficients
from uat.errors import UatError
from uat.models.activations import ACTIVATIONS
from uat.models.fitted import FittedModel
from uat.ops import NORMAL_PEAK


class _Whole(nn.Module):
    def __init__(self, model: FittedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        return self.model.evaluate(x)


class _PlainGELU(nn.Module):
    """The kernel's GELU, from `exp` and arithmetic. ONNX Runtime has no `erf` in float64."""

    def __init__(self) -> None:
        super().__init__()
        # A buffer, as the exporter rounds Python's numbers to float32.
        self.register_buffer("coefficients", torch.tensor(tail_coefficients(64), dtype=torch.float64) * NORMAL_PEAK)

    def forward(self, z: Tensor) -> Tensor:
        t, series = TAIL_SCALE / (z.abs() + TAIL_SCALE), torch.zeros_like(z)
        for coefficient in self.get_buffer("coefficients").unbind():
            series = series * (t - 0.5) + coefficient
        tail = torch.exp(z * z * -0.5) * t * series
        return z * torch.where(z < 0, tail, 1 - tail)


class _PlainSoftplus(nn.Module):
    """Nor has it softplus in float64."""

    def forward(self, z: Tensor) -> Tensor:
        formula = ACTIVATIONS["softplus"].formula
        assert formula
        value, _ = formula(z)
        return value


def _traced(model: FittedModel) -> Any:
    example = torch.ones(3, *model.record.input_shape, dtype=torch.float64)
    return torch.export.export(_Whole(model), (example,), dynamic_shapes=({0: torch.export.Dim("rows")},))


def torch_program(model: FittedModel) -> bytes:
    """For `torch.export.load(path).module()`."""
    content = io.BytesIO()
    torch.export.save(_traced(model), content)
    return content.getvalue()


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of torchvision's absence and of its own deprecations."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def onnx_model(model: FittedModel) -> bytes:
    """With the float64 input `x` and output `y`."""
    if not importlib.util.find_spec("onnxscript"):
        raise UatError('ONNX export needs the onnx extra: run pip install ".[onnx]" in the uat checkout.')
    model = copy.deepcopy(model)
    if next(model.core.parameters()).dtype == torch.float64:
        for name, part in list(model.core.named_modules()):
            if type(part) is nn.GELU and part.approximate == "none":
                model.core.set_submodule(name, _PlainGELU())
            elif type(part) is nn.Softplus and (part.beta, part.threshold) == (1, 20):
                model.core.set_submodule(name, _PlainSoftplus())
    with _quiet():
        program = torch.onnx.export(_traced(model), input_names=["x"], output_names=["y"], verbose=False)
    assert program
    return program.model_proto.SerializeToString()
