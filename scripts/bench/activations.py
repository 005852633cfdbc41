"""Activations as a user would write them."""

import torch


def gaussian(z: torch.Tensor) -> torch.Tensor:
    return z * torch.exp(-z * z)


class Snake(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.a = torch.nn.Parameter(torch.ones(()))

    def forward(self, z: torch.Tensor) -> torch.Tensor:
        return z + torch.sin(self.a * z) ** 2 / self.a
