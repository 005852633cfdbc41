"""The time that a 20-trial sweep takes to reach a given error."""

from collections.abc import Iterator

import pandas as pd

from bench.measure import measure, print_table, scratch, sweep
from bench.solver_peers import PEERS, PROBLEMS, ROWS, TRIALS


def _rows() -> Iterator[list[object]]:
    for target, (widths, goal) in PROBLEMS.items():
        overrides = (
            f"target={target} optim=lm train.goal={goal} train.steps=5000 model.activation=tanh "
            f"model.width={widths[0]} model.depth={len(widths)} data.n_train={ROWS} report=false"
        ).split()
        with scratch() as folder:
            sweep([*overrides, "train.steps=1"], folder / "warm")
            ours = sweep([*overrides, f"seed=range({TRIALS})"], folder / "timed")
            reached = pd.read_csv(folder / "timed" / "results.csv").train_rmse.le(goal).sum()
        yield [f"`{target}`, to {goal:g}", "**uat**, `optim=lm`", f"{ours.seconds:.1f}", reached, ""]
        for peer in PEERS:
            theirs = measure("-m", "bench.solver_peers", peer, target, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
            bound = "" if int(theirs.output) == TRIALS else "over "
            yield [
                "",
                peer,
                f"{theirs.seconds:.1f}",
                int(theirs.output),
                f"{bound}{theirs.seconds / ours.seconds:.1f}x",
            ]


def run() -> None:
    print_table(["Target", "Tool", "Seconds", f"Reached, of {TRIALS}", "uat's lead"], _rows())
