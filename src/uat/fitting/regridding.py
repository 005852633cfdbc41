"""Updating the grids of a pack's KANs between the steps of any optimiser."""

from collections.abc import Mapping
from typing import override

import numpy as np

from uat.data.dataset import thinned
from uat.fitting.steppers import State, Stepper
from uat.models.kan.design import INTERVALS, Kan
from uat.models.kan.grids import regridded, updates


class Regridding(Stepper):
    """A solver that converges on a grid that is not the last waits for the next."""

    def __init__(self, stepper: Stepper) -> None:
        super().__init__(stepper.trainer)
        self._stepper = stepper
        self._updates = [updates(net, self.total_steps) if isinstance(net, Kan) else {} for net in self.pack.nets]
        self._steps = sorted(set().union(*self._updates))
        self._waiting = np.zeros(len(self.pack), bool)

    def run(self, active: np.ndarray, start: int, stop: int) -> dict[int, int]:
        stopped: dict[int, int] = {}
        for pause in [*(step for step in self._steps if start < step < stop), stop]:
            for index, step in self._stepper.run(active[~self._waiting[active]], start, pause).items():
                self._waiting[index] = True
                if start >= max(self._updates[index], default=0):
                    stopped[index] = step
            for index in active.tolist():
                if pause in self._updates[index]:
                    self._regrid(index, *self._updates[index][pause])
            start = pause
        return stopped

    def _regrid(self, index: int, intervals: int, margin: float) -> None:
        trainer, net, sample = self.trainer, self.pack.nets[index], self.pack.samples[index]
        assert isinstance(net, Kan)
        arrays = net.unpack(trainer.get_weights(index)) | trainer.buffers(index)
        intervals = max(intervals, int(arrays[INTERVALS][0]))  # under `model.start` it may be refined already
        if not all(np.isfinite(array).all() for array in arrays.values()):
            return
        try:
            with np.errstate(over="raise", invalid="raise"):
                arrays = regridded(net, arrays, sample.x(thinned(sample.dataset.train)), intervals, margin)
        except FloatingPointError:  # it has diverged, which the loop will see
            return
        trainer.set_weights(index, np.concatenate([arrays.pop(name).ravel() for name in net.shapes]))
        trainer.set_buffers(index, arrays)
        self._stepper.restart(index)
        self._waiting[index] = False

    @override
    def why_not_converged(self, index: int) -> str:
        return self._stepper.why_not_converged(index)

    def metrics(self, step: int) -> dict[str, np.ndarray]:
        return self._stepper.metrics(step)

    def state_dict(self, index: int) -> State:
        return self._stepper.state_dict(index) | {"waiting": np.asarray(self._waiting[index])}

    def load_state_dict(self, index: int, state: Mapping[str, np.ndarray]) -> None:
        self._waiting[index] = state.get("waiting", False)  # an MLP may have been in a pack without KANs
        self._stepper.load_state_dict(index, state)
