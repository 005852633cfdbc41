"""Sweeps on tables: accuracy on the concrete data, and memory on a million rows."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from bench.measure import SCRIPTS, print_table, scratch, sweep

CONCRETE = Path(os.environ.get("UAT_CONCRETE", SCRIPTS.parents[1] / "shared/data/tables/concrete.csv"))
"""The UCI Concrete Compressive Strength table, with the output column `strength`."""


def _rows() -> Iterator[list[object]]:
    with scratch() as folder:
        if CONCRETE.is_file():
            overrides = (
                "target=table target.y=strength data.test_fraction=0.1 seed=range(20) "
                "model.params=1000,3000 model.depth=1,2 report=false"
            )
            took = sweep([*overrides.split(), f"target.path={CONCRETE}"], folder / "concrete")
            table = pd.read_csv(folder / "concrete" / "results.csv")
            chosen = table.test_rmse[table.groupby("seed").val_rmse.idxmin()]
            error = f"{chosen.mean():.2f} (standard error {chosen.sem():.2f})"
            yield [f"Concrete, {len(table)} trials", f"{took.seconds:.0f}", f"{took.gigabytes:.2f}", error]

        x = np.random.default_rng(0).standard_normal((19, 1_000_000))
        columns = {f"in{index}": column for index, column in enumerate(x)} | {"y": np.sin(x[0]) + x[1] * x[2]}
        pyarrow.csv.write_csv(pyarrow.table(columns), folder / "big.csv")
        overrides = (
            "target=table target.y=y model.width=8,16,32,64,128 seed=range(20) report=false "
            "train.batch_size=256 train.steps=2000 optim.lr=0.01 optim.weight_decay=0"
        )
        took = sweep([*overrides.split(), f"target.path={folder / 'big.csv'}"], folder / "big")
        table = pd.read_csv(folder / "big" / "results.csv")
        error = f"{table.test_rmse[table.groupby('seed').val_rmse.idxmin()].mean():.3f}"
        yield [f"A CSV of 1,000,000 x 20, {len(table)} trials", f"{took.seconds:.0f}", f"{took.gigabytes:.2f}", error]


def run() -> None:
    print_table(["Table", "Seconds", "Peak GB", "Mean test RMSE of each split's best on validation"], _rows())
