"""What the training loop asks of a back end."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from uat.models.network import Network
from uat.training.pack import Pack
from uat.training.rules import Rule

Points = Any
"""Scaled rows for every feed of a pack, in whatever form the back end computes on."""


class Backend(ABC):
    """Evaluates a pack's networks, and holds their arrays on its device.

    `live` lists the members to work on. Arrays that go in or come out are NumPy's.
    """

    name: str
    state: Any
    """(3, pack.size): the weights, and two moments for the update rule."""
    gradients: Any
    """(pack.size,)"""

    def __init__(self, pack: Pack) -> None:
        self.pack = pack

    @abstractmethod
    def read(self, array: Any) -> np.ndarray:
        """A copy of one of its arrays, or of a slice."""

    @abstractmethod
    def place(self, array: np.ndarray) -> Any:
        """The array on the device, in the pack's dtype."""

    def place_rows(self, rows: np.ndarray) -> Any:
        """Row numbers on the device, so that staging a slice of them transfers nothing."""
        return rows

    @abstractmethod
    def stage(self, rows: Any, counts: np.ndarray, reuse: Points = None) -> Points:
        """Gather and scale the rows from `Pack.select`. `reuse`, a result with the same counts, is refilled."""

    @abstractmethod
    def losses(self, points: Points, live: np.ndarray, differentiate: bool = False) -> np.ndarray:
        """Each member's mean loss, NaN for those not live. `differentiate` also fills `gradients`."""

    @abstractmethod
    def descend(self, points: Points, live: np.ndarray, rule: Rule, coefficients: Any, step: int) -> None:
        """Take one step. `coefficients` is (members, k), already placed."""

    @abstractmethod
    def predict(self, member: int, weights: np.ndarray, points: Points) -> np.ndarray:
        """(rows, outputs) of one member with the given weights, on its feed's points."""

    @abstractmethod
    def units(self, member: int, weights: np.ndarray, points: Points, which: np.ndarray) -> np.ndarray:
        """Likewise the (rows, len(which)) outputs of some hidden units, which are numbered through all layers."""

    @abstractmethod
    def jacobian(self, member: int, weights: np.ndarray, points: Points, output: int) -> Any:
        """The (params, rows) derivatives of one output. It stays on the device, and is valid until the next call."""

    def weights(self, member: int) -> np.ndarray:
        return self.read(self.state[0, self.pack.span(member)])

    def set_weights(self, member: int, weights: np.ndarray) -> None:
        self.state[0, self.pack.span(member)] = self.place(weights)

    def fixed(self, member: int) -> dict[str, np.ndarray]:
        """A copy of a member's buffers and frozen parameters. Batch normalisation changes some as it trains."""
        return {}

    def set_fixed(self, member: int, arrays: dict[str, np.ndarray]) -> None:
        assert not arrays

    def stage_for(self, member: int, rows: np.ndarray) -> Points:
        """Stage rows of one member's data set, and none for the other feeds."""
        feed = self.pack.feed_of[member]
        return self.stage(
            *self.pack.select([rows if each == feed else rows[:0] for each in range(len(self.pack.feeds))])
        )


def open_backend(pack: Pack, device: str) -> Backend:
    if all(uses_kernel(member.net, member.settings.backend, device) for member in pack.members):
        from uat.training.kernel.backend import KernelBackend

        return KernelBackend(pack)
    from uat.training.graph_backend import GraphBackend
    from uat.training.torch_backend import TorchBackend

    replayed = pack.settings.backend == "graph" and not any(member.net.moody for member in pack.members)
    return (GraphBackend if replayed else TorchBackend)(pack, device)


def uses_kernel(net: Network, backend: str, device: str) -> bool:
    return net.plain and backend == "auto" and device == "cpu"
