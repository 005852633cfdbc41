"""`uat.fit` beside the loop that it replaces, on modules as a researcher writes them."""

import time
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

import uat
from bench.activations import Snake
from bench.measure import print_table
from bench.workloads import Workload

_WORK = Workload(rows=1000, steps=5000)
_WIDTH, _RATE = 32, 3e-3
_BETWEEN_LAYERS: dict[str, Callable[[], nn.Module]] = {
    "Tanh": nn.Tanh,
    "Mish": nn.Mish,
    "A learnable activation": Snake,
    "Layer norm and GELU": lambda: nn.Sequential(nn.LayerNorm(_WIDTH), nn.GELU()),
    "Softmax, which is not elementwise": lambda: nn.Softmax(-1),
}


def _module(between: Callable[[], nn.Module]) -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, _WIDTH), between(), nn.Linear(_WIDTH, _WIDTH), between(), nn.Linear(_WIDTH, 1))


def _with_uat(module: nn.Module, x: Tensor, y: Tensor, steps: int) -> None:
    uat.fit(module, x, y, optim="adam", lr=_RATE, steps=steps, batch_size=len(x), progress=False)


def _by_hand(module: nn.Module, x: Tensor, y: Tensor, steps: int) -> None:
    adam = torch.optim.Adam(module.parameters(), lr=_RATE)
    for _ in range(steps):
        adam.zero_grad()
        nn.functional.mse_loss(module(x), y).backward()
        adam.step()


def _rows() -> Iterator[list[str]]:
    x, y = map(torch.from_numpy, _WORK.sample(seed=0))
    for name, between in _BETWEEN_LAYERS.items():
        seconds = []
        for train in (_with_uat, _by_hand):
            train(_module(between), x, y, 2)  # which loads and compiles
            started = time.perf_counter()
            train(_module(between), x, y, _WORK.steps)
            seconds.append(time.perf_counter() - started)
        ours, theirs = seconds
        yield [name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x"]


def run() -> None:
    print_table(("Between the layers", "`uat.fit`, seconds", "A torch loop", "uat's lead"), _rows())
