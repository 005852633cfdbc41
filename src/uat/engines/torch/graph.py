"""A whole pack's step, replayed as one CUDA graph."""

import warnings
from collections.abc import Callable
from typing import override

import numpy as np
import torch
from torch import Tensor

from uat.engines.pack import Pack
from uat.engines.torch.trainer import TorchBatch, TorchTrainer
from uat.errors import root_cause

_WARM_UP_STEPS = 3


class GraphTrainer(TorchTrainer):
    """A graph repeats its operations on the same memory. So batches are loaded in place, each step's coefficients
    are copied into one tensor, and networks that have ended go on computing; their results were read when they ended.
    """

    def __init__(self, pack: Pack, device: str) -> None:
        super().__init__(pack, device)
        self._replay: Callable[[], None] | None = None

    @override
    def _step(self, batch: TorchBatch, active: np.ndarray, coefficients: Tensor, step: int | None) -> None:
        if self._replay is None:
            self._coefficients = coefficients.clone()
            everyone = np.arange(len(self.pack))
            before = self._state.clone()
            self._replay = self._capture(lambda: TorchTrainer._step(self, batch, everyone, self._coefficients, None))
            self._state.copy_(before)
        self._coefficients.copy_(coefficients)
        self._replay()

    def _capture(self, step: Callable[[], None]) -> Callable[[], None]:
        """The step runs as it is on the CPU, and if it cannot be captured, as a user's module may prevent."""
        if not self.weights.is_cuda:
            return step
        with torch.cuda.device(self.weights.device):
            side_stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
            side_stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side_stream):
                for _ in range(_WARM_UP_STEPS):
                    step()
                obstacle = _synchronisation_in(step)
            torch.cuda.current_stream().wait_stream(side_stream)
            obstacle = obstacle or _capture_error(step, graph, side_stream)
        if not obstacle:
            return graph.replay
        warnings.warn(f"A step cannot be a CUDA graph, and so runs eagerly. {root_cause(obstacle)}.", stacklevel=1)
        return step


def _capture_error(
    step: Callable[[], None], graph: torch.cuda.CUDAGraph, stream: torch.cuda.Stream
) -> Exception | None:
    try:
        # A capture that fails leaves its own stream current.
        with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph, stream=stream):
            step()
    except RuntimeError as error:
        return error
    return None


def _synchronisation_in(step: Callable[[], None]) -> Exception | None:
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that this mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        step()
    except RuntimeError as error:
        return error
    finally:
        torch.cuda.set_sync_debug_mode(mode)
    return None
