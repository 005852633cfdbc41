"""Whether the defaults give the right answer: their verdicts on depth, against those of far longer training."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from bench.measure import print_table, scratch, sweep
from uat.optim.optimizers import STEPS_IN_BATCHES

TARGETS = (
    *("compositional", "exp_sin", "radial", "friedman1"),
    *("runge", "cos_ratio", "feynman_i_26_2", "feynman_i_6_2b"),
)
OTHER_TARGETS = ("sine", "sawtooth", "ball", "teacher", "product", "feynman_i_6_2", "feynman_iii_17_37", "ellipkinc")
"""These had no part in choosing the defaults."""

SWEEP = "model.depth=1,4 model.params=100,1000 model.activation=relu,gelu,swiglu seed=range(5)"
THOROUGH = (
    f"train.steps={8 * STEPS_IN_BATCHES} data.n_train=200000 data.n_val=4096 data.n_test=8192 "
    "optim.lr=3e-4,1e-3,3e-3,1e-2,3e-2,1e-1,3e-1"
)
_WINNERS = ("first", "second")


def _verdicts_on_depth(overrides: str, folder: Path) -> pd.Series:
    sweep(overrides.split(), folder)
    table = pd.read_csv(folder / "tables" / "verdicts.csv")
    of_depth = table[table["first"].str.replace("depth 1", "depth 4") == table["second"]]
    return of_depth.set_index(["first", "params"]).verdict


def _rows(targets: tuple[str, ...]) -> Iterator[list[object]]:
    totals = pd.Series(0, index=["comparisons", "decided", "agreed", "opposed"])
    for target in targets:
        with scratch() as folder:
            default = _verdicts_on_depth(f"target={target} {SWEEP}", folder / "default")
            thorough = _verdicts_on_depth(f"target={target} {SWEEP} {THOROUGH}", folder / "thorough")
        is_decided = thorough != "undecided"
        is_opposed = default.isin(_WINNERS) & thorough.isin(_WINNERS) & (default != thorough)
        counts = [len(default), is_decided.sum(), (is_decided & (default == thorough)).sum(), is_opposed.sum()]
        totals += counts
        yield [f"`{target}`", *counts]
    yield ["All", *totals]


def _table(targets: tuple[str, ...]) -> None:
    header = ["Target", "Comparisons", "Decided by the long run", "... and alike by default", "Opposite winners"]
    print_table(header, _rows(targets))


def run() -> None:
    _table(TARGETS)


def run_others() -> None:
    _table(OTHER_TARGETS)
