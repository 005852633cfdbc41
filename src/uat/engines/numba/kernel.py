"""A pack's arrays as the kernel takes them, and its steps on one core or several.

Threads share a network's points on the way there and back, and then the rows of its gradient. So each sum has the
order that it has on one core, and gives the same bits.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from uat.engines.numba import entries
from uat.engines.numba.layout import LENGTH, LOADER, START
from uat.engines.numba.pointers import CACHE_LINE
from uat.engines.numba.products import TILE, Share, share_of
from uat.engines.pack import ALIGN, Pack
from uat.losses import LOSS_FORMULAS
from uat.threads import cores, run_in_threads

type Tiles = tuple[np.ndarray, np.ndarray]
"""A batch: `tiles[loader, tile, column, STRIDE]`, and how many rows each loader has."""

_WORTH_A_THREAD = 2**23
"""Weights times points. That is a third of a millisecond, and several times what it takes to wake a thread."""
_IN_A_WAVE = 2**25
"""The same, for each thread between two waits for the others. More takes memory and gains nothing."""
_WAVE_BYTES = 2**27
"""No more than the idle workers, whose cores these are, were allowed."""
_UPDATE_AS_POINTS = 64
"""Updating a weight takes about as long as so many points do."""


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


class Kernel:
    def __init__(self, pack: Pack, layouts: np.ndarray, buffers: np.ndarray, scratch: int) -> None:
        """`scratch` is a number of values."""
        self.layouts, self.buffers = layouts, buffers
        self.scratch = aligned((scratch,), pack.dtype)
        self._scratches = self.scratch[None]
        self._loss = LOSS_FORMULAS.index(pack.loss.formula), pack.loss.link == "softmax"
        self._most_weights = int(layouts[:, LENGTH].max())

    def threads_for(self, points: int) -> int:
        """How many gain from sharing the largest network on so many points."""
        return max(1, min(cores(), self._most_weights * points // _WORTH_A_THREAD))

    def evaluate(
        self,
        active: np.ndarray,
        weights: np.ndarray,
        batch: Tiles,
        losses: np.ndarray,
        gradients: np.ndarray,
        threads: int,
    ) -> None:
        """Write each network's mean loss and its gradient. Pass an empty array for the one that is not wanted."""
        if threads == 1:
            arguments = self.layouts, active, weights, self.buffers, *batch, self.scratch, *self._loss
            entries.evaluate(*arguments, losses, gradients)
            return
        for index in active:
            loss = self._evaluate_in_waves(self.layouts[index], weights, batch, gradients, threads)
            if losses.size:
                losses[index] = loss

    def _evaluate_in_waves(
        self, layout: np.ndarray, weights: np.ndarray, batch: Tiles, gradients: np.ndarray, threads: int
    ) -> float:
        """A wave is as many tiles as there are scratch spaces for. Returns the mean loss."""
        tiles = math.ceil(batch[1][layout[LOADER]] / TILE)
        wanted = math.ceil(_IN_A_WAVE / (layout[LENGTH] * TILE)) * threads
        wave = max(min(wanted, tiles, _WAVE_BYTES // self.scratch.nbytes), 1)
        if len(self._scratches) < wave:
            self._scratches = aligned((wave, len(self.scratch)), self.scratch.dtype)
        gradients[layout[START] : layout[START] + layout[LENGTH]] = 0.0
        (loss, softmax), backward = self._loss, gradients.size > 0
        summed = mean = 0.0
        for first_tile in range(0, tiles, wave):
            its_tiles = layout, *batch, self._scratches[: min(wave, tiles - first_tile)], first_tile
            passes = functools.partial(entries.forward_backward_share, *its_tiles)
            run_in_threads(functools.partial(passes, weights, self.buffers, loss, softmax, backward), threads)
            accumulate = functools.partial(entries.accumulate_share, *its_tiles, gradients, softmax, summed)
            summed, mean = run_in_threads(accumulate, threads)
        return mean

    def update(self, rule: Callable[..., None], active: np.ndarray, threads: int, *arrays: np.ndarray) -> None:
        """`rule` is one of `entries.UPDATES`, and `arrays` are its other arguments."""
        if threads == 1 or (threads := self.threads_for(_UPDATE_AS_POINTS)) == 1:
            rule(self.layouts, active, *arrays)
            return

        def update_share(share: Share) -> None:
            spans = self.layouts[:, : LENGTH + 1].copy()
            for span in spans:
                start, stop = share_of.py_func(share, span[LENGTH], ALIGN)
                span[START], span[LENGTH] = span[START] + start, stop - start
            rule(spans, active, *arrays)

        run_in_threads(update_share, threads)
