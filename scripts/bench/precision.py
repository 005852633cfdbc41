"""How low `optim=precise` goes, against published figures and exact limits. Medians of 5 seeds."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.measure import print_table, scratch, sweep
from uat.analysis import piecewise_linear_limits
from uat.data.catalogue import open_target
from uat.data.dataset import Request
from uat.settings import DataSettings, TargetSettings


class Published(NamedTuple):
    """The lowest test error of a KAN that we know of. `docs/optimisers.md` gives the sources."""

    target: str
    error: float
    params: int = 400
    """The KAN's size, where its source gives one. Our network gets the same budget."""
    points: int = 1000
    depth: int = 3


PUBLISHED_KAN = (
    Published("feynman_i_6_2", 2.86e-5),
    Published("feynman_i_6_2b", 4.45e-4),
    Published("feynman_iii_17_37", 4.12e-4),
    Published("ellipkinc", 7.78e-5),
    Published("ellipeinc", 5.91e-5),
    Published("feynman_i_26_2", 2e-4, params=150),
    Published("bessel", 4e-7, params=200),
    Published("exp_sin", 1.3e-6, params=300),
    Published("product", 2.5e-8, params=600),
    Published("compositional", 1e-5, params=260, points=3000, depth=4),
    Published("compositional", 7e-7, params=650, points=3000, depth=4),
)
WIDTHS = (12, 24, 48, 96)


def _precise(overrides: str) -> tuple[pd.DataFrame, str]:
    with scratch() as folder:
        took = sweep(f"optim=precise seed=range(5) report=false {overrides}".split(), folder)
        return pd.read_csv(folder / "results.csv"), f"{took.seconds:.0f}"


def _against_kans() -> Iterator[list[str]]:
    for kan in PUBLISHED_KAN:
        network = f"model.activation=gelu model.depth={kan.depth} model.params={kan.params}"
        table, _ = _precise(f"target={kan.target} {network} data.n_train={kan.points}")
        error = table.test_rmse.median()
        ratio = max(error, kan.error) / min(error, kan.error)
        lower = f"{'uat' if error < kan.error else 'KAN'}, {ratio:,.{0 if ratio >= 10 else 1}f}x"
        yield [f"`{kan.target}`", str(kan.params), f"{kan.error:.1e}", f"{error:.1e}", lower]


def _against_limits() -> Iterator[list[str]]:
    for target, activation in (("cos_ratio", "relu"), ("runge", "relu"), ("cos_ratio", "reglu")):
        shape = f"model.activation={activation} model.depth=1 model.width={','.join(map(str, WIDTHS))}"
        table, seconds = _precise(f"target={target} {shape} data.n_train=2000 data.sampling=grid")
        errors = table.groupby("width").train_rmse.median().to_numpy()
        cells = [f"{error:.2e}" for error in errors]
        if activation == "relu":
            data = open_target(Request(TargetSettings(target))).draw(DataSettings(2000, sampling="grid", seed=0))
            limits = piecewise_linear_limits(data.x[data.train], data.y[data.train], max(WIDTHS) + 1)[list(WIDTHS)]
            cells = [f"{cell} ({ratio:.2f}x)" for cell, ratio in zip(cells, errors / limits, strict=True)]
        yield [f"`{target}`", activation, *cells, f"{np.polyfit(np.log(WIDTHS), np.log(errors), 1)[0]:.2f}", seconds]


def _by_size(target: str, points: int, sizes: str, seeds: int) -> Iterator[list[str]]:
    network = f"model.activation=gelu model.depth=3 model.params={sizes}"
    table, _ = _precise(f"target={target} data.n_train={points} {network} seed=range({seeds})")
    medians = table.groupby("params")[["train_rmse", "test_rmse", "seconds"]].median()
    for params, row in medians.iterrows():
        errors = f"{row.train_rmse:.1e}", f"{row.test_rmse:.1e}"
        yield [f"`{target}`", f"{points:,}", f"{params:,}", *errors, f"{row.seconds:.0f}"]


def _at_the_floor() -> Iterator[list[str]]:
    for target in ("runge", "cos_ratio", "bessel"):
        table, _ = _precise(f"target={target} model.activation=tanh model.depth=1 model.params=500")
        yield [f"`{target}`", f"{table.test_rmse.median():.1e}", f"{table.seconds.median():.0f}"]


def sizes() -> None:
    print_table(["Target", "Test RMSE", "Seconds a trial"], _at_the_floor())
    rows = chain(_by_size("exp_sin", 1024, "400,1000,5000,20000", 5), _by_size("compositional", 4096, "400,5000", 3))
    print_table(["Target", "Points", "Parameters", "Training RMSE", "Test RMSE", "Seconds a trial"], rows)


def run() -> None:
    print_table(["Target", "Budget", "Published KAN", "uat", "Lower error"], _against_kans())
    print_table(
        ["Target", "Activation", *(f"Width {width}" for width in WIDTHS), "Slope", "Seconds"], _against_limits()
    )
    table, seconds = _precise("target=teacher model.activation=tanh model.width=20 model.depth=2 data.n_train=2000")
    print_table(["Student", "Test RMSE", "Seconds"], [["tanh 1-20-20-1", f"{table.test_rmse.median():.1e}", seconds]])
