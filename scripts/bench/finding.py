"""`uat find`: whether its answers hold, and how it compares with a grid."""

import runpy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import uat
from bench.measure import measure, print_table, scratch, sweep


class Function(NamedTuple):
    formula: str
    in_numpy: Callable[..., np.ndarray]
    inputs: int
    interval: tuple[float, float]
    max: float
    rmse: float

    @property
    def overrides(self) -> list[str]:
        domain = str([list(self.interval)] * self.inputs).replace(" ", "")
        return ["target=formula", f"target.expr={self.formula}", f"target.domain={domain}"]


FUNCTIONS = (
    Function("1/(1+25*x^2)", lambda x: 1 / (1 + 25 * x**2), 1, (-1, 1), 1e-3, 1e-6),
    Function("sqrt(x)*cos(6*x)", lambda x: np.sqrt(x) * np.cos(6 * x), 1, (0, 1), 1e-2, 1e-4),
    Function("exp(sin(pi*x0)+x1^2)", lambda a, b: np.exp(np.sin(np.pi * a) + b**2), 2, (-1, 1), 1e-2, 1e-4),
    Function("atan2(x0,x1)", np.arctan2, 2, (0.1, 1), 1e-3, 1e-5),
    Function(
        "exp(-x0*x1)*sin(2*x2+x0)/(1+x1^2)",
        lambda a, b, c: np.exp(-a * b) * np.sin(2 * c + a) / (1 + b**2),
        3,
        (0, 1),
        1e-3,
        1e-4,
    ),
    Function(
        "log(1+x0*x1+x2^2)*cos(x3)", lambda a, b, c, d: np.log(1 + a * b + c**2) * np.cos(d), 4, (0, 1), 1e-2, 1e-3
    ),
)
AGAINST_THE_GRID = ((FUNCTIONS[0], "rmse"), (FUNCTIONS[2], "max"), (FUNCTIONS[4], "max"))
_BUDGETS = ",".join(str(round(20 * 1.25**power)) for power in range(14))
_GRID = (
    f"model=mlp,polynomial optim=precise model.depth=1,2,3 model.activation=gelu,tanh,swiglu model.params={_BUDGETS}"
)


def _error_on_a_grid(function: Function, trial: Path, kind: str) -> float:
    """Of the exported NumPy file, on a million points."""
    axis = np.linspace(*function.interval, int(np.ceil(1e6 ** (1 / function.inputs) - 1e-6)))
    x = np.stack(np.meshgrid(*[axis] * function.inputs), axis=-1).reshape(-1, function.inputs)
    errors = runpy.run_path(str(uat.export(trial, "numpy")))["predict"](x)[:, 0] - function.in_numpy(*x.T)
    return float(np.abs(errors).max() if kind == "max" else np.sqrt(np.mean(errors**2)))


def _find(function: Function, kind: str, folder: Path) -> tuple[pd.Series, float]:
    took = measure("-m", "uat", "find", *function.overrides, f"--{kind}", getattr(function, kind), "--out", folder)
    return pd.read_csv(folder / "answer.csv").iloc[0], took.seconds


def _answers() -> Iterator[list[str]]:
    for function in FUNCTIONS:
        for kind in ("max", "rmse"):
            with scratch() as folder:
                best, seconds = _find(function, kind, folder)
                error = _error_on_a_grid(function, folder / best.trial, kind)
            asked = f"`--{kind} {getattr(function, kind):g}`"
            yield [f"`{function.formula}`", asked, best.model, best.params, f"{error:.2e}", f"{seconds:.0f}"]


def _against_the_grid() -> Iterator[list[str]]:
    for function, kind in AGAINST_THE_GRID:
        with scratch() as folder:
            best, seconds = _find(function, kind, folder / "find")
            took = sweep([*function.overrides, *_GRID.split(), "report=false"], folder / "grid")
            table, allowed = pd.read_csv(folder / "grid" / "results.csv"), getattr(function, kind)
            passing = table[table["val_max_error" if kind == "max" else "val_rmse"] <= allowed]
        fewest = passing.params.min() if len(passing) else "none"
        yield [
            f"`{function.formula}`",
            f"`--{kind} {allowed:g}`",
            best.params,
            fewest,
            f"{seconds:.0f}",
            f"{took.seconds:.0f}",
        ]


def answers() -> None:
    print_table(["Function", "Tolerance", "Model", "Parameters", "Error on a million points", "Seconds"], _answers())


def against_the_grid() -> None:
    print_table(
        ["Function", "Tolerance", "Parameters", "... of the grid", "Seconds", "... of the grid"], _against_the_grid()
    )
