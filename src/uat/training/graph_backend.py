"""`backend=graph`: the torch back end, with a whole pack's step replayed as one CUDA graph."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from uat.training.pack import Pack
from uat.training.rules import Rule
from uat.training.torch_backend import Batch, TorchBackend

_WARM_UP_STEPS = 3


class GraphBackend(TorchBackend):
    """A graph repeats its operations on the same memory. So batches are staged in place, each step's coefficients
    are copied into one tensor, and members that have ended go on computing; their results were read when they ended.
    """

    name = "graph"

    def __init__(self, pack: Pack, device: str) -> None:
        super().__init__(pack, device)
        self._replay: Any = None

    def descend(self, points: Batch, live: np.ndarray, rule: Rule, coefficients: Tensor, step: int) -> None:
        if self._replay is None:
            self._coefficients, everyone = coefficients.clone(), np.arange(len(self.pack.members))
            before = self.state.clone()
            self._replay = self._capture(
                lambda: TorchBackend.descend(self, points, everyone, rule, self._coefficients, 0)
            )
            self.state.copy_(before)
        self._coefficients.copy_(coefficients)
        self._replay()

    def _capture(self, step: Any) -> Any:
        """On the CPU there is nothing to capture, and the same step runs as it is."""
        if not self.state.is_cuda:
            return step
        with torch.cuda.device(self.state.device):
            side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                for _ in range(_WARM_UP_STEPS):
                    step()
            torch.cuda.current_stream().wait_stream(side)
            with torch.cuda.graph(graph, stream=side):
                step()
        return graph.replay
