#!/usr/bin/env python3
"""Time uat beside its peers, and print the tables in docs/performance.md. Run nothing else meanwhile.

Set up with `scripts/setup.sh bench`. The JAX peer pins its processes, which needs Linux.
"""

import argparse

from bench import (
    arrays,
    commands,
    defaults,
    exact,
    finding,
    gpu,
    in_place,
    kans,
    lab,
    poisson,
    precision,
    solvers,
    sweeps,
    tables,
)
from bench.workloads import WORKLOADS

from uat.records.environment import environment
from uat.sweep.pools import usable_cores

PARTS = {
    "defaults": defaults.run,
    "defaults-elsewhere": defaults.run_others,
    "precision": precision.run,
    "precision-by-size": precision.sizes,
    "kan-paper": kans.against_the_paper,
    "pykan": kans.against_pykan,
    "fit": in_place.run,
    "poisson": poisson.run,
    "find": finding.answers,
    "find-grid": finding.against_the_grid,
    "solvers": solvers.run,
    "tables": tables.run,
    "arrays": arrays.run,
    "exact": exact.run,
    "lab": lab.run,
    "start": commands.start,
    "scale": commands.scale,
    "commands": commands.others,
    "ray": commands.ray,
    "host": gpu.host,
}


def main() -> None:
    known = [name for name in WORKLOADS | PARTS if name != "gpu"]  # scripts/gpu.sh times that one
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(known)} (default: all)")
    parts = parser.parse_args().parts or known
    if unknown := set(parts) - set(known):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    print(f"{usable_cores()} cores; " + ", ".join(f"{name} {value}" for name, value in environment().items()))
    if workloads := [part for part in parts if part not in PARTS]:
        sweeps.run(workloads)
    for part in parts:
        if part in PARTS:
            PARTS[part]()


if __name__ == "__main__":
    main()
