"""uat beside the KAN paper's lowest figures, and beside pykan's own example."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from bench.measure import SCRIPTS, measure, print_table, scratch, sweep


class Scaling(NamedTuple):
    """A target of the paper's scaling figure, with its KAN's hidden layers and lowest test RMSE."""

    target: str
    structure: str
    error: float
    params: int
    ours: str = ""


TARGETS = (
    Scaling("bessel", "[]", 4e-7, 200),
    Scaling("exp_sin", "[1]", 1.3e-6, 300),
    Scaling("product", "[2]", 2.5e-8, 600),
    Scaling("compositional", "[4,2]", 7e-7, 650),
    Scaling("sine_squares", "[1]", 1e-4, 5000, "model.params=1300 data.n_train=4000 train.steps=300 seed=range(3)"),
)
_RACING = "model=kan model.width=[1] model.grid=50 optim=lm train.steps=100 data.n_train=1000 report=false"


def _against_the_paper() -> Iterator[list[str]]:
    for paper in TARGETS:
        shared = (
            f"target={paper.target} optim=precise report=false model.params={paper.params} seed=range(5) {paper.ours}"
        )
        candidates = {
            "KAN, cubic": f"model=kan model.width={paper.structure}",
            "KAN, degree 7": f"model=kan model.width={paper.structure} model.spline_degree=7",
            "GELU MLP": "model.activation=gelu model.depth=3",
        }
        medians = {}
        for name, model in candidates.items():
            with scratch() as folder:
                sweep({word.partition("=")[0]: word for word in f"{shared} {model}".split()}.values(), folder)
                medians[name] = pd.read_csv(folder / "results.csv").median(numeric_only=True)
        name = min(medians, key=lambda name: medians[name].val_rmse)
        errors = [f"{each.test_rmse:.1e}" for each in medians.values()]
        lead = f"{name} at {medians[name].params:,.0f}: {paper.error / medians[name].test_rmse:,.0f}x"
        yield [f"`{paper.target}`", f"{paper.error:.1e} at {paper.params:,}", *errors, lead]


def against_the_paper() -> None:
    header = ["Target", "The paper", "KAN, cubic", "KAN, degree 7", "GELU MLP", "Best on validation, and its lead"]
    print_table(header, _against_the_paper())


def against_pykan() -> None:
    with scratch() as folder:
        theirs = measure("-m", "bench.pykan_peer", cwd=folder, PYTHONPATH=str(SCRIPTS))
        final, lowest, seconds_to_lowest = map(float, theirs.output.split()[-3:])
        rows = [["pykan, to its end", f"{final:.1e}", f"{theirs.seconds:.1f}"]]
        rows.append(["pykan, to its best grid", f"{lowest:.1e}", f"{seconds_to_lowest:.1f}"])
        sweep(_RACING.split(), folder / "compiling")
        ours = [sweep([*_RACING.split(), f"seed={seed}"], folder / str(seed)).seconds for seed in range(5)]
        errors = pd.concat(pd.read_csv(folder / str(seed) / "results.csv") for seed in range(5)).test_rmse
        rows.append(["uat, median of 5 seeds", f"{errors.median():.1e}", f"{pd.Series(ours).median():.1f}"])
        rows.append(["uat, worst of them", f"{errors.max():.1e}", f"{max(ours):.1f}"])
    print_table(["Tool", "Test RMSE", "Seconds"], rows)
