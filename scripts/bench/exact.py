"""The exact analyses, timed from Python after a first call has loaded what they need."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from bench.measure import print_table
from uat import analysis
from uat.models.architecture import Architecture
from uat.models.init import initial_weights
from uat.models.layers import paired


def _rows() -> Iterator[list[str]]:
    net, x = Architecture(2, 1, (64,) * 4, "relu"), np.linspace(-1, 1, 4000)
    layers = paired(list(net.unpack(initial_weights(net, "auto", 0)).values()))
    jobs: dict[str, Callable[[], str]] = {
        "The pieces of a 20-fold sawtooth": lambda: f"{analysis.segments(analysis.sawtooth(20), 0, 1).pieces:,} pieces",
        "The polygons of a 64 x 4 net": lambda: f"{analysis.partition(layers, [[-2, 2]] * 2).regions:,} regions",
        "The limit for 4,000 points": lambda: (
            f"1 to {len(analysis.piecewise_linear_limits(x, np.sin(9 * x), 100))} pieces"
        ),
    }
    for name, job in jobs.items():
        job()
        started = time.perf_counter()
        yield [name, job(), f"{time.perf_counter() - started:.2f}"]


def run() -> None:
    print_table(["Analysis", "Size", "Seconds"], _rows())
