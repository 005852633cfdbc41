"""Start-up, growth with the number of trials, the other commands, and Ray."""

import resource
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bench.measure import Measured, measure, print_table, scratch, sweep
from bench.workloads import REFERENCE


def _uat(*arguments: object, cwd: Path, status: int = 0, **environment: str) -> Measured:
    return measure("-m", "uat", *arguments, cwd=cwd, status=status, **environment)


def _row(name: str, took: Measured, remark: str = "") -> list[str]:
    return [name, f"{took.seconds:.2f}", f"{took.gigabytes:.2f}" if took.gigabytes else "", remark]


def _start() -> Iterator[list[str]]:
    with scratch() as folder:
        yield _row("`uat --help`", _uat("--help", cwd=folder))
        yield _row("A mistyped key", _uat("train", "-m", "model.widht=1,2", cwd=folder, status=2))
        fresh = {"NUMBA_CACHE_DIR": str(folder / "cache")}
        every = (
            "train",
            "-m",
            "optim=adam,sgd,precise",
            "target=runge",
            "dtype=float32,float64",
            "train.steps=2",
            "workers=1",
            "report=false",
        )
        yield _row("The first run, compiling every kernel", _uat(*every, cwd=folder, **fresh))
        yield _row("The same again", _uat(*every, cwd=folder, **fresh))

        whole = sweep(REFERENCE.overrides(), folder / "whole")
        yield _row("The reference sweep", whole)
        diverging = _uat("train", "-m", *REFERENCE.overrides(), "optim.lr=1e30,2e30,3e30", cwd=folder, status=1)
        yield _row("... with every trial diverging", diverging)
        early = sweep(
            [*REFERENCE.overrides(), "data.noise=1", "train.patience=50", "optim.weight_decay=0"], folder / "early"
        )
        steps = pd.read_csv(folder / "early" / "results.csv").steps.mean()
        yield _row("... stopping early on noise", early, f"{steps:.0f} of 2,000 steps on average")
        one = sweep([*REFERENCE.overrides(), "workers=1"], folder / "one")
        yield _row("... on one core", one, f"{one.seconds / whole.seconds:.2f}x the time")

        solver = "target=compositional model.activation=gelu model.params=5000 optim=lm train.steps=20 report=false"
        shared, alone = (sweep([*solver.split(), *more], folder / f"lm{len(more)}") for more in ([], ["workers=1"]))
        yield _row("One `lm` trial of 5,000 parameters on 4,096 points, 20 steps", shared)
        yield _row("... on one core", alone, f"{alone.seconds / shared.seconds:.2f}x the time")


def _scale() -> Iterator[list[str]]:
    def overrides(seeds: int) -> list[str]:
        work = replace(REFERENCE, widths=(4, 6, 8, 12, 16), depths=(1, 2), activations=("relu", "tanh"), steps=500)
        return replace(work, rates=(1e-3, 2e-3, 5e-3, 1e-2, 2e-2), seeds=seeds).overrides()

    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
    with scratch() as folder:
        few, many = (sweep(overrides(seeds), folder / str(seeds)) for seeds in (10, 100))
        yield _row("1,000 trials, with 256 open files allowed", few)
        yield _row(
            "10,000 trials",
            many,
            f"{many.seconds / few.seconds:.1f}x the time, {many.gigabytes / few.gigabytes:.1f}x the memory",
        )
        yield _row("Running those again, finished", sweep(overrides(100), folder / "100"))
        for trial in pd.read_csv(folder / "100" / "results.csv").query("seed >= 50").trial:
            shutil.rmtree(folder / "100" / trial)
        yield _row("`uat report` on 5,000 trials", _uat("report", folder / "100", cwd=folder))
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def _others() -> Iterator[list[str]]:
    with scratch() as folder:
        for rows in (1000, 300_000):
            x = np.random.default_rng(0).standard_normal((rows, 8))
            pd.DataFrame(x, columns=list("abcdefgh")).assign(y=np.sin(x[:, 0]) * x[:, 1]).to_csv(
                folder / "t.csv", index=False
            )
            table = "target=table", f"target.path={folder / 't.csv'}", "target.y=y", "report=false"
            peer = measure("-c", "import pandas; pandas.read_csv('t.csv')", cwd=folder)
            yield _row(
                f"A linear fit to a CSV of {rows:,} rows",
                sweep([*table, "model=linear"], folder / f"l{rows}"),
                f"pandas reads it in {peer.seconds:.2f}",
            )
            models = "model=polynomial,piecewise_linear,random_features,boosted_trees", "model.params=300,1000"
            yield _row("... 8 classical fits", sweep([*table, *models], folder / f"c{rows}"))
            sweep([*table, "train.batch_size=64"], folder / f"n{rows}")
            (trial,) = (folder / f"n{rows}").glob("t-*")
            yield _row("... `uat predict`", _uat("predict", trial, "t.csv", cwd=folder))
            yield _row("... `uat inspect`", _uat("inspect", trial, cwd=folder))
        yield _row("`uat export`", _uat("export", trial, cwd=folder))
        yield _row("`uat solve`", _uat("solve", "2x + y = 3", "x = y", cwd=folder))
        yield _row("`uat train`, with its report", _uat("train", cwd=folder))
        twice = (
            "import time, uat; uat.run(['report=false'], 'a'); t = time.time(); "
            "uat.run(['report=false'], 'b'); print(time.time() - t)"
        )
        took = measure("-c", twice, cwd=folder)
        yield _row("`uat.run`, twice", took, f"the second takes {float(took.output):.2f}")


def _ray() -> Iterator[list[str]]:
    with scratch() as folder:
        overrides = [*replace(REFERENCE, steps=20_000).overrides(), "workers=2"]
        local, ray = (sweep([*overrides, f"executor={name}"], folder / name) for name in ("local", "ray"))
        yield _row("The reference sweep at 20,000 steps, local", local)
        yield _row(
            "... on two one-core Ray workers", ray, f"{ray.seconds / local.seconds:.2f}x the time, with Ray's start"
        )
        tiny = (
            "optim=lbfgs",
            "model.width=2",
            "train.steps=1",
            "data.n_train=16",
            "workers=2",
            "executor=ray",
            "report=false",
        )
        few, many = (sweep([*tiny, f"seed=range({count})"], folder / str(count)) for count in (10, 1010))
        yield _row(
            "1,000 more packs of one tiny trial, on Ray",
            replace(many, seconds=many.seconds - few.seconds),
            f"{many.seconds - few.seconds:.1f} ms a pack",
        )


_HEADER = "Command", "Seconds", "Peak GB", ""


def start() -> None:
    print_table(_HEADER, _start())


def scale() -> None:
    print_table(_HEADER, _scale())


def others() -> None:
    print_table(_HEADER, _others())


def ray() -> None:
    print_table(_HEADER, _ray())
