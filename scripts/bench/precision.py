"""How low `optim=precise` goes, against published figures and exact limits. Medians of 5 seeds."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bench.measure import print_table, scratch, sweep
from uat.analysis import piecewise_linear_limits
from uat.data.catalogue import open_target
from uat.data.dataset import Request
from uat.settings import DataSettings, TargetSettings

PUBLISHED_KAN = {
    "feynman_i_6_2": 2.86e-5,
    "feynman_i_6_2b": 4.45e-4,
    "feynman_i_26_2": 7.90e-4,
    "feynman_iii_17_37": 4.12e-4,
    "ellipkinc": 7.78e-5,
    "ellipeinc": 5.91e-5,
    "exp_sin": 1.24e-5,
}
WIDTHS = (12, 24, 48, 96)


def _precise(overrides: str) -> tuple[pd.DataFrame, str]:
    with scratch() as folder:
        took = sweep(f"optim=precise seed=range(5) report=false {overrides}".split(), folder)
        return pd.read_csv(folder / "results.csv"), f"{took.seconds:.0f}"


def _against_kans() -> Iterator[list[str]]:
    for target, published in PUBLISHED_KAN.items():
        table, seconds = _precise(
            f"target={target} model.activation=gelu model.depth=3 model.params=400 data.n_train=1000"
        )
        error = table.test_rmse.median()
        yield [f"`{target}`", f"{published:.2e}", f"{error:.1e}", f"{published / error:,.0f}x", seconds]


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


def run() -> None:
    print_table(["Target", "Best published KAN", "uat", "Lower by", "Seconds"], _against_kans())
    print_table(
        ["Target", "Activation", *(f"Width {width}" for width in WIDTHS), "Slope", "Seconds"], _against_limits()
    )
    table, seconds = _precise("target=teacher model.activation=tanh model.width=20 model.depth=2 data.n_train=2000")
    print_table(["Student", "Test RMSE", "Seconds"], [["tanh 1-20-20-1", f"{table.test_rmse.median():.1e}", seconds]])
