"""A fitted classical method as a torch module."""

import torch
from torch import Tensor, nn

from uat.models.classical.base import Formulaic


class FormulaModule(nn.Module):
    def __init__(self, design: Formulaic, arrays: dict[str, Tensor]) -> None:
        super().__init__()
        self.design, self._names = design, list(arrays)
        for name, array in arrays.items():
            if name in design.trained:
                self.register_parameter(name, nn.Parameter(array))
            else:
                self.register_buffer(name, array)

    def forward(self, x: Tensor) -> Tensor:
        return self.design.evaluate(torch, {name: getattr(self, name) for name in self._names}, x)
