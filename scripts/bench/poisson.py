"""`uat.minimize` and `torch.optim.LBFGS` on `examples/poisson.py`, from the same weights."""

import copy
import runpy
import time
from collections.abc import Callable, Iterator
from typing import Any

import uat
from bench.measure import SCRIPTS, print_table

SECONDS = 60.0


def _lbfgs(net: Any, residuals: Callable[[Any], Any]) -> None:
    """Torch skips its updates when the curvature product is below 1e-10, so the loss is rescaled at each restart."""
    import torch

    def loss() -> Any:
        return sum(part.square().sum() for part in residuals(net))

    deadline = time.perf_counter() + SECONDS
    while time.perf_counter() < deadline:
        unit = loss().item() / 1e6
        lbfgs = torch.optim.LBFGS(net.parameters(), tolerance_grad=0, tolerance_change=0, line_search_fn="strong_wolfe")

        def closure(unit: float = unit) -> Any:
            net.zero_grad()
            value = loss() / unit
            value.backward()
            return value

        while time.perf_counter() < deadline and lbfgs.step(closure) > 1:
            pass


def _rows() -> Iterator[list[str]]:
    import torch

    example = runpy.run_path(str(SCRIPTS.parent / "examples" / "poisson.py"))
    dense = torch.linspace(-1, 1, 10_001, dtype=torch.float64)[:, None]
    tools = {"`uat.minimize`": lambda *problem: uat.minimize(*problem, progress=False), "`torch.optim.LBFGS`": _lbfgs}
    for name, solve in tools.items():
        net, started = copy.deepcopy(example["net"]), time.perf_counter()
        solve(net, example["residuals"])
        seconds, error = time.perf_counter() - started, (net(dense) - torch.sin(torch.pi * dense)).abs().max()
        yield [name, f"{error:.1e}", f"{seconds:.0f}"]


def run() -> None:
    print_table(["Tool", "Largest error", "Seconds"], _rows())
