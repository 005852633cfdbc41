"""`uat.run` on large arrays, beside a plain torch loop, on one core. Usage: python -m bench.arrays TOOL DTYPE STEPS"""

import json
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from bench.measure import measure, print_table, scratch

ROWS, SIDE, CLASSES = 40_000, 24, 10
WIDTH, BATCH_SIZE, RATE = 32, 128, 1e-3


def _images(dtype: str) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = np.empty((ROWS, SIDE, SIDE), dtype)
    for some in np.array_split(x, 100):  # so that making them sets no peak of memory
        some[:] = rng.integers(0, 256, some.shape)
    return x, x[:, 0, :CLASSES].argmax(axis=1)


def _with_uat(x: np.ndarray, y: np.ndarray, steps: int) -> float:
    import uat

    overrides = (
        f"model.width={WIDTH} train.loss=cross_entropy train.steps={steps} train.batch_size={BATCH_SIZE} "
        f"optim.lr={RATE} optim.weight_decay=0 optim.schedule=constant report=false progress=false"
    )
    with scratch() as folder:
        return uat.run(overrides.split(), folder, data=(x, y)).test_accuracy[0]


def _with_torch(x: np.ndarray, y: np.ndarray, steps: int) -> float:
    import torch
    from torch import nn

    inputs, labels, train = torch.tensor(x).flatten(1).float(), torch.tensor(y), int(0.7 * len(x))
    inputs = (inputs - inputs[:train].mean()) / inputs[:train].std()
    layers = nn.Linear(SIDE**2, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, CLASSES)
    model = nn.Sequential(*layers)
    optimizer = torch.optim.Adam(model.parameters(), RATE)
    for rows in torch.randint(train, (steps, BATCH_SIZE)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs[rows]), labels[rows]).backward()
        optimizer.step()
    with torch.no_grad():
        return float((model(inputs[train:]).argmax(1) == labels[train:]).float().mean())


def main(tool: str, dtype: str, steps: str) -> None:
    """A small call first loads the libraries, so that the second shows what the data cost."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    train, (x, y) = {"uat": _with_uat, "torch": _with_torch}[tool], _images(dtype)
    train(x[:500], y[:500], 1)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak of memory
    resident, started = psutil.Process().memory_info().rss, time.perf_counter()
    accuracy = train(x, y, int(steps))
    seconds = time.perf_counter() - started
    further_bytes = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) - resident
    print(json.dumps({"seconds": seconds, "memory": further_bytes / x.nbytes, "accuracy": accuracy}))


def _rows() -> Iterator[list[str]]:
    for dtype, steps in (("float32", 1000), ("float32", 4000), ("float64", 1000), ("uint8", 1000)):
        processes = [measure("-m", "bench.arrays", tool, dtype, steps) for tool in ("uat", "torch")]
        ours, theirs = (json.loads(process.output) for process in processes)
        yield [
            f"{dtype}, {steps:,} steps",
            f"{ours['seconds']:.2f}",
            f"{ours['seconds'] / theirs['seconds']:.2f}x",
            f"{processes[0].seconds / processes[1].seconds:.2f}x",
            f"{ours['memory']:.1f}x",
        ]


def run() -> None:
    header = [
        "Arrays",
        "`uat.run`, seconds",
        "Over a torch loop",
        "... with imports",
        "Further memory, over the arrays'",
    ]
    print_table(header, _rows())


if __name__ == "__main__":
    main(*sys.argv[1:])
