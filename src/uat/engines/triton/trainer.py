"""Training a pack with the Triton kernel."""

import contextvars
from concurrent.futures import ThreadPoolExecutor
from typing import cast, override

import numpy as np
import torch
import triton
from torch import Tensor

from uat.engines.pack import Pack
from uat.engines.torch.trainer import TorchBatch, TorchTrainer
from uat.engines.triton import kernel
from uat.engines.triton.layout import Kind, kind_of
from uat.engines.triton.variant import Steps, Variant
from uat.models.architecture import Architecture

_STAGED_VALUES = 2**25
"""A launch takes so few minibatches that they hold about this many values."""
_ONE_STEP = np.zeros(1)
"""In place of the coefficients, for a launch that updates nothing."""


class TritonTrainer(TorchTrainer):
    """Its arrays are flat, as on every engine. Each kind of network has a stream, so that they share the GPU."""

    def __init__(self, pack: Pack, device: str) -> None:
        super().__init__(pack, device)
        nets = cast(list[Architecture], pack.nets)
        of_each_kind: dict[Kind, list[int]] = {}
        # Programs start in order. With the longest first, the last ones end at about the same time.
        for index in sorted(range(len(pack)), key=lambda index: -nets[index].params):
            of_each_kind.setdefault(kind_of(nets[index]), []).append(index)
        self.variants = [Variant(pack, indices, self._state) for indices in of_each_kind.values()]
        self._streams = [torch.cuda.Stream(self._device) for _ in self.variants] if self.weights.is_cuda else []

    @override
    def warm_up(self) -> None:
        """The variants compile side by side. One that fails raises its error when it is launched."""
        if not self.weights.is_cuda:
            return
        contextvars.copy_context().run(self._compile)  # after Ctrl-C, Triton 3.6 would stay in its asynchronous mode

    def _compile(self) -> None:
        steps = self.steps(self._training_batch, np.arange(0), kernel.FORWARD.value)
        with (
            torch.cuda.device(self._device),
            ThreadPoolExecutor(initializer=torch.cuda.set_device, initargs=(self._device,)) as threads,
            triton.AsyncCompileMode(threads, ignore_errors=True),
        ):
            for variant in self.variants:
                variant.launch(steps, only_compile=True)

    @override
    def run_steps(self, active: np.ndarray, start: int, coefficients: np.ndarray) -> None:
        order = self.batch_order
        values_a_batch = len(order.counts) * int(order.counts.max()) * self.pack.shift.shape[1]
        steps_a_launch = len(coefficients) if order.is_full_batch else max(_STAGED_VALUES // values_a_batch, 1)
        for first in range(0, len(coefficients), steps_a_launch):
            some = coefficients[first : first + steps_a_launch]
            if order.is_full_batch:
                batches = self._training_batch
            else:
                batches = self.load_batch(order.rows(start + first, start + first + len(some)), order.counts)
            self._run(self.steps(batches, active, kernel.UPDATE.value, some))

    @override
    def losses(self, batch: TorchBatch, active: np.ndarray, backward: bool = False, step: int | None = None) -> Tensor:
        steps = self.steps(batch, active, (kernel.BACKWARD if backward else kernel.FORWARD).value)
        self._run(steps)
        return steps.losses

    def steps(self, batches: TorchBatch, active: np.ndarray, stage: int, coefficients: np.ndarray = _ONE_STEP) -> Steps:
        """A step for each row of `coefficients`."""
        is_active = np.zeros(len(self.pack), np.int32)
        is_active[active] = 1
        has_many = batches.x.ndim == 4
        return Steps(
            is_active=self.rows_to_device(is_active),
            all_x=batches.x if has_many else batches.x[None],
            all_y=batches.y if has_many else batches.y[None],
            counts=self.rows_to_device(batches.counts.astype(np.int32)),
            coefficients=self.to_device(coefficients).contiguous(),
            losses=self.weights.new_full((len(self.pack),), torch.nan),
            stage=stage,
        )

    def _run(self, steps: Steps) -> None:
        if not self._streams:  # in Triton's interpreter
            for variant in self.variants:
                variant.run(steps, self._state, self.gradients)
            return
        main = torch.cuda.current_stream(self._device)
        try:
            for variant, stream in zip(self.variants, self._streams, strict=True):
                stream.wait_stream(main)
                with torch.cuda.device(self._device), torch.cuda.stream(stream):
                    variant.run(steps, self._state, self.gradients)
        finally:  # or memory that an earlier variant still uses could be given out again
            for stream in self._streams:
                main.wait_stream(stream)
