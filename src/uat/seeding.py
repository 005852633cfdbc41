"""Seeding the global random streams for a while, for modules and optimisers that draw from them."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def _as_one_number(seed: tuple[int, ...]) -> int:
    return int(np.random.SeedSequence(seed).generate_state(1)[0])


@contextmanager
def seeded(*seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Torch's stream on the CPU, and on `device` too if that is a GPU."""
    gpus = [device.index or 0] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(_as_one_number(seed))
        yield


@contextmanager
def seeded_everywhere(*seed: int) -> Iterator[None]:
    """NumPy's and Python's streams as well as torch's."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    np.random.seed(_as_one_number(seed))
    random.seed(_as_one_number(seed))
    try:
        with seeded(*seed):
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
