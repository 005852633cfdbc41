"""What the training loop asks of an optimiser."""

from abc import ABC, abstractmethod

import numpy as np

from uat.training.backend import Backend
from uat.training.batches import Batches


class Optimizer(ABC):
    dial_name: str
    """The TensorBoard tag of the value that sets its step size."""

    def __init__(self, backend: Backend, batches: Batches) -> None:
        self.backend, self.batches, self.pack = backend, batches, backend.pack

    @abstractmethod
    def advance(self, live: np.ndarray, start: int, stop: int) -> dict[int, int]:
        """Take these steps for the live members, changing the weights in the back end.

        Returns the members that can go no lower, each with its number of steps.
        """

    @abstractmethod
    def dial(self, step: int) -> np.ndarray:
        """That value, for each member."""

    def save(self, member: int) -> bytes:
        """Its state, beyond the moments that the back end holds."""
        return b""

    def restore(self, member: int, saved: bytes) -> None:
        assert not saved
