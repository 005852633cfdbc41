#!/usr/bin/env python3
"""Time uat beside its peers, and print the tables in docs/performance.md. Run nothing else meanwhile.

Set up with `scripts/setup.sh bench`. The JAX peer pins its processes, which needs Linux.
"""

import argparse

from bench import sweeps
from bench.workloads import WORKLOADS

from uat.records.environment import environment
from uat.sweep.local import usable_cores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(WORKLOADS)} (default: all)")
    parts = parser.parse_args().parts or list(WORKLOADS)
    if unknown := set(parts) - set(WORKLOADS):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    print(f"{usable_cores()} cores; " + ", ".join(f"{name} {value}" for name, value in environment().items()))
    sweeps.run(parts)


if __name__ == "__main__":
    main()
